// Package commitlog is one partition: a directory of segment files, and the
// rules that make an acknowledgement true.
//
// Every batch takes the same path, and these offsets say how far each has come:
//
//	start <= synced <= written <= next
//	         |         |          `- queued in memory, with an offset    append.go
//	         |         `- handed to the kernel: survives a kill          write.go
//	         `- on the disk: survives a power cut, and can be read       sync.go
//
// A topic's durability mode chooses only when the sync starts, and at which of
// the last two steps the producer is told. marks.go checks the order.
//
// The log writes through its active segment (active.go), and seals that when it is
// full (roll.go). After a crash, survey.go finds what the files hold, and
// recover.go acts on it.
package commitlog

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Env is what the logs of one broker share. All its fields are required.
type Env struct {
	FS            vfs.FS
	Logger        *slog.Logger
	Clock         Clock
	UnsyncedBytes int
	OnSync        func(took time.Duration)
	OnFail        func(error) // a log has met vfs.ErrUnsure, and the broker must stop

	cache cache
	once  sync.Once
	syncs chan struct{} // one slot for each fsync under way
}

// Log is one partition. Its methods may be called concurrently.
type Log struct {
	env    *Env
	dir    string
	opened time.Duration // monotonic

	// The locks nest in this order: writeMu, then the active segment's syncMu or
	// the checkpoint's mu, then mu. mu is never held across I/O, so a stalled disk
	// stalls only those who need the disk.
	writeMu sync.Mutex // held to write to the active segment, or to replace it
	mu      sync.Mutex // guards all from marks down

	checkpoint *checkpointFile
	active     *activeSegment // changes under both locks, so either is enough to read it

	marks
	settings  settings.Topic
	segments  []*segment // by offset, never empty; the last is the active one
	floor     Floor
	queue     *queue    // nil while nothing waits to be written
	drained   sync.Cond // signalled when unsynced falls or refusal is set
	waiters   []waiter
	producers producers
	watchers  map[chan<- struct{}]struct{}
	damage    []Damage
	timer     *time.Timer // set while a checkpoint is due
	refusal   error       // why appends are refused: closed, or failed
	failed    bool        // a sync has failed, and nothing more may touch the files

	work, urgent chan struct{} // wake the syncer, and cut its interval short
	closing      chan struct{}
	stopped      chan struct{}
}

func newLog(env *Env, dir string, s settings.Topic) *Log {
	env.once.Do(func() { env.syncs = make(chan struct{}, limits.Syncs) })
	l := &Log{
		env: env, dir: dir, opened: env.Clock.Mono(), settings: s,
		producers: producers{}, watchers: map[chan<- struct{}]struct{}{},
		work: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		closing: make(chan struct{}), stopped: make(chan struct{}),
	}
	l.drained.L = &l.mu
	return l
}

// Range returns the oldest retained offset and the synced end.
func (l *Log) Range() (start, end int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.start, l.synced.Offset
}

// Bytes is the size of the log's segments, without the zeros ahead.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	total := l.synced.Pos + l.unsynced
	for _, s := range l.segments[:len(l.segments)-1] {
		total += s.size
	}
	return total
}

// Configure applies a topic's changed settings.
func (l *Log) Configure(s settings.Topic) {
	l.mu.Lock()
	l.settings = s
	l.advanceRing()
	l.checkOrder()
	l.notify()
	l.mu.Unlock()
	l.Hurry() // the syncer may be waiting out the old interval
}

// Watch has c signalled, without blocking, whenever there may be more to read
// or more room to write, and when the log closes.
func (l *Log) Watch(c chan<- struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers[c] = struct{}{}
}

// Unwatch undoes Watch.
func (l *Log) Unwatch(c chan<- struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.watchers, c)
}

func (l *Log) notify() {
	for c := range l.watchers {
		signal(c)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

var errClosed = errcode.New(errcode.Unavailable, "the partition is closed: its topic is being deleted, or the broker is stopping")

// Close syncs all that was appended and records that it did. It is called once.
func (l *Log) Close() error {
	l.mu.Lock()
	l.refusal = errClosed
	l.drained.Broadcast()
	l.mu.Unlock()
	close(l.closing)
	<-l.stopped
	l.write()

	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	var err error
	if l.active.hasZerosAhead() || l.synced != l.written {
		err = l.cutAndSync()
	}
	err = errors.Join(err, l.Checkpoint())

	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	l.checkpoint.closed = true
	l.mu.Lock()
	if l.timer != nil {
		l.timer.Stop()
	}
	l.notify()
	l.mu.Unlock()
	return errors.Join(err, l.closeSegments())
}

func (l *Log) closeSegments() (err error) {
	for _, s := range l.segments {
		err = errors.Join(err, l.env.cache.forget(s))
	}
	return errors.Join(err, l.env.cache.release(l.active.segment))
}
