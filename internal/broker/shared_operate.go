package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// QueueView is a shared group's settings and state in one topic.
type QueueView struct {
	Topic *Topic
	dispatch.Settings
	dispatch.Counts
	Problem string // what holds the group up there, or empty
}

// describe fills in a shared group's view.
func (s *sharedGroup) describe(view *GroupView) {
	s.expire()
	s.carryOut()
	view.Shared = true
	for _, id := range s.state.Workers() {
		if w := s.workers[id]; w != nil {
			view.Members = append(view.Members, MemberView{w.Name, w.spec.MemberSpec})
		}
	}
	for _, q := range s.queuesByName() {
		id := q.topic.ID
		rules, _ := s.state.Settings(id)
		view.Queues = append(view.Queues, QueueView{q.topic, rules, s.state.Counts(id), s.problem(q)})
		for _, p := range q.topic.Partitions() {
			at := s.state.Position(id, p.Index)
			start, end := p.Range()
			view.Partitions = append(view.Partitions, PartitionView{
				Partition: p, Committed: at.Committed, End: end, Lag: end - at.Finished, Oldest: max(start, at.Committed), Missed: at.Missed,
			})
		}
	}
}

func (s *sharedGroup) queuesByName() []*queue {
	var queues []*queue
	for _, q := range s.queues {
		queues = append(queues, q)
	}
	slices.SortFunc(queues, func(x, y *queue) int { return strings.Compare(x.topic.Name, y.topic.Name) })
	return queues
}

// problem says why the group takes up no more records of a topic, or cannot send its dead letters.
func (s *sharedGroup) problem(q *queue) string {
	var problems []string
	most := s.b.cfg.Limits.Pending
	switch {
	case s.state.Pending() >= most:
		problems = append(problems, fmt.Sprintf("the group has its max-pending of %d unfinished records, and takes up no more until some finish", most))
	case s.b.pendingRoom() <= 0:
		problems = append(problems, fmt.Sprintf("the broker's groups together have %d times max-pending (%d) unfinished records, and take up no more until some finish",
			limits.PendingGroups, most))
	}
	if s.state.Counts(q.topic.ID).Failed == 0 {
		q.deadLetterProblem = nil
	}
	for _, err := range []error{s.b.queues.store.Problem(), q.readProblem, q.deadLetterProblem} {
		if err != nil {
			problems = append(problems, err.Error())
		}
	}
	return strings.Join(problems, "; ")
}

// topicsRead names the topics that the group has begun, or that a worker waits for.
func (s *sharedGroup) topicsRead() (topics []string) {
	for _, w := range s.workers {
		topics = append(topics, w.spec.Topics...)
	}
	for _, q := range s.queues {
		topics = append(topics, q.topic.Name)
	}
	return topics
}

// seek moves the group. The records before each new place count as finished, and all the records
// from that place on are delivered again.
func (s *sharedGroup) seek(moves []Move) error {
	var topics []*Topic
	for _, m := range moves {
		topics = append(topics, m.Partition.Topic)
	}
	return s.whileOpen(slices.Compact(topics), func() { s.move(moves) })
}

func (s *sharedGroup) move(moves []Move) {
	for _, m := range moves {
		p := m.Partition
		if s.queues[p.Topic.ID] == nil {
			s.begin(p.Topic, p.Topic.starts())
		}
		start, _ := p.Range()
		s.state.Expire(p.place(min(start, m.To)))
		s.state.Seek(p.place(m.To), 0)
		s.publish(p.Topic, p.Index)
	}
	s.wakeFeeder()
	s.carryOut()
}

// starts is the oldest retained offset of each partition.
func (t *Topic) starts() (offsets []int64) {
	for _, p := range t.Partitions() {
		start, _ := p.Range()
		offsets = append(offsets, start)
	}
	return offsets
}

// PendingRecord is a record that is running, waiting or failed.
type PendingRecord struct {
	Topic     string
	Partition int32
	Offset    int64
	Key       []byte // nil if it has none, or can no longer be read
	State     dispatch.State
	Attempts  uint32
	Owner     string
	Since     int64 // when it entered its state, in Unix ms
	Due       int64 // of its next attempt if it is waiting, and otherwise 0
	Error     string
}

// pendingPage is how many jobs Pending copies under the group's lock.
const pendingPage = 256

// Pending calls show with a shared group's pending records, in the topics that visible
// accepts, by topic, partition and offset. The group goes on meanwhile. show may block.
func (b *Broker) Pending(name string, visible func(topic string) bool, show func(PendingRecord) error) error {
	s, err := b.lockShared(name)
	if err != nil {
		return err
	}
	s.expire()
	s.carryOut()
	queues := s.queuesByName()
	s.unlock()
	for _, q := range queues {
		if !visible(q.topic.Name) {
			continue
		}
		if err := s.showPending(q.topic, show); err != nil {
			return err
		}
	}
	return nil
}

