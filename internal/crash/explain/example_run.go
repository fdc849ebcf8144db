package explain

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	dataDir = "/data"
	topic   = "orders"
)

// stoppedClock gives every run the same append times, and so the same bytes.
type stoppedClock struct{}

func (stoppedClock) Mono() time.Duration { return 0 }

func (stoppedClock) Wall() int64 { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli() }

func openBroker(disk *simfs.FS, log lineWriter) (*broker.Broker, error) {
	return broker.Open(broker.Config{
		Dir: dataDir, FS: disk, Clock: stoppedClock{}, Logger: newLogger(log),
		Limits: limits.Limits{ReserveBytes: 2048, MinFree: 1},
	})
}

// runWorkload sends the plan's records to a new broker, and returns each moment of that.
func (x *example) runWorkload(ctx context.Context) (_ []moment, err error) {
	disk := simfs.New()
	b, err := openBroker(disk, func(string) {})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	s := settings.Default()
	s.Durability = x.mode
	s.SyncIntervalMs = time.Minute.Milliseconds() // so that only the workload ends an interval
	t, err := b.CreateTopic(topic, s.Values()...)
	if err != nil {
		return nil, err
	}
	p := t.Partitions()[0]
	x.segment = p.NewestSegmentPath()

	w := watch(disk, filepath.Dir(x.segment))
	for i := range x.values {
		if err := x.produce(ctx, w, b, p, i); err != nil {
			return nil, err
		}
		if i+1 != x.checkpointed {
			continue
		}
		if err := x.checkpoint(ctx, w, p); err != nil {
			return nil, err
		}
	}
	x.whole, err = readFile(disk, x.segment)
	return w.stop(), err
}

func batchOf(value []byte) record.Batch {
	batch := record.Begin(nil).Append(&record.Record{Value: value})
	batch.Seal(0, 0, 1)
	return batch
}

// produce sends one record, and waits for its acknowledgement.
func (x *example) produce(ctx context.Context, w *watcher, b *broker.Broker, p *broker.Partition, i int) error {
	text := fmt.Sprintf("sends record %d, with a value of %d bytes", i, len(x.values[i]))
	w.add(moment{event: event{Kind: kindClient, Text: text}, sent: i + 1})
	answer := make(chan error, 1)
	b.Produce(p, batchOf(x.values[i]), broker.NoOldest, func(offset int64, err error) {
		if err == nil {
			text := fmt.Sprintf("record %d is ACKNOWLEDGED, at offset %d", i, offset)
			w.add(moment{event: event{Kind: kindAnswer, Text: text}, acknowledged: i + 1})
		}
		answer <- err
	})
	if x.mode == settings.Interval {
		w.add(moment{event: event{Kind: kindTimer, Text: "the sync interval ends"}})
		p.Hurry()
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// checkpoint does now what the broker's timers would within a second.
func (x *example) checkpoint(ctx context.Context, w *watcher, p *broker.Partition) error {
	if x.mode == settings.Fast {
		w.add(moment{event: event{Kind: kindTimer, Text: "the sync interval ends"}})
		if _, _, err := p.SyncedRange(ctx); err != nil {
			return err
		}
	}
	w.add(moment{event: event{Kind: kindTimer, Text: "the checkpoint is due: it notes how far the segment is synced, in two copies"}})
	return p.Checkpoint()
}

// runRecovery starts a broker on a copy of the crashed disk, and reads all that it serves.
func (x *example) runRecovery() (err error) {
	dir := filepath.Dir(x.segment)
	ignore := func(record.Batch, int64, *commitlog.Scanner) error { return nil }
	x.survey, err = commitlog.TakeSurvey(x.crashed.Kill(), dir, commitlog.NewestSegment, ignore)
	if err != nil {
		return err
	}
	disk := x.crashed.Kill()
	w := watch(disk, dir)
	b, err := openBroker(disk, func(line string) { w.add(moment{event: event{Kind: kindLog, Text: line}}) })
	if err != nil {
		return fmt.Errorf("promise 4 is broken: the broker does not start after the crash: %w", err)
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	x.recovery = w.stop()
	t, err := b.Topic(topic)
	if err != nil {
		return err
	}
	x.served, err = readValues(t.Partitions()[0])
	x.damage = b.Damage()
	return err
}

// readValues reads a partition whose batches have one record each.
func readValues(p *broker.Partition) (values [][]byte, err error) {
	_, end := p.Range()
	for int64(len(values)) < end {
		span, err := p.Read(int64(len(values)), 1<<20)
		if err != nil {
			return nil, err
		}
		data, err := span.AppendTo(nil)
		span.Close()
		if err != nil {
			return nil, err
		}
		for len(data) > 0 {
			var batch record.Batch
			batch, data, err = record.Split(data)
			if err != nil {
				return nil, err
			}
			var r record.Record
			records := batch.Records()
			records.Next(&r)
			values = append(values, slices.Clone(r.Value))
		}
	}
	return values, nil
}
