// Package commitlog is the logs of one broker: each a directory of segment files,
// the journal that they share, and the rules that make an acknowledgement true.
//
// A batch is given an offset, and waits in memory (append.go, tail.go). It is then
// made durable in one of two ways, which the scheduler chooses (scheduler.go):
//
//	              ,-- synced in the journal --.                    journal.go
//	next -- tail -+                           v
//	              `----------------------- written -- stored       write.go, sync.go
//
// A written batch has been handed to the kernel for the segment, and survives a kill. A stored
// batch is synced in the segment. A synced batch survives a power cut, in the segment or in the
// journal, and consumers read only synced batches. A topic's durability mode chooses only when
// the sync starts, and whether a batch is acknowledged once it is written or once it is synced.
// marks.go keeps a mark for each of these states, and checks their order.
//
// A log writes through its active segment (active.go), and seals the segment when it is full
// (roll.go). A sealed segment may then be compressed (compress.go). recover.go tells what happens
// after a crash.
package commitlog

import (
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// Log is one partition. Its methods may be called concurrently.
type Log struct {
	env       *Env
	scheduler *Scheduler
	id        LogID
	dir       string

	// The locks nest in this order: writeMu or compressMu, then the active segment's syncMu or
	// the checkpoint's mu, then mu. mu is never held across I/O, so a stalled disk blocks only
	// the callers that need the disk.
	writeMu    sync.Mutex // held to write to the active segment, or to replace it
	compressMu sync.Mutex // held to compress a sealed segment
	mu         sync.Mutex // guards the fields from marks down

	checkpoint *checkpointFile
	active     *activeSegment // changed under both writeMu and mu, so either lock is enough to read it

	marks
	turns
	dating
	settings  settings.Topic
	segments  []*segment // by offset, never empty; the last is the active one
	floor     Floor
	keeping   keeping
	tail      tail
	latest    moment    // when the last batch was appended
	drained   sync.Cond // signalled when synced moves, a turn ends or refusal is set
	waiters   []waiter
	producers producers
	proposed  proposals // only on the leader of a cluster
	owesAcks  bool      // the log is on the scheduler's list for Acknowledge
	watchers  map[chan<- struct{}]struct{}
	damage    []Damage
	damagedAt time.Duration // monotonic; when damage was last added
	rolling   bool          // a roll is under way, so the tail's positions are about to change

	producersCounted int // this log's part of the scheduler's count of producers

	refusal    error // why appends and reads are refused for good: closed, or failed
	unwritable error // why appends are refused until the journalled batches can be written
	misplaced  error // why appends are refused until the active segment has its name again
	failed     bool  // a sync has failed, and nothing more may touch the files
	closed     bool  // Close has finished, and nothing more may touch the files
}

func newLog(s *Scheduler, id LogID, dir string, topic settings.Topic) *Log {
	l := &Log{
		env: s.env, scheduler: s, id: id, dir: dir, dating: newDating(s.env.Clock), settings: topic,
		producers: producers{}, watchers: map[chan<- struct{}]struct{}{},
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

// Bytes is the size of the log's segments as they are stored, without the padding of zeros.
func (l *Log) Bytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	total := l.next.Pos
	for _, s := range l.segments[:len(l.segments)-1] {
		total += s.size
	}
	return total
}

// Configure applies a topic's changed settings.
func (l *Log) Configure(s settings.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settings = s
	l.advanceRing()
	l.checkOrder()
	l.notify()
	l.requestSync() // the log may be waiting out the old interval
}

// Watch makes the log signal c, without blocking, whenever there may be more to read or more room
// to write, and when the log closes.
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
	if len(l.watchers) == 0 { // starting to range over a map costs more than a small append
		return
	}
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

// Close syncs all that was appended, and saves a checkpoint. Call it once. Journalled batches
// that cannot be written to the segment stay in the journal, and that is not an error.
func (l *Log) Close() error {
	l.mu.Lock()
	l.refusal = errClosed
	l.tick = 0
	l.drained.Broadcast()
	for l.scheduled {
		l.drained.Wait()
	}
	l.scheduled = true // never cleared, so that the log gets no further turn
	l.mu.Unlock()
	l.awaitCompression()
	if l.env.Replicated {
		l.acknowledge()
		l.dropProposals(errClosed) // the topic's deletion has been committed before the rest, so no node stores them
	}
	l.write()

	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	unfinished := l.active.hasZerosAhead() || l.stored != l.written || l.failed && l.stored != l.next
	l.mu.Unlock()
	var err error
	if unfinished {
		err = l.cutAndSync()
	}
	switch saveErr := l.env.withReserve(l.Checkpoint); {
	case errors.Is(saveErr, errMisplaced): // already reported as damage
	case lackedRoom(saveErr): // everything is synced, and the next start recovers as it would after a kill
		l.warn("save a checkpoint", saveErr)
	default:
		err = errors.Join(err, saveErr)
	}

	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	l.checkpoint.closed = true
	l.mu.Lock()
	l.closed = true
	l.producers = producers{}
	l.countProducers()
	if l.tail.size > 0 { // the tail stays, for the readers that are still using it
		l.scheduler.tails.Add(-1)
	}
	l.notify()
	l.mu.Unlock()
	l.scheduler.remove(l)
	return errors.Join(err, l.closeSegments())
}

func (l *Log) closeSegments() (err error) {
	for _, s := range l.segments {
		err = errors.Join(err, l.env.cache.forget(s))
	}
	return errors.Join(err, l.env.cache.release(l.active.segment))
}