func (s *sharedGroup) showPending(t *Topic, show func(PendingRecord) error) error {
	var places []dispatch.Place
	s.whileShared(func() { places = s.state.Tried(t.ID) })
	for page := range slices.Chunk(places, pendingPage) {
		var jobs []dispatch.JobView
		s.whileShared(func() {
			for _, at := range page {
				if j, ok := s.state.View(at); ok {
					jobs = append(jobs, j)
				}
			}
		})
		for _, j := range jobs {
			if err := show(s.b.pendingRecord(t, j)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) pendingRecord(t *Topic, j dispatch.JobView) PendingRecord {
	r := PendingRecord{
		Topic: t.Name, Partition: j.Partition, Offset: j.Offset, State: j.State,
		Attempts: j.Attempts, Owner: j.Owner, Since: b.dateOf(j.Since), Error: j.Error,
	}
	if j.State == dispatch.Waiting {
		r.Due = b.dateOf(j.Due)
	}
	if j.Key != 0 {
		if stored, _ := b.readRecord(j.Place); stored != nil { // a record that cannot be read is listed all the same
			r.Key = stored.Key
		}
	}
	return r
}

// Selection is some of a shared group's pending records in a topic.
type Selection struct {
	Topic     *Topic
	Partition int32 // -1, with All only: every partition
	Offset    int64
	All       bool // every waiting or failed record, and not the one at Offset
}

// Retry makes records ready now. It returns their number, once the change is on the disk.
func (b *Broker) Retry(ctx context.Context, name string, which Selection) (int, error) {
	return b.operate(ctx, name, which, "retry", func(state *dispatch.Group, at dispatch.Place) error { return state.Retry(b.queueTime(), at) })
}

// Skip finishes records without running them. It returns their number, once the change is on the disk.
func (b *Broker) Skip(ctx context.Context, name string, which Selection) (int, error) {
	return b.operate(ctx, name, which, "skip", (*dispatch.Group).Skip)
}

func (b *Broker) operate(ctx context.Context, name string, which Selection, verb string, do func(*dispatch.Group, dispatch.Place) error) (int, error) {
	if !which.All || which.Partition != -1 {
		if _, err := which.Topic.Partition(which.Partition); err != nil {
			return 0, err
		}
	}
	if err := b.running(); err != nil {
		return 0, err
	}
	s, err := b.lockShared(name)
	if err != nil {
		return 0, err
	}
	count, err := s.operate(which, do)
	s.carryOut()
	s.unlock()
	if err != nil {
		return 0, errcode.New(errcode.Invalid, "cannot %s %s for group %q: %v", verb, which, name, err)
	}
	b.cfg.Logger.Info("an operator asked to "+verb+" records", "group", name, "records", which.String(), "count", count)
	return count, b.SyncQueues(ctx)
}

func (s *sharedGroup) operate(which Selection, do func(*dispatch.Group, dispatch.Place) error) (count int, err error) {
	id := which.Topic.ID
	switch {
	case s.queues[id] == nil:
		return 0, errors.New("the group does not read that topic")
	case !which.All:
		return 1, do(s.state, dispatch.Place{Topic: id, Partition: which.Partition, Offset: which.Offset})
	}
	for _, at := range s.state.Tried(id) {
		j, _ := s.state.View(at)
		if j.State != dispatch.Running && (which.Partition == -1 || which.Partition == at.Partition) && do(s.state, at) == nil {
			count++
		}
	}
	return count, nil
}

func (s Selection) String() string {
	switch {
	case !s.All:
		return fmt.Sprintf("topic %q partition %d offset %d", s.Topic.Name, s.Partition, s.Offset)
	case s.Partition == -1:
		return fmt.Sprintf("all of topic %q", s.Topic.Name)
	}
	return fmt.Sprintf("all of topic %q partition %d", s.Topic.Name, s.Partition)
}

// Remainder is what is left of a shared group's records before some ends.
type Remainder uint8

// The remainders.
const (
	AllFinished Remainder = iota
	SomeActive            // some may yet finish with no operator's help
	OnlyFailed            // all that is left has failed, or is held up by what has
)

// Remainder says what is left of the records before these ends, in the worker's own topics.
func (w *Worker) Remainder(ends []dispatch.Place) (left Remainder, err error) {
	err = w.whileWorker(func(s *sharedGroup) {
		for _, end := range ends {
			q := s.queues[end.Topic]
			if q == nil || !w.topics[end.Topic] || left == SomeActive { // a topic that is gone has nothing left
				continue
			}
			if p, err := q.topic.Partition(end.Partition); err == nil {
				left = cmp.Or(s.remainder(q, p, end.Offset), left)
			}
		}
	})
	return left, err
}

func (s *sharedGroup) remainder(q *queue, p *Partition, end int64) Remainder {
	s.expireIn(p)
	r := s.state.Before(p.place(end))
	rules, _ := s.state.Settings(p.Topic.ID)
	blocked := errcode.Is(q.readProblem, errcode.Damaged) || s.state.Pending() >= s.b.cfg.Limits.Pending && !s.state.AnyActive()
	switch {
	case r.Active, r.NotTakenUp && !blocked, r.Failed && rules.DeadLetter != "" && q.deadLetterProblem == nil:
		return SomeActive
	case r.Failed, r.NotTakenUp:
		return OnlyFailed
	}
	return AllFinished
}
