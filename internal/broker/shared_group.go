package broker

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/queuelog"
)

// sharedGroup gives a dispatcher the time, wakes it at its next deadline, stores its
// entries, and tells workers what it decides. Entries are queued under the group's
// lock, so the log has them in the order decided. No I/O happens under that lock.
type sharedGroup struct {
	*liveGroup
	feedMu sync.Mutex    // held to read records for the group; taken before the group's lock
	wake   chan struct{} // wakes the feeder

	// Guarded by the group's mu.
	state   *dispatch.Group
	queues  map[uint64]*queue // by topic
	workers map[dispatch.WorkerID]*Worker
	joining int // calls that will add a worker or a topic, and have let go of the lock meanwhile
	counted int // the group's jobs, as counted in the broker's total

	alarm   *time.Timer // nil until the dispatcher first has a deadline
	alarmAt dispatch.Time
	feeding bool // the feeder is running
	sending bool // the sender of dead letters is running
}

// A queue is what the broker knows of a shared group in one topic, beside the dispatcher's state.
type queue struct {
	topic *Topic

	caughtUp    bool  // the feeder's last look found no record to take up
	turn        int   // the partition at which the feeder's next look begins
	readProblem error // why the last look had to leave a partition out

	deadLetterProblem error // why the last dead letter could not be appended
	deadLettersPaused bool  // until the next sweep
}

// makeShared turns a group that has no members into a shared one.
func (g *liveGroup) makeShared(saved dispatch.Saved) *sharedGroup {
	b := g.b
	s := &sharedGroup{
		liveGroup: g, wake: make(chan struct{}, 1),
		queues: map[uint64]*queue{}, workers: map[dispatch.WorkerID]*Worker{},
		state: dispatch.Restore(b.queueTime(), dispatch.Config{
			MaxPending: b.cfg.Limits.Pending, DeliveryBytes: limits.DeliveryBytes,
			FirstLease: rand.Uint64N(1<<48) + 1, // so that a group that is made again does not honour the old group's leases
		}, saved),
	}
	g.shared, g.readings.byPartition = s, nil
	g.occupy()
	b.queues.mu.Lock()
	defer b.queues.mu.Unlock()
	b.queues.groups[g.name] = s
	return s
}

// whileShared runs f under the group's lock, unless this shared group has been dissolved. It
// reports whether it ran f.
func (s *sharedGroup) whileShared(f func()) bool {
	s.mu.Lock()
	defer s.unlock()
	if s.shared != s {
		return false
	}
	f()
	return true
}

// isEmpty reports whether nothing is left to make the group exist.
func (s *sharedGroup) isEmpty() bool {
	return !s.state.HasTopics() && !s.state.HasWorkers() && s.joining == 0
}

// dissolve ends the group's workers and forgets its state. It stores nothing.
func (s *sharedGroup) dissolve(why error) {
	s.endWorkers(why)
	for _, id := range s.state.Topics() {
		s.dropTopic(id)
	}
	s.countPending()
	s.setAlarm()
	s.shared = nil
	s.b.queues.mu.Lock()
	defer s.b.queues.mu.Unlock()
	delete(s.b.queues.groups, s.name)
}

// erase dissolves the group, and stores the deletion. The group's name is not free until the
// deletion is on the disk. Otherwise a crash would bring the group back, and drop the commits of
// a new ordered group with that name.
func (s *sharedGroup) erase(why error) {
	g := s.liveGroup
	s.dissolve(why)
	g.changingKind = true
	g.b.queues.store.Submit(g.name, []dispatch.Entry{{Kind: dispatch.EntryDelete}}, queuelog.Waiter{Urgent: true, Synced: func(error) {
		g.mu.Lock()
		defer g.unlock()
		g.changingKind = false
	}})
}

// endWorkers gives back every lease, and ends every worker.
func (s *sharedGroup) endWorkers(why error) {
	for _, id := range s.state.Workers() {
		s.state.Leave(s.b.queueTime(), id)
	}
	for _, w := range s.workers {
		w.end(why)
	}
}

