package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// NATS's three ways to send a batch.
const (
	natsAsync  = "async"  // asynchronous publishes, each acknowledged
	natsAtomic = "atomic" // an atomic batch
	natsFast   = "fast"   // a fast-ingest batch
)

const (
	natsPull = 5000 // records asked for at a time
	ackEvery = 500  // records for each cumulative acknowledgement, here and for RabbitMQ
)

const natsSyncAlways = "sync_interval: always"

func natses() []System {
	return []System{
		natsSystem(describe("nats-default", "JetStream file storage, which syncs every 2 minutes", result.SurvivesKill, result.Default), ""),
		natsSystem(describe("nats-safest", "sync_interval: always", result.SurvivesCut, result.Safest), natsSyncAlways),
	}
}

func natsSystem(about result.System, setting string) System {
	commands := func(_ context.Context, e *Env, p *Process) ([]*exec.Cmd, error) {
		config, err := p.configure("nats.conf", fmt.Sprintf("listen: %q\njetstream {\nstore_dir: %q\n%s\n}\n", p.Addr, p.Dir, setting)+natsRoutes(p))
		return one(exec.Command(e.natsProgram(), "--config", config)), err
	}
	ping := func(ctx context.Context, addr string) error {
		return natsClient(addr).with(func(js jetstream.JetStream) error {
			_, err := js.AccountInfo(ctx)
			return err
		})
	}
	return System{
		System:   about,
		Server:   &Server{Name: about.Name, install: installNATS, commands: commands, ping: ping},
		Styles:   []string{natsAsync, natsAtomic, natsFast},
		Confirms: slices.Contains(about.Roles, result.Safest),
		Client:   func(addr string) Client { return natsClient(addr) },
	}
}

func (e *Env) natsProgram() string { return filepath.Join(e.Cache, "nats-"+natsVersion, "nats-server") }

func installNATS(ctx context.Context, e *Env) (_ map[string]string, err error) {
	if !exists(e.natsProgram()) {
		cmd := exec.CommandContext(ctx, "go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
		cmd.Env = append(os.Environ(), "GOBIN="+filepath.Dir(e.natsProgram()))
		_, err = run(cmd)
	}
	return map[string]string{
		"nats-server":  natsVersion,
		"nats.go":      linked("github.com/nats-io/nats.go"),
		"jetstreamext": linked("github.com/synadia-io/orbit.go/jetstreamext"),
	}, err
}

// natsClient keeps a topic in one stream, with a subject for each partition and a replica on each node.
type natsClient string

func (c natsClient) dial() (jetstream.JetStream, error) {
	conn, err := nats.Connect(string(c), nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
}

func (c natsClient) with(do func(jetstream.JetStream) error) error {
	js, err := c.dial()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	return do(js)
}

// natsStreams gives the stream of a topic or, if it is Separate, a stream for each subject.
func natsStreams(t Topic) []jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name: t.Name, Subjects: partsOf(t), Storage: jetstream.FileStorage,
		AllowAtomicPublish: t.Style == natsAtomic, AllowBatchPublish: t.Style == natsFast,
	}
	if !t.Separate {
		return []jetstream.StreamConfig{config}
	}
	var streams []jetstream.StreamConfig
	for _, subject := range partsOf(t) {
		config.Name = strings.ReplaceAll(subject, ".", "-") // a stream's name has no dots
		config.Subjects = []string{subject}
		streams = append(streams, config)
	}
	return streams
}

