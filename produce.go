package weir

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

const (
	// bufferBytes bounds the records that await acknowledgement. A call is let in
	// whole whenever there is any room.
	bufferBytes = 16 << 20
	// verdictGrace covers the second for which a broker holds back "topic full".
	verdictGrace = 1500 * time.Millisecond
)

// Produce stores records in a topic, which it makes if need be, and returns once
// all are acknowledged. Calls from many goroutines share batches; a lone call is
// sent at once. The records are copied.
//
// There is a position for each record even with an error, since some records may
// be stored and others not. A record that is too large, or names a partition that
// does not exist, rejects the whole call before anything is sent.
//
// On a topic that rejects records when full, Produce may pass its context's
// deadline by a second or so, to tell [ErrTopicFull] from an unknown outcome.
func (c *Client) Produce(ctx context.Context, topic string, records ...Record) ([]Position, error) {
	p := c.producer
	k := newCall()
	k.positions = unacknowledged(nil, len(records))
	if len(records) == 0 {
		return k.positions, nil
	}
	if err := p.accept(ctx, topic, k, records); err != nil {
		return k.positions, public(err, false)
	}
	p.sendOrWake()
	p.mu.Unlock()
	select {
	case <-k.settled:
	case <-ctx.Done():
		return p.abandon(ctx, topic, k)
	}
	positions, err := k.positions, public(k.err, k.unknown)
	k.positions = nil
	k.recycle()
	return positions, err
}

// ProduceAsync is Produce without the wait. It copies the records into a buffer
// of 16 MiB, and ctx bounds only the wait for room there.
//
// If it returns nil, done is called exactly once with what Produce would have
// returned. The callbacks run on one goroutine, in the order of the calls. They
// must not keep the slice, nor produce or flush. done may be nil.
func (c *Client) ProduceAsync(ctx context.Context, topic string, done func([]Position, error), records ...Record) error {
	p := c.producer
	k := newCall()
	k.async, k.done = true, done
	k.positions = unacknowledged(k.positions, len(records))
	if err := p.accept(ctx, topic, k, records); err != nil {
		return public(err, false)
	}
	*p.lastAsync, p.lastAsync = k, &k.next
	p.accepted++
	if len(records) == 0 {
		signal(p.finished)
	}
	p.mu.Unlock()
	signal(p.wake)
	return nil
}

// Flush waits for all earlier calls of [Client.ProduceAsync] and their
// callbacks. It returns the first of their failures since the last Flush, as
// [ErrOutcomeUnknown] if any of them is. A failure goes to one Flush only, so
// goroutines that share a client should each rely on their callbacks.
func (c *Client) Flush(ctx context.Context) error {
	if err := c.producer.drain(ctx); err != nil {
		return public(err, true)
	}
	return c.producer.takeFailure()
}

// A call is one Produce or ProduceAsync. The producer's mutex guards it until
// left is 0.
type call struct {
	positions []Position
	bytes     int // held of the buffer
	left      int // records not yet resolved
	err       error
	unknown   bool // a record that failed may be stored even so

	settled   chan struct{} // gets a token when left reaches 0, unless async
	abandoned bool          // its caller has stopped waiting

	async bool
	done  func([]Position, error)
	next  *call
}

var calls = sync.Pool{New: func() any { return &call{settled: make(chan struct{}, 1)} }}

func newCall() *call { return calls.Get().(*call) }

func (k *call) recycle() {
	*k = call{positions: k.positions, settled: k.settled}
	calls.Put(k)
}

func unacknowledged(positions []Position, n int) []Position {
	positions = slices.Grow(positions[:0], n)[:n]
	for i := range positions {
		positions[i] = Position{Partition: -1, Offset: -1}
	}
	return positions
}

