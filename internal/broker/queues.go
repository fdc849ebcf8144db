package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/queuelog"
)

// A shared group hands out single records. Package dispatch makes its decisions,
// and these files give it a clock, a disk and its workers:
//
//	queues.go              what all shared groups have in common, and loading them
//	shared_group.go        one group: carrying out its decisions
//	shared_feed.go         reading records for it, through record_cache.go
//	shared_worker.go       a worker whose leases last as long as its connection
//	shared_delivery.go     the way of a lease to its worker
//	shared_lease.go        leases that run out by time, and their names
//	shared_dead_letter.go  appending dead letters
//	shared_alter.go        settings, and changing a group's kind
//	shared_operate.go      what an operator asks and does
//
// A group is shared if __queues has it, whatever __offsets says.

// queues is what all shared groups have in common.
type queues struct {
	store    *queuelog.Store
	cache    recordCache
	zero     dispatch.Time // the date at which the clock's monotonic time was 0
	leaseKey [32]byte      // signs the names of leases; no lease outlives the key
	pending  atomic.Int64  // jobs, of all groups together
	backups  atomic.Int64  // the backups under way; they keep finished records from being dropped
	loaded   atomic.Bool   // every group's position is known, so floors may be set and tasks started
	stopping atomic.Bool   // no task may start; set before each group's lock is taken for the last time
	tasks    sync.WaitGroup

	mu     sync.Mutex // guards the rest; nothing else is locked under it
	groups map[string]*sharedGroup
	// positions is how far each group has come, by topic, group and partition. It is
	// a copy, so that a topic's floors can be set without any group's lock.
	positions map[uint64]map[string][]dispatch.Position
}

// queueTime is the dispatchers' time. It begins at the date, and does not follow a step of the date.
func (b *Broker) queueTime() dispatch.Time { return b.queues.zero + b.cfg.Clock.Mono() }

// dateOf turns a dispatcher's time into Unix ms, by the date as it is now.
func (b *Broker) dateOf(t dispatch.Time) int64 {
	return b.cfg.Clock.Wall() + (t - b.queueTime()).Milliseconds()
}

// openQueues loads every shared group. It must be called after openOffsets.
func (b *Broker) openQueues() error {
	q := &b.queues
	q.zero = time.Duration(b.cfg.Clock.Wall())*time.Millisecond - b.cfg.Clock.Mono()
	q.groups, q.positions = map[string]*sharedGroup{}, map[uint64]map[string][]dispatch.Position{}
	rand.Read(q.leaseKey[:])

	log, err := b.internalLog(datadir.QueuesName)
	if err != nil {
		return err
	}
	saved, incomplete, err := queuelog.Replay(log)
	if err != nil {
		return errors.Join(err, log.Leave())
	}
	q.store = queuelog.Open(log, queuelog.Config{
		Logger: b.cfg.Logger, SnapshotBytes: b.queueSnapshotBytes, WithRoom: b.reserve.SpendOnEntries, EachGroup: b.restateQueues,
	})
	b.topicsMu.RLock()
	topics := maps.Clone(b.byID) // a node that is deposed meanwhile applies the next leader's changes
	b.topicsMu.RUnlock()
	saved.DropTopics(func(id uint64) bool { return topics[id] == nil })
	if err := b.resumeAfterQueues(saved, topics); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(saved)) {
		b.loadShared(name, saved[name], topics, incomplete)
	}
	b.startQueues()
	if incomplete {
		b.cfg.Logger.Error("shared groups have lost entries to damage, and each resumes from its lowest unfinished record")
		// Without a snapshot, each start would rewind the groups again.
		if err := q.store.Snapshot(); err != nil {
			b.cfg.Logger.Warn("could not snapshot the queues", "error", err)
		}
	}
	return nil
}

// startQueues is called once the last group is loaded. A snapshot taken or a floor set any
// earlier would leave groups out, and their jobs would be lost.
func (b *Broker) startQueues() {
	b.queues.store.Start()
	b.queues.loaded.Store(true)
	for _, t := range b.Topics() {
		b.refreshFloors(t)
	}
	b.eachShared((*sharedGroup).startTasks)
}