func (c natsClient) eachStream(t Topic, do func(jetstream.JetStream, jetstream.StreamConfig) error) error {
	return c.with(func(js jetstream.JetStream) error {
		for _, stream := range natsStreams(t) {
			if err := do(js, stream); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c natsClient) Create(ctx context.Context, t Topic) error {
	return c.eachStream(t, func(js jetstream.JetStream, stream jetstream.StreamConfig) error {
		stream.Replicas = len(addresses(string(c)))
		_, err := js.CreateStream(ctx, stream)
		return err
	})
}

func (c natsClient) Delete(ctx context.Context, t Topic) error {
	return c.eachStream(t, func(js jetstream.JetStream, stream jetstream.StreamConfig) error {
		return js.DeleteStream(ctx, stream.Name)
	})
}

func (c natsClient) Producer(ctx context.Context, t Topic) (Producer, error) {
	leader, err := c.nearest(ctx, t)
	if err != nil {
		return nil, err
	}
	js, err := leader.dial()
	return &natsProducer{js: js, style: t.Style, subjects: partsOf(t)}, err
}

func (c natsClient) Read(ctx context.Context, t Topic, handle Handler) error {
	if t.Separate {
		return c.readSeparate(ctx, t, handle)
	}
	return c.pull(ctx, t, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true}, 0, handle)
}

// readSeparate reads each stream to its end in turn, as a consumer has one stream.
func (c natsClient) readSeparate(ctx context.Context, t Topic, handle Handler) error {
	more := true
	return c.eachStream(t, func(js jetstream.JetStream, config jetstream.StreamConfig) error {
		stream, err := js.Stream(ctx, config.Name)
		if err != nil {
			return err
		}
		left := stream.CachedInfo().State.Msgs
		if left == 0 || !more {
			return nil
		}
		return c.Read(ctx, Topic{Name: config.Name, ValueBytes: t.ValueBytes}, func(value []byte) bool {
			left--
			more = handle(value)
			return more && left > 0
		})
	})
}

func (c natsClient) Consume(ctx context.Context, t Topic, handle Handler) error {
	if t.Shared {
		return c.pull(ctx, t, jetstream.ConsumerConfig{Durable: "group", AckPolicy: jetstream.AckExplicitPolicy}, 1, handle)
	}
	return c.pull(ctx, t, jetstream.ConsumerConfig{Durable: "group", AckPolicy: jetstream.AckAllPolicy, MaxAckPending: -1}, ackEvery, handle)
}

// pull acknowledges every so many records, or never if that is 0.
func (c natsClient) pull(ctx context.Context, t Topic, cfg jetstream.ConsumerConfig, every int, handle Handler) error {
	return c.with(func(js jetstream.JetStream) error {
		consumer, err := js.CreateOrUpdateConsumer(ctx, t.Name, cfg)
		if err != nil {
			return err
		}
		// More than 32 MiB on its way would have the server drop the connection as a slow consumer.
		messages, err := consumer.Messages(jetstream.PullMaxMessages(min(natsPull, 32<<20/max(1, t.ValueBytes))))
		if err != nil {
			return err
		}
		defer messages.Stop()
		defer context.AfterFunc(ctx, messages.Stop)()
		for n := 1; ; n++ {
			m, err := messages.Next()
			if err != nil || !handle(m.Data()) {
				return errors.Join(err, ctx.Err())
			}
			if every > 0 && n%every == 0 {
				if err := m.Ack(); err != nil {
					return err
				}
			}
		}
	})
}

type natsProducer struct {
	js       jetstream.JetStream
	style    string
	subjects parts
}

func (p *natsProducer) Send(ctx context.Context, batch []Record) error {
	switch {
	case len(batch) == 1:
		_, err := p.js.Publish(ctx, p.subjects.of(batch[0].Key), batch[0].Value)
		return err
	case p.style == natsAtomic:
		return p.sendAtomic(ctx, batch)
	case p.style == natsFast:
		return p.sendFast(ctx, batch)
	default:
		return p.sendAsync(ctx, batch)
	}
}

func (p *natsProducer) sendAsync(ctx context.Context, batch []Record) (err error) {
	futures := make([]jetstream.PubAckFuture, len(batch))
	for i, r := range batch {
		if futures[i], err = p.js.PublishAsync(p.subjects.of(r.Key), r.Value); err != nil {
			return err
		}
	}
	for _, future := range futures {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// sendAtomic does without the round trip that by default follows the first record.
func (p *natsProducer) sendAtomic(ctx context.Context, batch []Record) error {
	messages := make([]*nats.Msg, len(batch))
	for i, r := range batch {
		messages[i] = &nats.Msg{Subject: p.subjects.of(r.Key), Data: r.Value}
	}
	_, err := jetstreamext.PublishMsgBatch(ctx, p.js, messages, jetstreamext.BatchFlowControl{AckTimeout: time.Minute})
	return err
}

// sendFast has a short timeout, as Add takes no context and would wait it out after a kill.
func (p *natsProducer) sendFast(ctx context.Context, batch []Record) error {
	publisher, err := jetstreamext.NewFastPublisher(p.js, jetstreamext.FastPublishFlowControl{AckTimeout: 4 * time.Second})
	if err != nil {
		return err
	}
	last := len(batch) - 1
	for _, r := range batch[:last] {
		if _, err := publisher.Add(p.subjects.of(r.Key), r.Value); err != nil {
			return err
		}
	}
	_, err = publisher.Commit(ctx, p.subjects.of(batch[last].Key), batch[last].Value)
	return err
}

func (p *natsProducer) Close() error {
	p.js.Conn().Close()
	return nil
}