// accept waits until the topic is known and there is room, and then puts the
// records into batches. If it returns nil, p.mu is held.
func (p *producer) accept(ctx context.Context, name string, k *call, records []Record) error {
	bytes, partitions, err := measure(records, p.client.MaxRecordBytes())
	if err != nil {
		return err
	}
	for asked := false; err == nil; {
		p.mu.Lock()
		t := p.topics[name]
		switch {
		case p.closed:
			err = ErrClosed
		case ctx.Err() != nil:
			err = interrupted(ctx, nil)
		case t == nil || partitions > len(t.lanes) && !asked:
			p.mu.Unlock()
			err, asked = p.lookUp(ctx, name), true
			continue
		case partitions > len(t.lanes):
			err = noPartition(name, partitions-1, len(t.lanes))
		case p.buffered >= bufferBytes:
			if p.await(ctx) != nil {
				err = interrupted(ctx, t.trouble())
			}
		default:
			k.bytes, k.left = bytes+callBytes, len(records)
			p.buffered += k.bytes
			for i := range records {
				p.place(t, k, i, p.converter.convert(&records[i]), records[i].Partition)
			}
			return nil
		}
		p.mu.Unlock()
	}
	return err
}

// callBytes is about what a call costs apart from its records.
const callBytes = 200

func noPartition(topic string, partition, partitions int) error {
	return errcode.New(errcode.UnknownPartition, "topic %q has no partition %d: it has 0 to %d", topic, partition, partitions-1)
}

func (p *producer) lookUp(ctx context.Context, name string) error {
	if err := settings.CheckTopicName(name); err != nil {
		return err
	}
	topic, err := p.client.lookUp(ctx, name, true)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.learn(topic)
	return nil
}

// abandon ends a Produce whose context has ended. What has not been sent never
// will be, unless it shares a batch with a call that still waits.
func (p *producer) abandon(ctx context.Context, name string, k *call) ([]Position, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	k.abandoned = true
	var trouble error
	if t := p.topics[name]; t != nil {
		trouble = t.trouble()
		for _, ln := range t.lanes {
			p.drop(ln, interrupted(ctx, trouble), (*batch).abandoned)
		}
		if k.left > 0 && (t.settings.Rejects() || codeOf(trouble) == errcode.TopicFull) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			p.mu.Unlock()
			select {
			case <-k.settled:
			case <-time.After(verdictGrace):
			}
			p.mu.Lock()
		}
	}
	switch {
	case k.left > 0:
		return slices.Clone(k.positions), public(interrupted(ctx, trouble), true)
	case k.err != nil:
		return k.positions, public(interrupted(ctx, k.err), k.unknown)
	}
	return k.positions, nil
}

// resolve settles n of a call's records.
func (p *producer) resolve(k *call, n int, err error, unknown bool) {
	if err != nil {
		if k.unknown = k.unknown || unknown; k.err == nil {
			k.err = err
		}
	}
	switch k.left -= n; {
	case k.left > 0:
	case k.async:
		if k == p.firstAsync {
			signal(p.finished)
		}
	default:
		p.buffered -= k.bytes
		p.announce()
		k.settled <- struct{}{}
	}
}

// report runs the callbacks of ProduceAsync, until the producer is closed.
func (p *producer) report() {
	defer close(p.reporterDone)
	var ready []*call
	for {
		p.mu.Lock()
		for _, k := range ready {
			p.buffered -= k.bytes
			p.reported++
			k.recycle()
		}
		p.announce()
		for ready = ready[:0]; p.firstAsync != nil && p.firstAsync.left == 0; p.firstAsync = p.firstAsync.next {
			k := p.firstAsync
			if ready = append(ready, k); k.err != nil {
				p.failure = public(cmp.Or(p.failure, k.err), k.unknown)
			}
		}
		if p.firstAsync == nil {
			p.lastAsync = &p.firstAsync
		}
		closed := p.closed
		p.mu.Unlock()

		for _, k := range ready {
			if k.done != nil {
				k.done(k.positions, public(k.err, k.unknown))
			}
		}
		if len(ready) == 0 {
			if closed {
				return
			}
			<-p.finished
		}
	}
}

// drain waits until the asynchronous calls made so far have been reported.
func (p *producer) drain(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for target := p.accepted; p.reported < target; {
		if err := p.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) takeFailure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.failure
	p.failure = nil
	return err
}

// await lets go of p.mu until the next announce.
func (p *producer) await(ctx context.Context) error {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, nil)
	}
}

func (p *producer) announce() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}
