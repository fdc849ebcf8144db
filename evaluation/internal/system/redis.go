package system

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirmq/weir/evaluation/internal/result"
)

func redises() []System {
	return []System{
		redisSystem(describe("redis-default", "streams, appendonly yes, appendfsync everysec", result.SurvivesKill, result.Default), "everysec"),
		redisSystem(describe("redis-safest", "appendfsync always", result.SurvivesCut, result.Safest), "always"),
	}
}

// redisSystem turns snapshots and the rewriting of the log off. They add nothing to
// what an acknowledgement means, and a fork in a one-second run would only slow Redis.
func redisSystem(about result.System, fsync string) System {
	commands := func(_ context.Context, e *Env, p *Process) ([]*exec.Cmd, error) {
		return one(exec.Command(filepath.Join(e.condaDir("redis-server", redisVersion), "bin", "redis-server"),
			"--bind", "127.0.0.1", "--port", p.port(0), "--dir", p.Dir, "--save", "",
			"--appendonly", "yes", "--appendfsync", fsync, "--auto-aof-rewrite-percentage", "0")), nil
	}
	ping := func(ctx context.Context, addr string) error {
		return redisClient(addr).with(func(conn *redis.Client) error { return conn.Ping(ctx).Err() })
	}
	install := func(ctx context.Context, e *Env) (map[string]string, error) {
		return map[string]string{"redis": redisVersion, "go-redis": linked("github.com/redis/go-redis/v9")}, e.conda(ctx, "redis-server", redisVersion)
	}
	return System{
		System: about,
		Server: &Server{Name: about.Name, install: install, commands: commands, ping: ping},
		Client: func(addr string) Client { return redisClient(addr) },
	}
}

// redisClient keeps each partition in a stream.
type redisClient string

const (
	redisField = "v"
	redisGroup = "group"
	redisBlock = 100 * time.Millisecond // how often a waiting reader looks at its context
)

func (c redisClient) dial() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: string(c), PoolSize: 1, MaxRetries: -1, ReadTimeout: time.Minute})
}

func (c redisClient) with(do func(*redis.Client) error) error {
	conn := c.dial()
	return errors.Join(do(conn), conn.Close())
}

func (c redisClient) Create(ctx context.Context, t Topic) error {
	return c.with(func(conn *redis.Client) error {
		pipe := conn.Pipeline()
		for _, stream := range partsOf(t) {
			pipe.XGroupCreateMkStream(ctx, stream, redisGroup, "0")
		}
		_, err := pipe.Exec(ctx)
		return err
	})
}

func (c redisClient) Delete(ctx context.Context, t Topic) error {
	return c.with(func(conn *redis.Client) error { return conn.Del(ctx, partsOf(t)...).Err() })
}

func (c redisClient) Producer(_ context.Context, t Topic) (Producer, error) {
	return redisProducer{c.dial(), partsOf(t)}, nil
}

// redisCount is how many entries to ask of each stream: a megabyte or so in all.
func redisCount(t Topic) int64 { return int64(max(16, 1<<20/(t.ValueBytes+100)/t.Partitions)) }

func (c redisClient) Read(ctx context.Context, t Topic, handle Handler) error {
	streams := partsOf(t)
	after := slices.Repeat([]string{"0"}, len(streams))
	return c.with(func(conn *redis.Client) error {
		for {
			got, err := conn.XRead(ctx, &redis.XReadArgs{Streams: slices.Concat(streams, after), Count: redisCount(t), Block: redisBlock}).Result()
			if err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			for _, stream := range got {
				ids, more := handleStream(stream, handle)
				if !more {
					return nil
				}
				after[slices.Index(streams, stream.Stream)] = ids[len(ids)-1]
			}
		}
	})
}

// Consume sends each acknowledgement in one pipeline with the next read.
func (c redisClient) Consume(ctx context.Context, t Topic, handle Handler) error {
	args := &redis.XReadGroupArgs{
		Group: redisGroup, Consumer: "member", Count: redisCount(t), Block: redisBlock,
		Streams: slices.Concat(partsOf(t), slices.Repeat([]string{">"}, t.Partitions)),
	}
	return c.with(func(conn *redis.Client) error {
		for pipe := conn.Pipeline(); ; {
			read := pipe.XReadGroup(ctx, args)
			if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			for _, stream := range read.Val() {
				ids, more := handleStream(stream, handle)
				if !more {
					return nil
				}
				pipe.XAck(ctx, stream.Stream, redisGroup, ids...)
			}
		}
	})
}

func handleStream(stream redis.XStream, handle Handler) (ids []string, more bool) {
	var value []byte
	for _, m := range stream.Messages {
		text, _ := m.Values[redisField].(string) // anything else fails the handler's check
		value = append(value[:0], text...)
		if !handle(value) {
			return nil, false
		}
		ids = append(ids, m.ID)
	}
	return ids, true
}

type redisProducer struct {
	*redis.Client
	streams parts
}

func (p redisProducer) Send(ctx context.Context, batch []Record) error {
	pipe := p.Pipeline()
	for _, r := range batch {
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: p.streams.of(r.Key), Values: []any{redisField, r.Value}})
	}
	_, err := pipe.Exec(ctx)
	return err
}
