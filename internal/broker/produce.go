package broker

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// NoOldest is for a producer that does not name its oldest unresolved sequence.
const NoOldest = commitlog.NoOldest

// Produce checks a batch and appends a copy of it. done, which must not block,
// is called when the topic's mode says that the producer may be told. Produce
// itself blocks only while the disk is behind.
func (b *Broker) Produce(p *Partition, batch []byte, oldest int64, done func(offset int64, err error)) {
	began := time.Now()
	err := b.running()
	if err == nil {
		err = record.Check(batch, b.cfg.Limits.RecordBytes)
	}
	if err == nil {
		b.capTopic(p.Topic, len(batch))
		err = b.claimSpace(len(batch))
	}
	if err != nil {
		done(0, err)
		return
	}
	count, size := record.Batch(batch).Count(), int64(len(batch))
	p.Append(batch, oldest, func(offset int64, err error) {
		if b.noteWrite(err); err == nil {
			p.RecordsIn.Add(count)
			p.BytesIn.Add(size)
			if b.cfg.OnProduce != nil {
				b.cfg.OnProduce(time.Since(began))
			}
		}
		done(offset, err)
	})
}

// AwaitRoom follows a TopicFull error. It returns when the partition has room
// for count records, or ctx ends, with the error to show: it names the group
// that is holding producers up.
func (b *Broker) AwaitRoom(ctx context.Context, p *Partition, count int64) error {
	wake := make(chan struct{}, 1)
	p.Watch(wake)
	defer p.Unwatch(wake)
	for !p.HasRoom(count) && ctx.Err() == nil {
		select {
		case <-wake:
		case <-ctx.Done():
		}
	}
	const full = "topic full: partition %d of %q has no room for this batch within its capacity of %d records, "
	capacity := p.Topic.Settings().Capacity
	if group, _ := b.offsets.slowest(p); group != "" {
		return errcode.New(errcode.TopicFull, full+"and group %q is the furthest behind", p.Index, p.Topic.Name, capacity, group)
	}
	return errcode.New(errcode.TopicFull, full+"and no group has read it", p.Index, p.Topic.Name, capacity)
}

// Settled is the partition's range, once all that has been acknowledged lies within it.
func (p *Partition) Settled(ctx context.Context) (start, end int64, err error) {
	if err := await(ctx, func(done func(error)) { p.WhenSynced(func(_ int64, err error) { done(err) }) }); err != nil {
		return 0, 0, err
	}
	start, end = p.Range()
	return start, end, nil
}

// Resolve turns a position into an offset. With OutOfRange it still returns the nearest that exists.
func (p *Partition) Resolve(ctx context.Context, at settings.Position) (int64, error) {
	start, end, err := p.Settled(ctx)
	switch {
	case err != nil:
		return 0, err
	case at.Kind == settings.AtStart:
		return start, nil
	case at.Kind == settings.AtEnd:
		return end, nil
	case at.Kind == settings.AtTime:
		return p.OffsetAt(at.Value)
	case at.Kind > settings.AtTime || at.Value < 0:
		return 0, errcode.New(errcode.Invalid, "there is no position of kind %d and value %d", at.Kind, at.Value)
	case at.Kind == settings.AtLast:
		return max(start, end-at.Value), nil
	case at.Value < start || at.Value > end:
		return min(max(start, at.Value), end), p.outOfRange(at.Value, start, end)
	}
	return at.Value, nil
}

func (p *Partition) outOfRange(offset, start, end int64) error {
	return errcode.New(errcode.OutOfRange, "offset %d is out of range: partition %d of %q starts at %d and ends at %d", offset, p.Index, p.Topic.Name, start, end)
}

// await starts something that reports by callback, and waits for it or for ctx.
func await(ctx context.Context, start func(done func(error))) error {
	result := make(chan error, 1)
	start(func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
