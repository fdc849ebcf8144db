package commitlog

import (
	"errors"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// fail ends the log's writing for good. A failed fsync is never tried again:
// the kernel may have dropped the pages, and would then report success.
func (l *Log) fail(cause error) {
	l.mu.Lock()
	l.failed = true
	l.refusal = errcode.New(errcode.Unavailable, "the broker is stopping because its disk failed: %v", cause)
	// A node's waiters are told when its leadership ends, after their connections have been closed.
	unsure := l.takeWaiters(nil, func(waiter) bool { return !l.env.Replicated })
	l.drained.Broadcast()
	l.mu.Unlock()
	for _, w := range unsure {
		w.done(0, WriteError(cause))
	}
	l.scheduler.fail(cause)
}

// failure returns vfs.ErrUnsure if the log has failed.
func (l *Log) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed {
		return vfs.ErrUnsure
	}
	return nil
}

// failIfUnsure fails the log if err leaves the disk in doubt. It returns err.
func (l *Log) failIfUnsure(err error) error {
	if errors.Is(err, vfs.ErrUnsure) {
		l.fail(err)
	}
	return err
}

// warn logs a failure that loses no data and has no caller to be returned to. It logs nothing if
// the log has already reported the failure.
func (l *Log) warn(what string, err error) {
	if err != nil && !errors.Is(err, errClosed) && !errors.Is(err, errMisplaced) && !errors.Is(err, errUnwritable) {
		l.env.Logger.Warn("could not "+what, "dir", l.dir, "error", err)
	}
}

// lackedRoom reports whether err is a full disk's refusal, which leaves nothing in doubt.
func lackedRoom(err error) bool { return vfs.IsFull(err) && !errors.Is(err, vfs.ErrUnsure) }

// WriteError is what a client is told of a file operation that failed.
func WriteError(cause error) error {
	switch {
	case errors.Is(cause, vfs.ErrUnsure):
		return errcode.New(errcode.SyncFailed, "the disk failed, and the broker is stopping: %v", cause)
	case vfs.IsFull(cause):
		return errcode.New(errcode.DiskFull, "disk full: %v; free some space, and writing resumes by itself", cause)
	case errcode.Is(cause, errcode.DiskFull):
		return errcode.New(errcode.DiskFull, "%v", cause)
	}
	return errcode.New(errcode.WriteFailed, "nothing was written: %v", cause)
}
