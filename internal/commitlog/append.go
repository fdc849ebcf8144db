package commitlog

import (
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// An append has two halves. decide makes every check, chooses the offset and
// reads the clock, and changes nothing. apply changes the log, and consults no
// clock or limit. So the same batches and decisions give the same log, wherever
// and whenever they are applied.

// queueBytes is how much may wait in memory for the syncer to write it. Small
// batches share one write that way; past this, the appender writes.
const queueBytes = 64 << 10

// A queue is stamped batches, back to back, that wait to be written.
type queue struct {
	batches []byte
	latest  moment // when the last of them was appended
}

var queues = sync.Pool{New: func() any { return new(queue) }}

// A decision is a batch's place in the log.
type decision struct {
	offset int64
	at     moment
	repeat bool // the log has this batch already, at offset, so there is nothing to apply
}

// Append adds a batch that record.Check has accepted. It copies b, and blocks
// only while too much is unsynced. oldest is the producer's oldest unresolved
// sequence, or NoOldest.
func (l *Log) Append(b record.Batch, oldest int64, done Done) {
	l.mu.Lock()
	for l.unsynced >= int64(l.env.UnsyncedBytes) && l.refusal == nil {
		signal(l.urgent)
		l.drained.Wait()
	}
	d, err := l.decide(b, oldest)
	if err != nil {
		l.mu.Unlock()
		done(0, err)
		return
	}
	if !d.repeat {
		l.apply(b, d)
	}
	fast := l.settings.Durability == settings.Fast
	l.waiters = append(l.waiters, waiter{offset: d.offset, end: d.offset + b.Count(), onWrite: fast, done: done})
	writeNow := fast || l.queue != nil && len(l.queue.batches) >= queueBytes
	l.mu.Unlock()

	signal(l.work)
	if writeNow {
		l.write()
	}
	if d.repeat { // its original may be safe already, and if not it waits with it
		l.acknowledge()
	}
}

// decide refuses a batch, or says where it goes: at the end, or if it is a
// repeat, where it went before. The caller holds mu.
func (l *Log) decide(b record.Batch, oldest int64) (decision, error) {
	if l.refusal != nil {
		return decision{}, l.refusal
	}
	if offset, repeat, err := l.producers.check(b, oldest); repeat || err != nil {
		return decision{offset: offset, repeat: repeat}, err
	}
	if l.settings.Rejects() && b.Count() > l.settings.Capacity {
		return decision{}, errcode.New(errcode.Limit, "a batch of %d records can never fit the topic's capacity of %d", b.Count(), l.settings.Capacity)
	}
	if !l.hasRoom(b.Count()) {
		return decision{}, ErrFull
	}
	now := moment{wall: max(l.next.Time, l.env.Clock.Wall()), mono: l.env.Clock.Mono(), ours: true}
	return decision{offset: l.next.Offset, at: now}, nil
}

// apply stamps a copy of the batch as decided, and queues it to be written. The caller holds mu.
func (l *Log) apply(b record.Batch, d decision) {
	if l.queue == nil {
		l.queue, _ = queues.Get().(*queue)
	}
	q := l.queue
	q.batches = append(q.batches, b...)
	q.latest = d.at
	stamped := record.Batch(q.batches[len(q.batches)-len(b):])
	stamped.Stamp(d.offset, d.at.wall)

	l.producers.add(stamped, false)
	l.next = Mark{Offset: stamped.End(), Time: stamped.Time()}
	l.unsynced += stamped.Size()
	l.checkOrder()
}
