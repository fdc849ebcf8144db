package commitlog

import (
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// queueBytes is how much may wait in memory for the syncer to write it. Small
// batches share one write that way; past this, the appender writes.
const queueBytes = 64 << 10

var queues = sync.Pool{New: func() any { return new([]byte) }}

// Done is told, once, the offset of a batch's first record or why it has none.
// It must neither block nor call the log.
type Done func(offset int64, err error)

// A waiter is an acknowledgement that is not yet true.
type waiter struct {
	offset, end int64
	onWrite     bool // due once end is written, not synced
	done        Done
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
	offset, repeat, err := l.admit(b, oldest)
	if err != nil {
		l.mu.Unlock()
		done(0, err)
		return
	}
	if !repeat {
		l.enqueue(b)
	}
	fast := l.settings.Durability == settings.Fast
	l.waiters = append(l.waiters, waiter{offset, offset + b.Count(), fast, done})
	writeNow := fast || l.queue != nil && len(*l.queue) >= queueBytes
	l.mu.Unlock()

	signal(l.work)
	if writeNow {
		l.write()
	}
	if repeat { // its original may be safe already, and if not it waits with it
		l.acknowledge()
	}
}

// admit decides where a batch goes: at the end, or if it is a repeat, where it went before.
func (l *Log) admit(b record.Batch, oldest int64) (offset int64, repeat bool, err error) {
	if l.refusal != nil {
		return 0, false, l.refusal
	}
	if offset, repeat, err = l.producers.check(b, oldest); repeat || err != nil {
		return offset, repeat, err
	}
	switch capacity := l.settings.Capacity; {
	case l.settings.Rejects() && b.Count() > capacity:
		return 0, false, errcode.New(errcode.Limit, "a batch of %d records can never fit the topic's capacity of %d", b.Count(), capacity)
	case !l.hasRoom(b.Count()):
		return 0, false, ErrFull
	}
	return l.next.Offset, false, nil
}

// enqueue gives a batch its offset and time, and puts it in line to be written.
func (l *Log) enqueue(b record.Batch) {
	if l.queue == nil {
		l.queue, _ = queues.Get().(*[]byte)
	}
	at := len(*l.queue)
	*l.queue = append(*l.queue, b...)
	b = (*l.queue)[at:]
	b.Stamp(l.next.Offset, max(l.next.Time, l.env.Clock.Wall()))
	l.next = Mark{Offset: b.End(), Time: b.Time()}
	l.unsynced += b.Size()
	l.producers.add(b, false)
}

// acknowledge tells each waiter whose batch has come far enough.
func (l *Log) acknowledge() {
	var room [32]waiter
	l.mu.Lock()
	due := l.takeWaiters(room[:0], func(w waiter) bool {
		return w.end <= l.synced.Offset || w.onWrite && w.end <= l.written.Offset
	})
	for _, w := range due {
		l.acked = max(l.acked, w.end)
	}
	l.mu.Unlock()
	for _, w := range due {
		w.done(w.offset, nil)
	}
}

// takeWaiters moves the waiters that match to taken, to be told once mu is released.
func (l *Log) takeWaiters(taken []waiter, match func(waiter) bool) []waiter {
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool {
		if !match(w) {
			return false
		}
		taken = append(taken, w)
		return true
	})
	return taken
}

// Settle calls done once all that has been acknowledged so far is synced, and
// so lies before the end. Only fast mode ever has to wait.
func (l *Log) Settle(done Done) {
	l.mu.Lock()
	switch acked, end, refusal := l.acked, l.synced.Offset, l.refusal; {
	case acked <= end:
		l.mu.Unlock()
		done(end, nil)
	case l.failed:
		l.mu.Unlock()
		done(0, refusal)
	default:
		l.waiters = append(l.waiters, waiter{acked, acked, false, done})
		signal(l.urgent)
		l.mu.Unlock()
	}
}