// begin adds a topic to the group, unless the group has the topic already. The topic's partitions
// begin at these offsets, and any others at 0.
func (s *sharedGroup) begin(t *Topic, offsets []int64) {
	s.state.Begin(t.ID, offsets)
	if q := s.queues[t.ID]; q == nil || q.topic != t {
		s.attach(t)
	}
}

// attach connects one of the dispatcher's topics to the feeder and to the topic's floors.
func (s *sharedGroup) attach(t *Topic) {
	if s.queues[t.ID] == nil {
		s.follow(t.Name)
	}
	s.queues[t.ID] = &queue{topic: t}
	s.publishAll(t)
	s.wakeFeeder()
}

// setTopic is called after a topic is made or grows. Workers that were waiting for a new topic
// begin at its start, since all its records are newer than they are.
func (s *sharedGroup) setTopic(t *Topic) {
	if s.queues[t.ID] != nil {
		s.attach(t)
	}
	for _, id := range s.state.Workers() {
		if w := s.workers[id]; w != nil && w.awaits(t) {
			w.subscribe(t, nil)
		}
	}
	s.carryOut()
}

// dropTopic forgets the group's state in a topic. Leases there are revoked.
func (s *sharedGroup) dropTopic(id uint64) {
	s.state.Drop(id)
	if q := s.queues[id]; q != nil {
		s.unfollow(q.topic.Name)
	}
	delete(s.queues, id)
	for _, w := range s.workers {
		delete(w.topics, id)
	}
	s.b.queues.dropPositions(s.name, id)
	s.b.commitsChanged(id, ledger.AllPartitions)
	s.wakeFeeder()
}

// dropTopicFromQueues is called after a topic is deleted.
func (b *Broker) dropTopicFromQueues(t *Topic) {
	b.eachFollower(t.Name, func(g *liveGroup) {
		if s := g.shared; s != nil && s.queues[t.ID] != nil {
			s.dropTopic(t.ID)
			s.carryOut()
		}
	})
	b.queues.cache.forget(t.Partitions())
}

// publish copies the group's position in a partition to queues.positions, from which the
// partition's floor is set.
func (s *sharedGroup) publish(t *Topic, index int32) {
	s.b.queues.setPosition(s.name, t.ID, index, s.state.Position(t.ID, index))
	if p, err := t.Partition(index); err == nil {
		s.b.refreshFloor(p)
	}
}

func (s *sharedGroup) publishAll(t *Topic) {
	for index := range int32(max(1, len(t.Partitions()))) { // a damaged topic has no partitions, and still belongs to the group
		s.publish(t, index)
	}
}

// expire counts as missed the records that left their topics before they were finished.
func (s *sharedGroup) expire() {
	for _, q := range s.queues {
		for _, p := range q.topic.Partitions() {
			s.expireIn(p)
		}
	}
}

func (s *sharedGroup) expireIn(p *Partition) {
	if start, _ := p.Range(); start > s.state.Position(p.Topic.ID, p.Index).Committed {
		s.state.Expire(p.place(start))
		s.publish(p.Topic, p.Index)
	}
}

// carryOut acts on all that the dispatcher has decided since the last call.
func (s *sharedGroup) carryOut() { s.carryOutFor(nil, nil) }

// carryOutFor is carryOut for a worker that waits until its outcomes are on the disk. Once they
// are, it calls confirm, and only then sends that worker's new leases.
func (s *sharedGroup) carryOutFor(waiting *Worker, confirm func(error)) {
	d := s.state.Decide(s.b.queueTime())
	var waiter queuelog.Waiter
	notices := s.notices(d)
	var held []notice
	if confirm != nil {
		held = slices.DeleteFunc(slices.Clone(notices), func(n notice) bool { return n.worker != waiting })
		notices = slices.DeleteFunc(notices, func(n notice) bool { return n.worker == waiting })
	}
	if len(notices) > 0 {
		waiter.Written = func(err error) { send(notices, err) }
	}
	if finished := d.Finished; finished > 0 || confirm != nil {
		waiter.Urgent = d.KeyWaits || confirm != nil
		waiter.Synced = func(err error) {
			if err == nil && finished > 0 {
				s.synced(finished)
			}
			if confirm != nil {
				confirm(err)
			}
			send(held, err)
		}
	}
	if len(d.Entries) > 0 || waiter.Written != nil || waiter.Synced != nil {
		s.b.queues.store.Submit(s.name, d.Entries, waiter)
	}
	s.countPending()
	s.setAlarm()
	s.startTasks()
}

