package commitlog

import "slices"

// Done is called once, with the offset of a batch's first record or with an error. It must
// neither block nor call the log.
type Done func(offset int64, err error)

// A waiter is an acknowledgement that waits until its batch is written or synced.
type waiter struct {
	offset, end int64
	onWrite     bool // acknowledge once end is written, without waiting for the sync
	done        Done
}

// acknowledge calls each waiter whose batch is now written or synced, as that waiter requires.
func (l *Log) acknowledge() {
	var room [16]waiter
	l.mu.Lock()
	due := l.takeWaiters(room[:0], func(w waiter) bool {
		return w.end <= l.synced.Offset || w.onWrite && w.end <= l.written.Offset
	})
	for _, w := range due {
		l.acked = max(l.acked, w.end)
	}
	l.checkOrder()
	l.mu.Unlock()
	for _, w := range due {
		w.done(w.offset, nil)
	}
}

// takeWaiters moves the waiters that match to taken. The caller calls them once it has released mu.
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

// WhenSynced calls done once every batch acknowledged so far is synced, and so lies before the
// log's end. Only fast mode ever has to wait.
func (l *Log) WhenSynced(done Done) {
	l.mu.Lock()
	acked, end, refusal := l.acked, l.synced.Offset, l.refusal
	switch {
	case acked <= end:
		l.mu.Unlock()
		done(end, nil)
	case l.failed:
		l.mu.Unlock()
		done(0, refusal)
	default:
		l.waiters = append(l.waiters, waiter{offset: acked, end: acked, done: done})
		l.awaited = true
		l.requestSync()
		l.mu.Unlock()
	}
}
