package system

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/redis/go-redis/v9"
)

// Work sends each acknowledgement in one pipeline with the next read, so that the
// two share a round trip and an fsync.
func (c redisClient) Work(ctx context.Context, t Topic, w Worker, run func([]byte)) error {
	lasting, stream := context.WithoutCancel(ctx), partsOf(t)[0]
	args := &redis.XReadGroupArgs{
		Group: redisGroup, Consumer: rand.Text()[:8], Count: int64(w.Batch), Block: redisBlock, Streams: []string{stream, ">"},
	}
	handle := func(value []byte) bool {
		run(value)
		return true
	}
	return c.with(func(conn *redis.Client) error {
		pipe := conn.Pipeline()
		for ctx.Err() == nil {
			read := pipe.XReadGroup(lasting, args)
			if _, err := pipe.Exec(lasting); err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			for _, got := range read.Val() {
				ids, _ := handleStream(got, handle)
				pipe.XAck(lasting, stream, redisGroup, ids...)
			}
		}
		_, err := pipe.Exec(lasting)
		return err
	})
}

func (c redisClient) Unfinished(ctx context.Context, t Topic) (jobs int, _ error) {
	err := c.with(func(conn *redis.Client) error {
		groups, err := conn.XInfoGroups(ctx, partsOf(t)[0]).Result()
		for _, group := range groups {
			jobs += int(group.Pending + group.Lag)
		}
		return err
	})
	return jobs, err
}
