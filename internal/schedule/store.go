// Package schedule keeps records that are not yet due in the log __scheduled, and hands each to
// its topic when it falls due. It knows topics only by identity.
//
//	Submit --> scheduled --+--> on the disk in its topic --> appended    due.go
//	             |   ^     `--> cancelled                                store.go
//	             v   |
//	             moved, so that old segments can go                      compact.go
//
// Each word there is a kind of Entry. A change is decided as a batch of entries,
// the batch is synced, and only then is it applied to the state in memory
// (state.go), by the code that replays the log on opening. The state holds 16
// bytes for each record (table.go), and a record's contents stay on the disk.
package schedule

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// Config is what a Store needs from its broker. All its fields are required.
type Config struct {
	Logger *slog.Logger
	Clock  commitlog.Clock
	Limits limits.Limits
	// EarliestToday is the earliest that the true date can be, in Unix ms, by what the topics hold.
	EarliestToday int64
	// WithRoom runs a small write that a full disk must not stop, and may give it the reserve's room.
	WithRoom func(write func() error) error
	// ShortOfRoom reports whether the only room left on the disk is the reserve's.
	ShortOfRoom func() bool
	// Running returns an error once the broker has stopped.
	Running func() error
	// Exists reports whether there is a topic with this identity.
	Exists func(topic uint64) bool
	// Append starts to append due records to a topic, in order. wait returns the ids of the
	// records that reached the disk, and an error if some did not.
	Append func(topic uint64, due []Record) (wait func() (ids []int64, err error))
}

// Record is a record that waits.
type Record struct {
	Position
	Partition int32 // or AnyPartition
	record.Record
}

// Store keeps the waiting records in one ordinary log, always in sync mode.
// Its methods may be called concurrently.
type Store struct {
	cfg Config
	log *commitlog.Log

	wake    chan struct{}
	running sync.WaitGroup

	// turn is held, across I/O, for one bounded piece of work on the log. A record is appended to
	// its topic and marked in one turn, so a cancel never comes between the two.
	turn      sync.Mutex
	clock     clock
	spare     []byte        // the buffer of the last scan
	unmarked  []Entry       // the appended entries that the log has refused, for records that are in their topics
	compactAt time.Duration // monotonic; when a compaction that failed is tried again
	warnAt    time.Duration // monotonic; when the next warning may be logged

	mu      sync.Mutex // guards the rest; never held across I/O
	state   state      // changed under both turn and mu, so either lock is enough to read it
	queue   []submission
	queued  int64     // the size of the queue's requests
	drained sync.Cond // signalled when queued falls or closed is set
	closed  bool
}

var errClosed = errcode.New(errcode.Unavailable, "the broker is stopping")

// Open replays a log and takes it over. After an error it has left the log.
func Open(log *commitlog.Log, cfg Config) (*Store, error) {
	s := &Store{cfg: cfg, log: log, state: state{topics: map[uint64]*topic{}}, wake: make(chan struct{}, 1)}
	s.drained.L = &s.mu
	start, end := log.Range()
	_, err := s.scan(start, end, never, func(b record.Batch) error {
		return s.state.applyBatch(b, cfg.Exists)
	})
	if err != nil {
		return nil, errors.Join(err, log.Leave())
	}
	s.state.end = end
	s.clock = s.newClock()
	return s, nil
}

// Start starts the store's one goroutine, which Close stops.
func (s *Store) Start() { s.running.Go(s.run) }

func (s *Store) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case _, open := <-s.wake:
			if !open {
				return
			}
		case <-timer.C:
		}
		s.storeNext()
		if pause := s.work(); pause != never {
			timer.Reset(pause)
		}
	}
}

// signal wakes the goroutine. The caller holds mu.
func (s *Store) signal() {
	if s.closed {
		return
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// An outcome is how the append of one batch ended.
type outcome struct {
	offset int64
	err    error
}

// write appends batches under one fsync, and applies those that reach the disk. The caller holds turn.
func (s *Store) write(batches ...record.Batch) []outcome {
	outcomes := make([]outcome, len(batches))
	var pending sync.WaitGroup
	pending.Add(len(batches))
	for i, b := range batches {
		s.log.Append(b, commitlog.NoOldest, func(offset int64, err error) {
			outcomes[i] = outcome{offset, err}
			pending.Done()
		})
	}
	pending.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	for i, b := range batches {
		if o := &outcomes[i]; o.err == nil {
			b.Stamp(o.offset, 0)
			o.err = s.state.applyBatch(b, func(uint64) bool { return true })
		}
	}
	return outcomes
}

// writeEntries stores entries that hold no record, on a full disk too. The caller holds turn.
func (s *Store) writeEntries(entries ...Entry) error {
	var builder Builder
	for _, e := range entries {
		builder.Add(e)
	}
	batch := builder.Seal()
	return s.cfg.WithRoom(func() error { return s.write(batch)[0].err })
}

// Cancel durably withdraws a record. It reports false if the record is not waiting.
func (s *Store) Cancel(topic uint64, id int64) (bool, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := s.cfg.Running(); err != nil {
		return false, err
	}
	if _, waiting := s.state.get(topic, id); !waiting {
		return false, nil
	}
	err := s.writeEntries(Entry{Kind: EntryCancelled, Topic: topic, ID: id})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signal() // there may be enough to compact
	return err == nil, err
}

// DropTopic forgets the records of a topic that no longer exists. That needs no
// entry, since a replay passes over them too.
func (s *Store) DropTopic(topic uint64) {
	s.turn.Lock()
	defer s.turn.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.dropTopic(topic)
	s.signal()
}

// Count is how many records wait for a topic. It does not touch the disk.
func (s *Store) Count(topic uint64) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.state.topics[topic]; t != nil {
		return t.count
	}
	return 0
}

// Damage lists the damage that has been found in the log since it was opened.
func (s *Store) Damage() []commitlog.Damage { return s.log.Damage() }

// Close refuses what is queued and all that comes later, and leaves the log.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	close(s.wake)
	s.drained.Broadcast()
	s.mu.Unlock()
	s.running.Wait()
	for _, sub := range s.queue {
		sub.done(0, errClosed)
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	s.warn("could not note that scheduled records were appended, so the next start appends them again", s.markAppended())
	s.warn("could not note what the clock read, so delays may not keep their length", s.noteLastReading())
	return s.log.Leave()
}
