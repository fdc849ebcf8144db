package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// write hands the queue to the kernel, in as few writes as the segments allow.
func (l *Log) write() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	q, s := l.queue, l.settings
	l.queue = nil
	l.mu.Unlock()
	if q == nil {
		return
	}
	if err := l.writeQueue(q, s); err != nil {
		l.undo(err)
	}
	if cap(q.batches) <= 4*queueBytes {
		q.batches = q.batches[:0]
		queues.Put(q)
	}
	l.acknowledge()
}

// writeQueue fills the active segment, and rolls whenever the next batch does not fit.
func (l *Log) writeQueue(q *queue, s settings.Topic) error {
	for data := q.batches; len(data) > 0; {
		n := l.active.fit(data, s)
		if n == 0 {
			if err := l.roll(l.active.end.Offset); err != nil {
				return err
			}
			continue
		}
		if err := l.active.write(data[:n], s); err != nil {
			return err
		}
		l.markWritten(record.Batch(data).Time(), q.latest)
		data = data[n:]
	}
	return nil
}

// markWritten moves written up to the active segment's end. firstTime is the
// append time of the first batch just written, and none was appended after latest.
func (l *Log) markWritten(firstTime int64, latest moment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	active := l.active
	if l.written.Pos == SegmentHeaderSize {
		active.first = latest.stamped(firstTime)
	}
	active.last = latest.stamped(active.end.Time)
	l.written = active.end
	l.checkOrder()
}

// undo survives a failed write. Part of it may be in the file, so producers are
// told that nothing was written only once its removal is on the disk. All that
// was queued behind it goes too, since its offsets followed on.
func (l *Log) undo(cause error) {
	if errors.Is(cause, vfs.ErrUnsure) {
		l.fail(cause)
		return
	}
	if l.cutAndSync() != nil {
		return
	}
	l.mu.Lock()
	l.queue = nil
	l.next, l.unsynced = l.written, 0
	l.checkOrder()
	l.producers.truncate(l.written.Offset)
	refused := l.takeWaiters(nil, func(w waiter) bool { return w.end > l.written.Offset })
	l.drained.Broadcast()
	l.mu.Unlock()

	l.env.Logger.Warn("write failed and was undone", "dir", l.dir, "error", cause)
	for _, w := range refused {
		w.done(0, WriteError(cause))
	}
}

// cutAndSync makes the active segment's file end, durably, where its log does.
// The caller holds writeMu. After an error the log has failed.
func (l *Log) cutAndSync() error {
	l.mu.Lock()
	failed := l.failed
	l.mu.Unlock()
	if failed {
		return vfs.ErrUnsure
	}
	if err := vfs.Unsure(l.active.truncate()); err != nil {
		l.fail(err)
		return err
	}
	return l.sync(true)
}
