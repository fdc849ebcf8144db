package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

const (
	soakBatch = 50
	lifetime  = 3 * time.Second // of a passing client
)

// churn is what a soak does to a broker. Each method with a number is one turn of something.
type churn struct {
	*broker
	rounds, members, vanished, topics, read atomic.Int64
}

func (c *churn) produce(ctx context.Context, _ int64) error {
	batch := make([]weir.Record, soakBatch)
	for i := range batch {
		batch[i].Value = make([]byte, 200)
	}
	for topic := range soakTopics {
		if _, err := c.client.Produce(ctx, topic, batch...); err != nil {
			return err
		}
	}
	return nil
}

// consumeAged is the one member of the steady group.
func (c *churn) consumeAged(ctx context.Context, options ...weir.Option) error {
	return c.client.ConsumeBatches(ctx, "steady", []string{"aged"}, func(_ context.Context, batch []weir.Message) error {
		c.read.Add(int64(len(batch)))
		return nil
	}, options...)
}

func ignore(context.Context, []weir.Message) error { return nil }

func (c *churn) comeAndGo(ctx context.Context, n int64) error {
	client, err := c.dial(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lifetime)
	defer cancel()
	return errors.Join(client.ConsumeBatches(ctx, fmt.Sprint("passing", n%2), []string{"capped", "ring"}, ignore), client.Close())
}

// vanish is a client that falls silent at a bad moment, and is later found to be gone.
func (c *churn) vanish(ctx context.Context, n int64) error {
	_, partitions, err := c.client.DescribeTopic(ctx, "capped")
	if err != nil {
		return err
	}
	conn, err := bare.Greet(c.addr, "")
	if err != nil {
		return err
	}
	id, err := conn.TopicID("capped")
	switch {
	case err != nil:
	case n%4 == 0: // as a member that holds partitions
		err = conn.Send(wire.TypeJoin, &wire.Join{Group: "passing0", Topics: []string{"capped"}, SessionMs: 1000})
	case n%4 == 1: // in a segment that is about to be removed
		err = conn.Stall(id, 0, partitions[0].Start)
	case n%4 == 2: // in the middle of a large frame
		_, err = conn.Write(wire.AppendFrame(nil, wire.TypeProduce, 1, &wire.Chunk{Data: make([]byte, 200_000)})[:100_000])
	default: // waiting for a topic
		err = conn.Send(wire.TypeMetadata, &wire.Metadata{Names: []string{"never"}, WaitMs: 60_000})
	}
	return errors.Join(err, pause(ctx, lifetime), conn.Reset())
}

// makeAndDelete uses names that never come again, as anything kept by name would then grow.
func (c *churn) makeAndDelete(ctx context.Context, n int64) error {
	name := fmt.Sprint("brief", n)
	client, err := c.dial(ctx)
	if err != nil {
		return err
	}
	_, err = client.Produce(ctx, name, weir.Record{Value: []byte(name)})
	return errors.Join(err, client.ConsumeBatches(ctx, name, []string{name}, ignore, weir.UntilEnd()), client.DeleteTopic(ctx, name), client.Close())
}
