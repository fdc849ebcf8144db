package ledger

import (
	"errors"
	"log/slog"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
)

// Config is what a Store needs from its broker. All its fields are required.
type Config struct {
	Logger *slog.Logger
	// SnapshotBytes says when to take a snapshot: once the log is this much larger than twice the last snapshot.
	SnapshotBytes int
	// WithRoom runs each append, and may free some space and run it again.
	WithRoom func(write func() error) error
	// Running returns an error once the broker has stopped.
	Running func() error
	// Changed is called for each partition in which commits have changed, before the submitters
	// are told. When a group begins a topic or is deleted, the partition is AllPartitions.
	Changed func(topic uint64, partition int32)
}

// AllPartitions stands for every partition of a topic.
const AllPartitions = -1

// Store keeps a Ledger in one ordinary log, always in sync mode.
//
// It has one writer, which takes all the waiting entries, appends them as one batch, waits for
// the fsync, and only then changes the ledger. So the ledger never holds what the disk does not,
// commits apply in the order submitted, and a snapshot needs no lock: nothing else can be
// appended during a snapshot.
type Store struct {
	cfg Config
	log *commitlog.Log

	snapshotBytes int64 // size of the last snapshot; only the writer uses this
	wake          chan struct{}
	stopped       chan struct{}

	mu     sync.Mutex // guards the rest; never held across I/O
	ledger Ledger
	queue  []submission
	closed bool
}

// A submission is stored whole or not at all. A submission with no entries only waits its turn.
type submission struct {
	entries []Entry
	done    func(error)
}

// batchEntries is the number of entries at which the writer stops adding submissions to a batch.
const batchEntries = 4096

var errClosed = errcode.New(errcode.Unavailable, "the broker is stopping")

// Open replays a log and takes it over. After an error it has left the log.
func Open(log *commitlog.Log, cfg Config) (*Store, error) {
	s := &Store{cfg: cfg, log: log, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	if err := s.replay(); err != nil {
		return nil, errors.Join(err, log.Leave())
	}
	go s.writer()
	return s, nil
}

// replay reads the whole log, which snapshots keep small. The log reports any damage, and groups
// resume from their last readable commit.
func (s *Store) replay() error {
	_, err := s.log.Walk(s.ledger.ApplyBatch)
	return err
}

// Submit queues entries, to be stored all or none. done, which must not block, is called once
// these and all earlier entries are durable and in the ledger.
func (s *Store) Submit(entries []Entry, done func(error)) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		done(errClosed)
		return
	}
	s.queue = append(s.queue, submission{entries, done})
	select {
	case s.wake <- struct{}{}:
	default:
	}
	s.mu.Unlock()
}

// writer is the store's one goroutine. Close stops it.
func (s *Store) writer() {
	defer close(s.stopped)
	for range s.wake {
		for s.storeNext() {
		}
	}
}

// storeNext stores one batch of submissions, and reports whether there were any.
func (s *Store) storeNext() bool {
	taken, entries := s.take()
	err := s.append(entries)
	if err == nil {
		s.apply(entries)
	}
	for _, sub := range taken {
		if len(sub.entries) == 0 {
			sub.done(s.cfg.Running())
		} else {
			sub.done(err)
		}
	}
	if err == nil && len(entries) > 0 && s.log.Bytes() > int64(s.cfg.SnapshotBytes)+2*s.snapshotBytes {
		if err := s.snapshot(); err != nil {
			s.cfg.Logger.Warn("could not snapshot the offsets; will try again", "error", err)
		}
	}
	return len(taken) > 0
}

func (s *Store) take() (taken []submission, entries []Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 && len(entries) < batchEntries {
		taken = append(taken, s.queue[0])
		entries = append(entries, s.queue[0].entries...)
		s.queue[0] = submission{}
		s.queue = s.queue[1:]
	}
	s.ledger.raiseOffsets(entries)
	s.ledger.raiseMissed(entries)
	return taken, entries
}

// append returns once the entries are on the disk.
func (s *Store) append(entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	batch := EncodeEntries(entries)
	return s.cfg.WithRoom(func() error {
		result := make(chan error, 1)
		s.log.Append(batch, commitlog.NoOldest, func(_ int64, err error) { result <- err })
		return <-result
	})
}

func (s *Store) apply(entries []Entry) {
	type place struct {
		topic     uint64
		partition int32
	}
	changed := map[place]bool{}
	s.mu.Lock()
	for _, e := range entries {
		switch topics := s.ledger.Groups[e.Group]; {
		case e.Kind == EntryDeleteGroup:
			for topic := range topics {
				changed[place{topic, AllPartitions}] = true
			}
		case topics[e.Topic] == nil:
			changed[place{e.Topic, AllPartitions}] = true
		default:
			changed[place{e.Topic, e.Partition}] = true
		}
		s.ledger.Apply(e)
	}
	s.mu.Unlock()
	for at := range changed {
		s.cfg.Changed(at.topic, at.partition)
	}
}

// snapshot restates the ledger in a new segment, and then drops the older segments. A crash half
// way leaves entries that only repeat what came before them.
func (s *Store) snapshot() error {
	if err := s.log.Roll(); err != nil {
		return err
	}
	_, start := s.log.Range()
	for chunk := range slices.Chunk(s.Snapshot(), batchEntries) {
		if err := s.append(chunk); err != nil {
			return err
		}
	}
	err := s.log.DropBefore(start)
	s.snapshotBytes = s.log.Bytes()
	return err
}

// DropTopics forgets the commits in topics that were deleted before the store was
// opened. gone must not call the store.
func (s *Store) DropTopics(gone func(topic uint64) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.DropTopics(gone)
}

// DropTopic forgets the commits in a topic that has just been deleted, and returns
// the groups that had any. It waits its turn, behind any commit that is still queued.
func (s *Store) DropTopic(topic uint64) (groups []string) {
	turn := make(chan struct{})
	s.Submit(nil, func(error) { close(turn) }) // fails only when stopping
	<-turn
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ledger.dropTopic(topic)
}

// Close stores what is queued, refuses more, and leaves the log.
func (s *Store) Close() error {
	s.mu.Lock()
	s.closed = true
	close(s.wake)
	s.mu.Unlock()
	<-s.stopped
	return s.log.Leave()
}
