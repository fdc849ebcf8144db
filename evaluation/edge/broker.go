package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/proc"
)

// topic is each broker's only topic. It has one partition.
const topic = "readings"

// batchRecords is what a producer that batches hands to the client at a time.
const batchRecords = 100

// A broker is a running `weir serve` with a data directory of its own, and a client of it.
type broker struct {
	*weir.Client
	addr, data string
}

// withBroker runs a new broker while use runs, and then removes its data. Its topic has those settings.
func (l *lab) withBroker(ctx context.Context, settings []weir.TopicSetting, use func(*broker) error) (err error) {
	b := &broker{}
	b.data, err = os.MkdirTemp(l.dir, "data-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.data)) }()
	process, err := proc.StartBroker(l.binary, b.data, io.Discard)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, process.Kill()) }()
	b.addr, _, err = process.Await(ctx)
	if err != nil {
		return err
	}
	b.Client, err = b.dial(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if _, err := b.CreateTopic(ctx, topic, settings...); err != nil {
		return err
	}
	return use(b)
}

// onBroker is a trial that has a new broker each time.
func (l *lab) onBroker(ctx context.Context, settings []weir.TopicSetting, measure func(*broker) (float64, error)) trial {
	return func() (value float64, err error) {
		err = l.withBroker(ctx, settings, func(b *broker) error {
			value, err = measure(b)
			return err
		})
		return value, err
	}
}

func (b *broker) dial(ctx context.Context) (*weir.Client, error) {
	return weir.Dial(ctx, b.addr, weir.Logger(slog.New(slog.DiscardHandler)))
}

// produce sends the records numbered from first to end-1 as fast as the client can, and waits until all are acknowledged.
func (b *broker) produce(ctx context.Context, c corpus, first, end int) error {
	for next := first; next < end; {
		at := next % len(c)
		size := min(batchRecords, end-next, len(c)-at)
		if err := b.ProduceAsync(ctx, topic, nil, c[at:at+size]...); err != nil {
			return err
		}
		next += size
	}
	return b.Flush(ctx)
}

// end is the number of records that the topic has been given and has synced.
func (b *broker) end(ctx context.Context) (int, error) {
	_, partitions, err := b.DescribeTopic(ctx, topic)
	if err != nil {
		return 0, err
	}
	return int(partitions[0].End), nil
}

// readBack fails unless the topic, from an offset on, holds the records numbered from there to end-1.
// It returns how many it read in a second.
func (b *broker) readBack(ctx context.Context, c corpus, first, end int) (float64, error) {
	want := c.digest(first, end)
	var got digest
	began := time.Now()
	for batch, err := range b.ReadBatches(ctx, []string{topic}, weir.FromOffset(int64(first)), weir.UntilEnd()) {
		if err != nil {
			return 0, err
		}
		for _, m := range batch {
			got.add(m.Value)
		}
	}
	if got != want {
		return 0, fmt.Errorf("read back %+v, want %+v", got, want)
	}
	return perSecond(got.records, began), nil
}
