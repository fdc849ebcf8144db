package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

const (
	// maxBufferedBytes bounds the records that await acknowledgement. A call is
	// let in whole whenever there is any room.
	maxBufferedBytes = 16 << 20
	// callOverheadBytes is about what a call costs apart from its records.
	callOverheadBytes = 200
	// topicFullGrace covers the second for which a broker holds back "topic full".
	topicFullGrace = 1500 * time.Millisecond
)

// A call is one Produce or ProduceAsync. A record is resolved once it has been
// acknowledged or has failed for good. The producer's mutex guards the call until
// all its records are resolved.
type call struct {
	receipt    receipt
	bytes      int       // its part of producer.bufferedBytes
	unresolved int       // records
	err        error     // of the first record that failed
	unknown    bool      // a record that failed may be stored even so
	queued     time.Time // when the call first started a batch, so that it reads the clock once

	// Of Produce only.
	resolved  chan struct{} // gets a token when unresolved reaches 0
	abandoned bool          // the caller has stopped waiting

	// Of ProduceAsync only.
	async bool
	next  *call // in the list at producer.asyncHead
}

var callPool = sync.Pool{New: func() any { return &call{resolved: make(chan struct{}, 1)} }}

// newCall returns a call and its receipt, both recycled if possible.
func newCall[P Position]() (*call, *receiptOf[P]) {
	k := callPool.Get().(*call)
	r, ok := k.receipt.(*receiptOf[P])
	if !ok {
		r = new(receiptOf[P])
		k.receipt = r
	}
	return k, r
}

func (k *call) recycle() {
	k.receipt.dropCallback()
	*k = call{receipt: k.receipt, resolved: k.resolved}
	callPool.Put(k)
}

// Produce stores records in a topic, and waits until all are resolved or ctx
// ends. It returns a position for each record, even with an error.
func Produce[P Position, R ~Record[H], H Header](ctx context.Context, c *Client, topic string, records []R) ([]P, error) {
	if len(records) == 0 {
		return nil, nil
	}
	p := c.producer
	k, receipt := newCall[P]()
	receipt.positions = unacknowledged[P](nil, len(records))
	if err := enqueue(ctx, p, topic, k, records); err != nil {
		return receipt.positions, c.public(err, false)
	}
	p.sendOrWake(ctx)

	select {
	case <-k.resolved:
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		err := p.abandon(ctx, topic, k)
		if k.unresolved > 0 { // a late answer may still write to the positions
			return slices.Clone(receipt.positions), err
		}
		return receipt.positions, err
	}
	positions, err := receipt.positions, c.public(k.err, k.unknown)
	receipt.positions = nil // the slice is the caller's now
	k.recycle()
	return positions, err
}

// enqueue checks a call's records and copies them into batches. If it returns
// nil, p.mu is held.
func enqueue[R ~Record[H], H Header](ctx context.Context, p *producer, topic string, k *call, records []R) error {
	bytes, partitions, err := measure(records, p.client.MaxRecordBytes())
	if err != nil {
		return err
	}
	tq, err := p.waitForRoom(ctx, topic, partitions)
	if err != nil {
		return err
	}
	k.bytes = bytes + callOverheadBytes
	k.unresolved = len(records)
	p.bufferedBytes += k.bytes
	for i := range records {
		r := Record[H](records[i])
		p.appendRecord(tq, k, i, convert(&p.converter, &r), r.Partition)
	}
	return nil
}

// waitForRoom waits until the topic is known to have that many partitions, and
// the buffer has room. If it returns no error, p.mu is held.
func (p *producer) waitForRoom(ctx context.Context, topic string, partitions int) (*topicQueue, error) {
	var err error
	lookedUp := false
	for err == nil {
		p.mu.Lock()
		tq := p.topics[topic]
		switch {
		case p.closed:
			err = ErrClosed
		case ctx.Err() != nil:
			err = interrupted(ctx, nil)
		case tq == nil || partitions > len(tq.partitions) && !lookedUp:
			p.mu.Unlock()
			err = p.lookUp(ctx, topic)
			lookedUp = true
			continue
		case partitions > len(tq.partitions):
			err = noPartition(topic, partitions-1, len(tq.partitions))
		case p.bufferedBytes >= maxBufferedBytes:
			if p.waitForChange(ctx) != nil {
				err = interrupted(ctx, tq.lastErr())
			}
		default:
			return tq, nil
		}
		p.mu.Unlock()
	}
	return nil, err
}

// abandon ends a Produce whose context has ended, and returns its error. A record
// that has not been sent never will be, unless it shares a batch with a call that
// still waits. p.mu is held, but may be released for up to topicFullGrace.
func (p *producer) abandon(ctx context.Context, topic string, k *call) error {
	k.abandoned = true
	var lastErr error
	if tq := p.topics[topic]; tq != nil {
		lastErr = tq.lastErr()
		for _, pq := range tq.partitions {
			p.failBatches(pq, interrupted(ctx, lastErr), (*batch).abandoned)
		}
		mayBeFull := tq.Settings.Rejects() || CodeOf(lastErr) == errcode.TopicFull
		if k.unresolved > 0 && mayBeFull && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			p.mu.Unlock()
			select {
			case <-k.resolved:
			case <-time.After(topicFullGrace):
			}
			p.mu.Lock()
		}
	}
	switch {
	case k.unresolved > 0:
		return p.client.public(interrupted(ctx, lastErr), true)
	case k.err != nil:
		return p.client.public(interrupted(ctx, k.err), k.unknown)
	}
	return nil
}

// resolveRecords notes the outcome of n of a call's records. After the last
// record it wakes whoever waits for the call.
func (p *producer) resolveRecords(k *call, n int, err error, unknown bool) {
	if err != nil {
		k.unknown = k.unknown || unknown
		if k.err == nil {
			k.err = err
		}
	}
	k.unresolved -= n
	if k.unresolved > 0 {
		return
	}
	if k.async {
		if k == p.asyncHead {
			signal(p.wakeCallbacks)
		}
		return
	}
	p.bufferedBytes -= k.bytes
	p.broadcastChange()
	k.resolved <- struct{}{}
}
