package commitlog

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/vfs"
)

// Env is what the logs of one broker share. The fields before Reserve are required.
type Env struct {
	FS            vfs.FS
	Logger        *slog.Logger
	Clock         Clock
	UnsyncedBytes int
	JournalBytes  int // the size at which the journal begins a new file
	OnSync        func(took time.Duration)
	OnFail        func(error) // a log has met vfs.ErrUnsure, and the broker must stop
	Reserve       Reserve
	// Replicated says that the logs are a node's, and take only what its cluster has committed: see propose.go.
	Replicated bool
	// MendWait is how long a read waits, after damage has been found, for the node to mend it.
	MendWait time.Duration
	// InOrder has work on several logs done one log at a time, so that a simulation can be repeated.
	InOrder bool

	cache   cache
	slots   chan struct{} // a token for each fsync under way, except the journal's, which never waits
	damaged atomic.Bool   // some log has reported damage
}

// A Reserve is room that is kept on the disk, for when something else fills it.
type Reserve interface {
	// Spend runs a write that must not be stopped by a full disk, such as one that
	// frees space. If the disk is full, it gives up room and runs the write again.
	Spend(write func() error) error
	// IsSpent reports whether the reserve has given up room. Work that can wait must not use that room.
	IsSpent() bool
}

func (e *Env) withReserve(write func() error) error {
	if e.Reserve == nil {
		return write()
	}
	return e.Reserve.Spend(write)
}

func (e *Env) isShortOfRoom() bool { return e.Reserve != nil && e.Reserve.IsSpent() }

// inSlot waits until few enough fsyncs are under way, and then runs syncs.
func (e *Env) inSlot(syncs func() error) error {
	e.slots <- struct{}{}
	defer func() { <-e.slots }()
	return syncs()
}

// syncFile is timedSync in a slot.
func (e *Env) syncFile(f vfs.File) error {
	return e.inSlot(func() error { return e.timedSync(f) })
}

// timedSync syncs a file of batches. Its error is vfs.ErrUnsure.
func (e *Env) timedSync(f vfs.File) error {
	began := time.Now()
	if err := f.Sync(); err != nil {
		return vfs.Unsure(err)
	}
	e.OnSync(time.Since(began))
	return nil
}
