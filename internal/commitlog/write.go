package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// A sync that grows a file must store the new size as well as the data, which
// costs a second trip to the disk. So the active segment is kept ahead of its
// log with zeros, and most syncs only overwrite. (fallocate is no substitute:
// the first write to each of its blocks still changes metadata.)
var zeros [256 << 10]byte

// write hands the queue to the kernel, in as few writes as the segments allow.
func (l *Log) write() {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	queue, s := l.queue, l.settings
	l.queue = nil
	l.mu.Unlock()
	if queue == nil {
		return
	}
	var err error
	for data := *queue; len(data) > 0 && err == nil; {
		if n := l.fit(data, s); n == 0 {
			err = l.roll(l.written.Offset)
		} else {
			err, data = l.put(data[:n], s), data[n:]
		}
	}
	if err != nil {
		l.undo(err)
	}
	if cap(*queue) <= 4*queueBytes {
		*queue = (*queue)[:0]
		queues.Put(queue)
	}
	l.acknowledge()
}

// fit is the length of the batches at the front of data that belong in the
// active segment. An empty segment takes any one batch.
func (l *Log) fit(data []byte, s settings.Topic) (n int64) {
	l.mu.Lock()
	base := l.active().base
	l.mu.Unlock()
	for n < int64(len(data)) {
		b, pos := record.Batch(data[n:]), l.written.Pos+n
		if pos > SegmentHeaderSize && segmentIsFull(s, pos+b.Size(), b.Offset()-base) {
			break
		}
		n += b.Size()
	}
	return n
}

// put writes whole batches at the end of the active segment.
func (l *Log) put(data []byte, s settings.Topic) error {
	l.mu.Lock()
	seg, at := l.active(), l.written
	l.mu.Unlock()
	if _, err := seg.file.WriteAt(data, at.Pos); err != nil {
		return err
	}
	if end := at.Pos + int64(len(data)); end > l.allocated {
		l.allocated = end
		// A small log stays small, and a large write gains less than its zeros would cost.
		ahead := min(int64(len(zeros)), end/2, segmentBytes(s)-end)
		if s.Durability == settings.Sync && ahead > 4*int64(len(data)) {
			if _, err := seg.file.WriteAt(zeros[:ahead], end); err != nil {
				return err
			}
			l.allocated += ahead
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for len(data) > 0 {
		b := record.Batch(data)
		l.index(seg, at)
		seg.last = moment{wall: b.Time(), mono: l.env.Clock.Mono(), ours: true}
		if at.Pos == SegmentHeaderSize {
			seg.first = seg.last
		}
		at, data = at.after(b), data[b.Size():]
	}
	l.written = at
	return nil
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
	l.queue, l.next, l.unsynced = nil, l.written, 0
	l.producers.truncate(l.written.Offset)
	refused := l.takeWaiters(nil, func(w waiter) bool { return w.end > l.written.Offset })
	l.drained.Broadcast()
	l.mu.Unlock()

	l.env.Logger.Warn("write failed and was undone", "dir", l.dir, "error", cause)
	for _, w := range refused {
		w.done(0, WriteError(cause))
	}
}

// WriteError is what a client is told of a file operation that failed.
func WriteError(cause error) error {
	switch {
	case errors.Is(cause, vfs.ErrUnsure):
		return errcode.New(errcode.SyncFailed, "the disk failed, and the broker is stopping: %v", cause)
	case vfs.IsFull(cause):
		return errcode.New(errcode.DiskFull, "disk full: %v; free some space, and writing resumes by itself", cause)
	}
	return errcode.New(errcode.WriteFailed, "nothing was written: %v", cause)
}

// cutAndSync makes the active segment's file end, durably, where its log does.
// The caller holds writeMu. After an error the log has failed.
func (l *Log) cutAndSync() error {
	l.mu.Lock()
	file, failed := l.active().file, l.failed
	l.mu.Unlock()
	if failed {
		return vfs.ErrUnsure
	}
	if err := vfs.Unsure(file.Truncate(l.written.Pos)); err != nil {
		l.fail(err)
		return err
	}
	l.allocated = l.written.Pos
	return l.sync(true)
}
