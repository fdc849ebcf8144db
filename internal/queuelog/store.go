package queuelog

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// Config is what a Store needs from its broker. All its fields are required.
type Config struct {
	Logger *slog.Logger
	// SnapshotBytes says when to take a snapshot: once the log is this much larger than twice the last snapshot.
	SnapshotBytes func() int64
	// WithRoom runs each write, and may free some space and run it again.
	WithRoom func(write func() error) error
	// EachGroup calls restate with every shared group's snapshot, under the lock
	// that orders that group's calls of Submit.
	EachGroup func(restate func(group string, entries iter.Seq[dispatch.Entry]))
}

// Store appends entries to one ordinary log, which must be in fast mode.
//
// The groups' state in memory is ahead of the log, whereas the ledger's is behind its log. That
// is because a dispatcher cannot wait for the disk between two leases. So an entry is never
// dropped. If a write fails, the store keeps the entries and tries again, and whatever was
// waiting for them (a lease, or the next job of a key) goes on waiting.
type Store struct {
	cfg Config
	log *commitlog.Log

	wake    chan struct{} // something was submitted, or the log has synced
	closing context.Context
	close   context.CancelFunc
	tasks   sync.WaitGroup // the writer, and a snapshot

	// Only the writer uses these.
	taken    []record.Batch // sealed, and not yet written
	waiting  []Waiter       // the waiters of the batches in taken
	unsynced []syncWaiter   // by end
	end      int64          // of what has been written
	appended chan error

	mu            sync.Mutex // guards the rest; never held across I/O
	batches       Batches
	waiters       []Waiter
	stall         *stall
	stopped       error // why nothing more will be written
	snapshotting  bool
	snapshotBytes int64 // of the last snapshot
}

// Waiter is told when a submission, and all earlier submissions, are written and synced. Either
// function may be nil, and neither may block. An error means that the broker is stopping.
type Waiter struct {
	Written func(error) // they would survive a kill
	Synced  func(error) // they would survive a power cut
	// Urgent starts the sync at once. Otherwise the sync waits for the log's interval.
	Urgent bool
}

type syncWaiter struct {
	end  int64
	done func(error)
}

// A stall is a period in which writes fail. The store always holds a stall: the current one, or
// else one that has not begun.
type stall struct {
	begun chan struct{}
	cause error // set before begun is closed
}

// retryEvery is how often a write that failed is tried again.
const retryEvery = 200 * time.Millisecond

var errClosed = errcode.New(errcode.Unavailable, "the broker is stopping")

// Open takes over a log that has been replayed. What is submitted waits for Start.
func Open(log *commitlog.Log, cfg Config) *Store {
	s := &Store{cfg: cfg, log: log, wake: make(chan struct{}, 1), appended: make(chan error, 1)}
	s.stall = &stall{begun: make(chan struct{})}
	s.closing, s.close = context.WithCancel(context.Background())
	_, s.end = log.Range()
	log.Watch(s.wake)
	return s
}

// Start begins to write. Any write may bring a snapshot, so EachGroup must have every group by now.
func (s *Store) Start() { s.tasks.Go(s.writer) }

// Submit queues a group's entries, of which there may be none. It never blocks, and never calls w itself.
func (s *Store) Submit(group string, entries []dispatch.Entry, w Waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.stopped; err != nil {
		go w.fail(err)
		return
	}
	for i := range entries {
		s.batches.add(group, &entries[i])
	}
	s.batches.endRecord(group)
	if w.Written != nil || w.Synced != nil {
		s.waiters = append(s.waiters, w)
	}
	s.wakeWriter()
}

// SetStep says by how much the date is ahead of the dispatchers' time. From now on, jobs' times are stored as dates.
func (s *Store) SetStep(step dispatch.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batches.step = step
}

// Step is what SetStep was last given.
func (s *Store) Step() dispatch.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batches.step
}

func (w Waiter) fail(err error) {
	for _, tell := range []func(error){w.Written, w.Synced} {
		if tell != nil {
			tell(err)
		}
	}
}

// Sync returns once all that has been submitted is on the disk. While writes are failing Sync
// returns an error instead, though the entries may yet be stored.
func (s *Store) Sync(ctx context.Context) error {
	s.mu.Lock()
	stall := s.stall
	s.mu.Unlock()
	synced := make(chan error, 1)
	if stall.err() == nil { // otherwise each caller would leave a waiter behind
		s.Submit("", nil, Waiter{Synced: func(err error) { synced <- err }, Urgent: true})
	}
	select {
	case err := <-synced:
		return err
	case <-stall.begun:
		e := *errcode.From(stall.cause)
		e.Class, e.Message = errcode.Unknown, "the change is made, but will be stored only when the disk takes it: "+e.Message
		return &e
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Problem is why writes are failing, or nil.
func (s *Store) Problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stall.err()
}

func (s *stall) err() error {
	select {
	case <-s.begun:
		return s.cause
	default:
		return nil
	}
}

// Damage lists the damage found in the store's log.
func (s *Store) Damage() []commitlog.Damage { return s.log.Damage() }

// Close stores what is queued, refuses more, and leaves the log.
func (s *Store) Close() error {
	s.close()
	s.tasks.Wait()
	err := s.write()
	if errors.Is(err, errClosed) {
		err = nil // the log's own failure has been reported
	}
	s.log.Unwatch(s.wake)
	closeErr := s.log.Leave()
	s.tellSynced()
	s.stop(errClosed)
	return errors.Join(err, closeErr)
}
