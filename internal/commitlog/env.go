package commitlog

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/vfs"
)

// Env is what the logs of one broker share. All its fields are required.
type Env struct {
	FS            vfs.FS
	Logger        *slog.Logger
	Clock         Clock
	UnsyncedBytes int
	JournalBytes  int // the size at which the journal begins a new file
	OnSync        func(took time.Duration)
	OnFail        func(error) // a log has met vfs.ErrUnsure, and the broker must stop

	cache   cache
	slots   chan struct{} // one for each fsync under way, but for the journal's, which never waits
	damaged atomic.Bool   // some log has reported damage
}

// inSlot runs something that syncs, once few enough other fsyncs are under way.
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
