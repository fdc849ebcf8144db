package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/vfs"
)

// write hands the kernel all that has been appended.
func (l *Log) write() { l.writeTo(NoLimit) }

// writeTo hands the kernel at least the batches before the offset end, and rolls whenever the
// next batch does not fit. If a write fails, undo tells the producers.
func (l *Log) writeTo(end int64) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	end = min(end, l.next.Offset)
	idle := l.failed || l.closed || l.written.Offset >= end
	l.mu.Unlock()
	if idle {
		return
	}
	if err := l.writeAndRoll(end); err != nil {
		l.undo(err)
	}
	l.acknowledge()
}

// writeAndRoll writes at least up to the offset end. The caller holds writeMu.
func (l *Log) writeAndRoll(end int64) (err error) {
	for err == nil && l.active.end.Offset < end {
		l.mu.Lock()
		data, from := l.tail.from(l.next.Pos - l.written.Pos)
		latest, s, zerosAhead := from.latest, l.settings, l.syncsOften && !l.env.isShortOfRoom()
		allFits := l.allFits()
		l.mu.Unlock()
		n := int64(len(data))
		if !allFits {
			n = l.active.fit(data, s)
		}
		switch {
		case n == 0:
			err = l.roll(0)
		case zerosAhead:
			err = l.writeBatches(data[:n], latest, segmentBytes(s))
		default:
			err = l.writeBatches(data[:n], latest, 0)
		}
	}
	return err
}

// allFits reports whether the active segment has room for all that has been appended. The caller holds mu.
func (l *Log) allFits() bool {
	return !segmentIsFull(l.settings, l.next.Pos, l.next.Offset-l.active.base)
}

// writeJournalled writes the batches that are journalled and not yet written. They
// belong in the active segment whether they fit or not, since consumers may have
// found them there. The caller holds writeMu, and has set rolling.
func (l *Log) writeJournalled() error {
	for {
		l.mu.Lock()
		missing := l.journalled.Pos - l.written.Pos
		if missing <= 0 {
			l.mu.Unlock()
			return nil
		}
		data, from := l.tail.from(l.next.Pos - l.written.Pos)
		latest := from.latest
		l.mu.Unlock()
		if err := l.writeBatches(data[:min(missing, int64(len(data)))], latest, 0); err != nil {
			return err
		}
	}
}

// writeBatches writes the batches that follow written, and moves that mark. None of them was
// appended after latest. It may pad the file with zeros, up to zerosLimit.
func (l *Log) writeBatches(data []byte, latest moment, zerosLimit int64) error {
	active := l.active
	if err := active.write(data, zerosLimit); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	active.last = latest.stamped(active.end.Time)
	l.written = active.end
	if l.written.Offset >= l.journalled.Offset {
		l.unwritable = nil
	}
	l.checkOrder()
	l.trimTail()
	return nil
}

// undo recovers from a failed write. Part of the write may be in the file, so undo cuts that part
// off and syncs before it tells producers that nothing was written. Later batches are undone too,
// since their offsets follow on from the failed ones.
//
// A journalled batch is never undone. It stays in the tail, where consumers can
// read it, and the log refuses produces until a write succeeds.
func (l *Log) undo(cause error) {
	if errors.Is(cause, vfs.ErrUnsure) {
		l.fail(cause)
		return
	}
	if l.cutAndSync() != nil {
		return
	}
	l.mu.Lock()
	kept := l.placed()
	undone := l.next.Pos - kept.Pos
	l.cutTail(undone)
	l.next = kept
	l.checkOrder()
	var refused []waiter
	if !l.env.Replicated { // a node undoes nothing: its batches are committed, or are still only proposals
		l.producers.truncate(kept.Offset)
		refused = l.takeWaiters(nil, func(w waiter) bool { return w.end > kept.Offset })
	}
	known := l.unwritable != nil
	l.unwritable = nil
	if kept != l.written {
		l.unwritable = WriteError(cause)
	}
	l.drained.Broadcast()
	l.mu.Unlock()

	if !known {
		l.env.Logger.Warn("write failed and was undone", "dir", l.dir, "error", cause)
	}
	for _, w := range refused {
		w.done(0, WriteError(cause))
	}
}

// cutAndSync makes the active segment's file end, durably, at the mark written.
// A copy-on-write disk may need room for that, to rewrite the last block.
// The caller holds writeMu. After an error the log has failed.
func (l *Log) cutAndSync() error {
	if err := l.failure(); err != nil {
		return err
	}
	if err := vfs.Unsure(l.env.withReserve(l.active.truncate)); err != nil {
		l.fail(err)
		return err
	}
	return l.sync(true)
}
