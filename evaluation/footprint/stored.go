package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/internal/wire/bare"
)

const (
	storedPartitions = 8
	smallSegments    = 2 // per partition: 1 GiB
	startRounds      = 7
	fillRecords      = 100 // in a batch, of 1 KiB each
)

// stored compares two stores whose newest segments are equally full. Recovery
// reads those, so any other pair would measure that difference instead. They
// are as full as can be, which is the slowest start, and are in the page cache.
func (l *lab) stored(ctx context.Context, largeSegments int) error {
	segments := map[string]int{"small": smallSegments, "large": largeSegments}
	order := []string{"large", "small"}
	for _, name := range order {
		err := l.with(ctx, name, func(b *broker) error {
			_, err := b.client.CreateTopic(ctx, "t", weir.Partitions(storedPartitions))
			if err == nil {
				_, err = fill(b, "t", storedPartitions, segments[name])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	starts, memory := map[string][]float64{}, map[string][]float64{}
	for range startRounds {
		for _, name := range order {
			err := l.with(ctx, name, func(b *broker) error {
				stored, err := touchEverywhere(ctx, b)
				now, _, memoryErr := b.memory()
				starts[name], memory[name] = append(starts[name], b.startMs), append(memory[name], now)
				l.Values[name+"_stored_gb"] = float64(stored) / 1e9
				return errors.Join(err, memoryErr)
			})
			if err != nil {
				return err
			}
		}
	}
	for _, name := range order {
		l.Values[name+"_start_ms"], l.Values[name+"_mb"] = median(starts[name]), median(memory[name])
	}
	from := fmt.Sprintf("from %.0f to %.0f GiB stored", float64(smallSegments)/2, float64(largeSegments)/2)
	l.judge("growth of memory, "+from, 100*(l.Values["large_mb"]/l.Values["small_mb"]-1), 20, "%")
	l.judge("growth of the time to start, "+from, 100*(l.Values["large_start_ms"]/l.Values["small_start_ms"]-1), 20, "%")

	underLoad, err := l.killUnderLoad(ctx)
	l.judge("slowest start after a kill, 8 partitions", slices.Max(slices.Concat(starts["small"], starts["large"], underLoad)), 2000, "ms")
	return err
}

// fill fills that many segments of each partition, and returns the topic's identity.
func fill(b *broker, topic string, partitions, segments int) (id uint64, err error) {
	batch := record.Begin(nil)
	for range fillRecords {
		batch = batch.Append(&record.Record{Value: make([]byte, 1<<10)})
	}
	batch.Seal(0, 0, fillRecords)
	batches := segments * ((int(settings.Default().SegmentBytes) - commitlog.SegmentHeaderSize) / len(batch))

	c, err := bare.Greet(b.addr, "")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if id, err = c.TopicID(topic); err != nil {
		return 0, err
	}
	var request wire.Produce
	for p := range partitions {
		request.Batches = append(request.Batches, wire.ProduceBatch{Topic: id, Partition: int32(p), Batch: batch})
	}
	const ahead = 32 // requests, so that many share each fsync
	frame := wire.AppendFrame(nil, wire.TypeProduce, 1, &request)
	for i := 0; i < batches+ahead && err == nil; i++ {
		if i < batches {
			_, err = c.Write(frame)
		}
		if i >= ahead {
			var answer wire.Produced
			err = errors.Join(err, c.SetDeadline(time.Now().Add(time.Minute)), c.Receive(&answer))
			for _, r := range answer.Results {
				if r.Err != nil {
					err = r.Err
				}
			}
		}
	}
	return id, err
}

// touchEverywhere reads a batch in 40 places of each partition, and so in every
// segment: memory is judged with the cache of indexes as full as it gets.
func touchEverywhere(ctx context.Context, b *broker) (stored int64, err error) {
	_, partitions, err := b.client.DescribeTopic(ctx, "t")
	if err != nil {
		return 0, err
	}
	c, err := bare.Greet(b.addr, "")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	id, err := c.TopicID("t")
	for _, p := range partitions {
		stored += p.Bytes
		for i := int64(0); i < 40 && err == nil; i++ {
			var part wire.FetchPart
			from := []wire.FetchFrom{{Topic: id, Partition: int32(p.Partition), Offset: p.End * i / 40}}
			err = c.Call(wire.TypeFetch, &wire.Fetch{From: from}, &part)
			if part.Err != nil {
				return 0, part.Err
			}
			err = errors.Join(err, c.Receive(&wire.Fetched{}))
		}
	}
	return stored, err
}

// killUnderLoad returns the times to start after kills in the middle of writing.
func (l *lab) killUnderLoad(ctx context.Context) (starts []float64, err error) {
	for i := 0; i < 4 && err == nil; i++ {
		var producers sync.WaitGroup
		err = l.with(ctx, "killed", func(b *broker) error {
			starts = append(starts, b.startMs)
			if _, err := b.client.CreateTopic(ctx, "t", weir.Partitions(storedPartitions)); err != nil && i == 0 {
				return err
			}
			for range 16 {
				producers.Go(func() {
					for batch := slices.Repeat([]weir.Record{{Value: make([]byte, 100)}}, 100); ; {
						if _, err := b.client.Produce(ctx, "t", batch...); err != nil {
							return // the client has been closed
						}
					}
				})
			}
			return errors.Join(pause(ctx, 1500*time.Millisecond), b.kill())
		})
		producers.Wait()
	}
	return starts, err
}
