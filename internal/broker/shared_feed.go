package broker

import (
	"fmt"
	"hash/fnv"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// feeder reads records for the dispatcher, for as long as the group has workers.
// It sleeps until a partition syncs or the dispatcher wants more, so an idle
// worker costs nothing.
func (s *sharedGroup) feeder() {
	watched := map[*Partition]bool{}
	defer s.watch(watched, nil) // if the group is dissolved
	for {
		var topics []*Topic
		needed := false
		s.whileShared(func() {
			needed = len(s.workers) > 0
			s.feeding = needed
			if !needed { // do this under the lock, since the next feeder watches with the same channel
				s.watch(watched, nil)
			}
			for _, q := range s.queues {
				topics = append(topics, q.topic)
			}
		})
		if !needed {
			return
		}
		s.watch(watched, topics)
		s.feed()
		<-s.wake
	}
}

func (s *sharedGroup) wakeFeeder() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// watch makes the partitions of these topics, and no others, wake the feeder. watched holds the
// partitions that wake it now.
func (s *sharedGroup) watch(watched map[*Partition]bool, topics []*Topic) {
	count, known := 0, true
	for _, t := range topics {
		partitions := t.Partitions()
		count += len(partitions)
		known = known && (len(partitions) == 0 || watched[partitions[len(partitions)-1]])
	}
	if known && count == len(watched) {
		return
	}
	for p := range watched {
		p.Unwatch(s.wake)
	}
	clear(watched)
	for _, t := range topics {
		for _, p := range t.Partitions() {
			p.Watch(s.wake)
			watched[p] = true
		}
	}
}

// wanted is how many records of a topic to take up, within the whole broker's bound too.
func (s *sharedGroup) wanted(topic uint64) int {
	return max(0, min(s.state.Wanted(topic), s.b.pendingRoom()))
}

func (b *Broker) pendingRoom() int {
	return limits.PendingGroups*b.cfg.Limits.Pending - int(b.queues.pending.Load())
}

// feed takes up records until the dispatcher has enough, or there are no more. The caller does not hold the group's lock.
func (s *sharedGroup) feed() {
	s.feedMu.Lock()
	defer s.feedMu.Unlock()
	var queues []*queue
	s.whileShared(func() {
		for _, id := range s.state.Topics() {
			s.queues[id].caughtUp = false
			queues = append(queues, s.queues[id])
		}
	})
	for more := true; more; {
		more = false
		for _, q := range queues {
			more = s.feedOnce(q) || more
		}
	}
}

// A feedPlan is one round of reading a topic.
type feedPlan struct {
	wanted int
	behind []*Partition // the partitions with records that are not taken up, in turn
	from   []int64      // where to read each
}

// feedOnce takes up a share of what is wanted from each partition that has records, and reports
// whether to go on.
func (s *sharedGroup) feedOnce(q *queue) (more bool) {
	var plan feedPlan
	s.whileFeeding(q, func() { plan = s.planFeed(q) })
	if len(plan.behind) == 0 {
		return false
	}
	var problem error
	share := (plan.wanted + len(plan.behind) - 1) / len(plan.behind)
	for i := 0; i < len(plan.behind) && plan.wanted > 0; i++ {
		taken, err := s.takeUp(q, plan.behind[i], plan.from[i], min(share, plan.wanted))
		if err != nil {
			problem = fmt.Errorf("partition %d cannot be read: %w", plan.behind[i].Index, err)
			continue
		}
		plan.wanted -= taken
		more = true
	}
	s.whileFeeding(q, func() {
		if problem != nil && q.readProblem == nil && !errcode.Is(problem, errcode.Unavailable) {
			s.b.cfg.Logger.Warn("a shared group is held up", "group", s.name, "topic", q.topic.Name, "error", problem)
		}
		q.readProblem = problem
		q.caughtUp = !more // what cannot be read waits for the next sweep
		s.carryOut()
	})
	return more
}

// whileFeeding runs f under the group's lock, unless q has been dropped or replaced.
func (s *sharedGroup) whileFeeding(q *queue, f func()) {
	s.whileShared(func() {
		if s.queues[q.topic.ID] == q {
			f()
		}
	})
}

func (s *sharedGroup) planFeed(q *queue) feedPlan {
	plan := feedPlan{wanted: s.wanted(q.topic.ID)}
	if plan.wanted == 0 {
		return plan
	}
	partitions := q.topic.Partitions()
	for i := range partitions {
		p := partitions[(q.turn+i)%len(partitions)]
		next := s.state.Next(p.Topic.ID, p.Index)
		if _, end := p.Range(); next < end {
			plan.behind, plan.from = append(plan.behind, p), append(plan.from, next)
		}
	}
	if len(plan.behind) == 0 {
		q.caughtUp, q.readProblem = true, nil
	}
	return plan
}

// takeUp gives the dispatcher records from one partition, no more than most. If the records at
// from are gone, it tells the dispatcher that instead.
func (s *sharedGroup) takeUp(q *queue, p *Partition, from int64, most int) (taken int, err error) {
	stored, gapEnd, err := s.b.queues.cache.read(p, from)
	if err != nil && !errcode.Is(err, errcode.OutOfRange) {
		return 0, err
	}
	records := make([]dispatch.Record, min(most, len(stored)))
	for i := range records {
		records[i] = dispatch.Record{Key: hashKey(stored[i].Key), Size: uint32(stored[i].size)}
	}
	s.whileFeeding(q, func() {
		q.turn = int(p.Index) + 1
		switch {
		case len(records) > 0:
			s.state.TakeUp(s.b.queueTime(), p.place(from), records)
			s.countPending()
		case gapEnd > 0:
			s.state.Miss(p.place(from), gapEnd)
			s.publish(p.Topic, p.Index)
		default:
			s.expireIn(p)
		}
	})
	return len(records), nil
}

// hashKey is stored with each job, so it must never change. If two keys share a
// hash, their records only wait for each other.
func hashKey(key []byte) uint64 {
	if key == nil {
		return 0
	}
	h := fnv.New64a()
	h.Write(key)
	return max(1, h.Sum64())
}
