package broker

import (
	"context"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// NoOldest is for a producer that does not name its oldest unresolved sequence.
const NoOldest = commitlog.NoOldest

// Produce checks a batch and appends a copy of it. done, which must not block,
// is called when the topic's mode says that the producer may be told. Produce
// itself blocks only while the disk is behind.
func (b *Broker) Produce(p *Partition, batch []byte, oldest int64, done func(offset int64, err error)) {
	began := commitlog.SystemClock.Mono()
	if err := b.checkBatch(batch); err != nil {
		done(0, err)
		return
	}
	b.capTopic(p.Topic, len(batch)) // first, since it may free the space that is claimed next
	if err := b.claimSpace(len(batch)); err != nil {
		done(0, err)
		return
	}
	r := newReceipt()
	r.broker, r.partition, r.began, r.done = b, p, began, done
	r.records, r.bytes = record.Batch(batch).Count(), int64(len(batch))
	p.Append(batch, oldest, r.onAppend)
}

// A receipt is a produce that awaits its log's answer. Keyed load has a batch for every record or
// two, so receipts are reused. A closure for each batch would make garbage.
type receipt struct {
	broker         *Broker
	partition      *Partition
	began          time.Duration
	records, bytes int64
	done           func(offset int64, err error)
	onAppend       commitlog.Done // finish, bound once
}

var receipts sync.Pool

func newReceipt() *receipt {
	r, ok := receipts.Get().(*receipt)
	if !ok {
		r = new(receipt)
		r.onAppend = r.finish
	}
	return r
}

func (r *receipt) finish(offset int64, err error) {
	b, done := r.broker, r.done
	b.noteWrite(err)
	if err == nil {
		r.partition.RecordsIn.Add(r.records)
		r.partition.BytesIn.Add(r.bytes)
		if b.cfg.OnProduce != nil {
			b.cfg.OnProduce(commitlog.SystemClock.Mono() - r.began)
		}
	}
	*r = receipt{onAppend: r.onAppend}
	receipts.Put(r)
	done(offset, err)
}

func (b *Broker) checkBatch(batch []byte) error {
	if err := b.running(); err != nil {
		return err
	}
	return record.Check(batch, b.cfg.Limits.RecordBytes)
}

// AwaitRoom is called after a TopicFull error. It waits until the partition has room for count
// records, or until ctx ends. It returns the error to show the producer, which names the group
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
	if group, _ := b.slowest(p); group != "" {
		return errcode.New(errcode.TopicFull, full+"and group %q is the furthest behind", p.Index, p.Topic.Name, capacity, group)
	}
	return errcode.New(errcode.TopicFull, full+"and no group has read it", p.Index, p.Topic.Name, capacity)
}

// await starts something that reports by callback, and waits for the callback or for ctx to end.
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