// synced is called once the outcomes of that many finished jobs are on the disk.
func (s *sharedGroup) synced(finished uint64) {
	s.whileShared(func() {
		var room [4]dispatch.Place
		moved := room[:0]
		s.state.Synced(finished, func(topic uint64, index int32) {
			if at := (dispatch.Place{Topic: topic, Partition: index}); len(moved) == 0 || moved[len(moved)-1] != at {
				moved = append(moved, at)
			}
		})
		for _, at := range moved {
			s.publish(s.queues[at.Topic].topic, at.Partition)
		}
		s.carryOut()
	})
}

func (s *sharedGroup) countPending() {
	if change := s.state.Pending() - s.counted; change != 0 {
		s.b.queues.pending.Add(int64(change))
		s.counted += change
	}
}

// setAlarm arranges a call of tick at the dispatcher's next deadline, if there is a deadline.
func (s *sharedGroup) setAlarm() {
	deadline, ok := s.state.Deadline()
	if !ok || s.b.queues.stopping.Load() {
		deadline = 0
	}
	switch {
	case deadline == s.alarmAt:
	case deadline == 0:
		s.alarm.Stop()
	case s.alarm == nil:
		s.alarm = time.AfterFunc(deadline-s.b.queueTime(), s.ring)
	default:
		s.alarm.Reset(deadline - s.b.queueTime())
	}
	s.alarmAt = deadline
}

func (s *sharedGroup) ring() {
	s.whileShared(func() {
		s.alarmAt = 0
		s.state.Tick(s.b.queueTime())
		s.carryOut()
	})
}

// startTasks starts or wakes the goroutines that do the group's I/O. An idle group has none.
func (s *sharedGroup) startTasks() {
	if !s.b.queues.loaded.Load() || s.b.queues.stopping.Load() {
		return
	}
	if len(s.workers) > 0 && !s.feeding {
		s.feeding = true
		s.b.queues.tasks.Go(s.feeder)
	}
	for id, q := range s.queues {
		if !q.caughtUp && s.wanted(id) > 0 {
			s.wakeFeeder()
		}
		if !s.sending && s.hasDeadLetters(q) {
			s.sending = true
			s.b.queues.tasks.Go(s.sendDeadLetters)
		}
	}
}

func (p *Partition) place(offset int64) dispatch.Place {
	return dispatch.Place{Topic: p.Topic.ID, Partition: p.Index, Offset: offset}
}

// lockShared returns a shared group that exists, with its lock held.
func (b *Broker) lockShared(name string) (*sharedGroup, error) {
	g := b.lockGroup(name)
	var err error
	switch {
	case g.changingKind:
		err = g.changingKindError()
	case g.shared != nil:
		return g.shared, nil
	case g.exists():
		err = g.wrongKind()
	default:
		err = unknownGroup(name)
	}
	g.unlock()
	return nil, err
}

// checkOrdered returns an error if the group cannot take an ordered group's member or commit.
func (g *liveGroup) checkOrdered() error {
	switch {
	case g.changingKind:
		return g.changingKindError()
	case g.shared != nil:
		return g.wrongKind()
	}
	return nil
}

func (g *liveGroup) wrongKind() error {
	is, other := "an ordered", "shared"
	if g.shared != nil {
		is, other = "a shared", "ordered"
	}
	return errcode.New(errcode.WrongKind, "group %q is %s group, and this needs one that is %s: use another name, or stop its members and run `weir group alter GROUP --kind %s`",
		g.name, is, other, other)
}

func (g *liveGroup) changingKindError() error {
	return errcode.New(errcode.Unavailable, "group %q is being deleted, or is changing its kind: try again", g.name)
}
