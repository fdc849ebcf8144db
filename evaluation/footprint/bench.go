package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/load"
	"github.com/weirmq/weir/internal/wire/bare"
)

// Each part has a broker of its own, so that none inherits another's peak.
func (l *lab) bench(ctx context.Context, segments int) error {
	for _, part := range []struct {
		name    string
		measure func(context.Context, *broker) error
	}{{"idle", l.idle}, {"grid", l.grid}, {"stalled", l.stalled}, {"wide", l.wide}, {"wide", l.wideAgain}} {
		if err := l.with(ctx, part.name, func(b *broker) error { return part.measure(ctx, b) }); err != nil {
			return fmt.Errorf("%s: %w", part.name, err)
		}
	}
	return l.stored(ctx, segments)
}

// idle judges a broker that has been scraped, as one in service has. It also
// records the size after a burst of scrapes, whose garbage fills Go's smallest heap.
func (l *lab) idle(ctx context.Context, b *broker) (err error) {
	if l.Values["started_mb"], _, err = b.memory(); err != nil {
		return err
	}
	if _, err := b.scrape(ctx); err != nil {
		return err
	}
	percent, err := b.busy(ctx, 5*time.Second)
	idle, _, memoryErr := b.memory()
	if err = errors.Join(err, memoryErr); err != nil {
		return err
	}
	l.judge("memory, idle", idle, 15, "MB")
	l.judge("processor, idle", percent, 0.5, "% of a core")
	for range 200 {
		if _, err := b.scrape(ctx); err != nil {
			return err
		}
	}
	l.Values["scraped_mb"], _, err = b.memory()
	return err
}

func (l *lab) grid(ctx context.Context, b *broker) error {
	dial := func() (*weir.Client, error) { return b.dial(ctx) }
	for _, connections := range []int{1, 16} {
		for _, batch := range []int{1, 10, 100} {
			w := load.Workload{Durability: "sync", Connections: connections, Batch: batch, ValueBytes: 100, Partitions: 1, Duration: 2 * time.Second}
			r, err := load.Run(ctx, dial, w)
			if err != nil {
				return err
			}
			l.Values["grid_records"] += float64(r.Records)
		}
	}
	_, peak, err := b.memory()
	l.judge("peak memory under the standard grid", peak, 45, "MB")
	return err
}

func (l *lab) stalled(ctx context.Context, b *broker) (err error) {
	if _, err := b.client.CreateTopic(ctx, "backlog"); err != nil {
		return err
	}
	id, err := fill(b, "backlog", 1, 1)
	if err != nil {
		return err
	}
	for range 1000 {
		c, dialErr := bare.Greet(b.addr, "")
		if dialErr != nil {
			return dialErr
		}
		defer func() { err = errors.Join(err, c.Reset()) }()
		if err := c.Stall(id, 0, 0); err != nil {
			return err
		}
	}
	dial := func() (*weir.Client, error) { return b.dial(ctx) }
	other, err := load.Run(ctx, dial, load.Workload{Durability: "sync", Connections: 1, Batch: 10, ValueBytes: 100, Partitions: 1, Duration: 2 * time.Second})
	if err != nil {
		return err
	}
	l.Values["stalled_other_client_p99_ms"] = other.P99.Seconds() * 1000
	metrics, err := b.scrape(ctx)
	if err == nil && metrics["weir_connections"] < 1000 {
		err = errors.New("the stalled consumers were dropped before they could be measured")
	}
	_, peak, memoryErr := b.memory()
	l.judge("peak memory with 1,000 stalled consumers", peak, 256, "MB")
	return errors.Join(err, memoryErr)
}

const (
	widePartitions = 1000
	wideRecords    = 100 * widePartitions
)

func (l *lab) wide(ctx context.Context, b *broker) error {
	began := time.Now()
	if _, err := b.client.CreateTopic(ctx, "wide", weir.Partitions(widePartitions)); err != nil {
		return err
	}
	l.Values["wide_create_ms"] = time.Since(began).Seconds() * 1000
	for i := range wideRecords {
		if err := b.client.ProduceAsync(ctx, "wide", nil, weir.Record{Value: make([]byte, 100), Partition: new(i % widePartitions)}); err != nil {
			return err
		}
	}
	return b.client.Flush(ctx)
}

// wideAgain follows a kill of wide's broker.
func (l *lab) wideAgain(ctx context.Context, b *broker) (err error) {
	l.Values["wide_start_ms"] = b.startMs
	read := 0
	count := func(_ context.Context, batch []weir.Message) error {
		read += len(batch)
		return nil
	}
	if err := b.client.ConsumeBatches(ctx, "g", []string{"wide"}, count, weir.UntilEnd()); err != nil {
		return err
	}
	if read != wideRecords {
		return fmt.Errorf("a group read %d of %d records", read, wideRecords)
	}
	if err := pause(ctx, 2*time.Second); err != nil { // for the last checkpoints
		return err
	}
	percent, err := b.busy(ctx, 5*time.Second)
	l.judge("processor, idle with 1,000 partitions", percent, 0.5, "% of a core")
	_, peak, memoryErr := b.memory()
	l.Values["wide_peak_mb"] = peak
	return errors.Join(err, memoryErr)
}