// resumeAfterQueues makes sure that no partition gives out an offset that a group has already seen.
func (b *Broker) resumeAfterQueues(saved queuelog.Groups, topics map[uint64]*Topic) error {
	for id, furthest := range saved.Furthest() {
		for _, p := range topics[id].Partitions() {
			if err := b.reserve.Spend(func() error { return p.ResumeAt(furthest[p.Index]) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// loadShared brings back one group. rewind says that some of the group's entries may have been lost.
func (b *Broker) loadShared(name string, saved dispatch.Saved, topics map[uint64]*Topic, rewind bool) {
	g := b.lockGroup(name)
	defer g.unlock()
	if rewind {
		saved.Rewind()
		b.queues.store.Submit(name, slices.Collect(saved.Entries()), queuelog.Waiter{})
	}
	undated := b.Dates().Behind
	if undated { // nobody knows how long the group's jobs have waited
		saved.RestartBackoffs(b.queueTime())
	}
	s := g.makeShared(saved)
	for id := range saved {
		s.attach(topics[id])
	}
	s.carryOut()
	if undated {
		s.restateBackoffs()
	}
	if b.offsets.HasCommits(name) { // a change of the group's kind was interrupted
		b.offsets.Submit([]ledger.Entry{{Kind: ledger.EntryDeleteGroup, Group: name}}, func(err error) {
			if err != nil {
				b.cfg.Logger.Warn("could not drop a shared group's old commits", "group", name, "error", err)
			}
		})
	}
}

// queueSnapshotBytes is how far __queues may grow before a snapshot. That is far more than for
// commits, since every job makes entries. Once the reserve has been given up, a whole cycle of
// the log must fit in the reserve's room.
func (b *Broker) queueSnapshotBytes() int64 {
	size := int64(b.cfg.Limits.SnapshotBytes)
	if b.reserve.IsSpent() || b.followerIsFull.Load() {
		return size
	}
	return 32 * size
}

// queueStateBytes is about the size that a snapshot of the queues would have now.
// Only the last snapshot knows how long the jobs' errors are.
func (b *Broker) queueStateBytes() int64 {
	const entryBytes = 48 // the size of a job with a key, which is more than that of a position
	q := &b.queues
	entries := q.pending.Load()
	q.mu.Lock()
	for _, groups := range q.positions {
		for _, positions := range groups {
			entries += int64(len(positions))
		}
	}
	q.mu.Unlock()
	return max(entries*entryBytes, q.store.LastSnapshotBytes())
}

func (b *Broker) restateQueues(restate func(string, iter.Seq[dispatch.Entry])) {
	b.eachShared(func(s *sharedGroup) { restate(s.name, s.state.Snapshot()) })
}

// eachShared calls f on every shared group in turn, with that group's lock held.
func (b *Broker) eachShared(f func(*sharedGroup)) {
	b.queues.mu.Lock()
	groups := maps.Clone(b.queues.groups)
	b.queues.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		s := groups[name]
		s.whileShared(func() { f(s) })
	}
}

// sweepQueues does the work that no event triggers: it counts the jobs that have expired, and
// tries again whatever the disk or a limit has held up.
func (b *Broker) sweepQueues() {
	b.eachShared(func(s *sharedGroup) {
		if s.state.Pending() > 0 {
			s.expire()
		}
		for _, q := range s.queues {
			q.deadLettersPaused = false
			q.caughtUp = q.caughtUp && q.readProblem == nil
		}
		s.state.Tick(b.queueTime())
		s.carryOut()
	})
}

// stopQueues gives back every lease, since the stop is no job's fault, and waits for the groups' tasks.
func (b *Broker) stopQueues() {
	b.queues.stopping.Store(true)
	b.eachShared(func(s *sharedGroup) {
		s.endWorkers(errStopping)
		s.carryOut()
	})
	b.queues.tasks.Wait()
}

func (b *Broker) queuesProblem() error {
	if err := b.queues.store.Problem(); err != nil {
		return fmt.Errorf("shared groups are paused, since their state cannot be stored: %w", err)
	}
	return nil
}

// SyncQueues returns once all that the shared groups have decided so far is on the disk.
func (b *Broker) SyncQueues(ctx context.Context) error { return b.queues.store.Sync(ctx) }

// position is a shared group's position in a partition, if the group has begun its topic.
func (q *queues) position(group string, p *Partition) (dispatch.Position, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	positions, ok := q.positions[p.Topic.ID][group]
	return positionIn(positions, p.Index), ok
}

// positionIn returns a partition's position, even if the partition is newer than the list.
func positionIn(positions []dispatch.Position, index int32) dispatch.Position {
	if int(index) < len(positions) {
		return positions[index]
	}
	return dispatch.Position{}
}

func (q *queues) setPosition(group string, topic uint64, index int32, at dispatch.Position) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.positions[topic] == nil {
		q.positions[topic] = map[string][]dispatch.Position{}
	}
	positions := q.positions[topic][group]
	for len(positions) <= int(index) {
		positions = append(positions, dispatch.Position{})
	}
	positions[index] = at
	q.positions[topic][group] = positions
}

func (q *queues) dropPositions(group string, topic uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.positions[topic], group)
	if len(q.positions[topic]) == 0 {
		delete(q.positions, topic)
	}
}
