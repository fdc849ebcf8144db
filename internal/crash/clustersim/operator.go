package clustersim

import (
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/clustercheck"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// What an operator does: look up, make, alter, purge and delete topics. Each call takes a function
// that is called when the operation has been confirmed.

// smallTopic is the settings of a topic whose segments roll every few batches.
func smallTopic(partitions, capacity int64) settings.Topic {
	s := settings.Default()
	s.Partitions, s.Capacity, s.SegmentBytes = partitions, capacity, 4<<10
	return s
}

// lookUp gives found the topic's partitions, or none if it does not exist.
func (s *session) lookUp(name string, found func([]clustercheck.Partition)) {
	w, op := s.w, clustercheck.TopicOp{Op: clustercheck.Op{Call: s.w.stamp()}, Action: clustercheck.Lookup, Topic: name}
	s.query(func() {
		var partitions []clustercheck.Partition
		if t := s.topic(name); t != nil {
			op.Found, op.Life, partitions = true, t.ID, partitionsOf(t)
		}
		s.answerConfirmed(func() {
			op.Return, op.Outcome = w.stamp(), clustercheck.OK
			w.history.Topics = append(w.history.Topics, op)
			found(partitions)
		})
	})
}

func partitionsOf(t *broker.Topic) (all []clustercheck.Partition) {
	for i := range t.Partitions() {
		all = append(all, clustercheck.Partition{Topic: t.Name, Life: t.ID, Index: i})
	}
	return all
}

// topic finds a topic, or returns nil.
func (s *session) topic(name string) *broker.Topic {
	t, err := s.p.Storage.Topic(name)
	if err != nil && !errcode.Is(err, errcode.UnknownTopic) {
		s.w.failf("%s leads, and cannot use a topic: %v", s.p.name, err)
	}
	return t
}

// change proposes what decide makes of a topic, which may be nil. If decide returns nil, nothing happens.
func (s *session) change(name string, decide func(*broker.Topic) broker.Change, done func()) {
	s.request(func() {
		if s.changing {
			return
		}
		c := decide(s.topic(name))
		if c == nil {
			return
		}
		s.changing = true
		s.ProposeChange(c, func(err error) {
			s.changing = false
			if err == nil {
				s.w.counts["topic_changes"]++
				s.answerSuccess(done)
			}
		})
	})
}

// changeName is change for a creation or a deletion, which the checker is told of.
func (s *session) changeName(op clustercheck.TopicOp, decide func(*broker.Topic) broker.Change, done func()) {
	h := &s.w.history
	i := len(h.Topics)
	op.Call, op.Outcome = s.w.stamp(), clustercheck.Refused // until it is proposed
	h.Topics = append(h.Topics, op)
	s.change(op.Topic, func(t *broker.Topic) broker.Change {
		c := decide(t)
		if c != nil {
			h.Topics[i].Outcome = clustercheck.Unknown
		}
		return c
	}, func() {
		h.Topics[i].Return, h.Topics[i].Outcome = s.w.stamp(), clustercheck.OK
		done()
	})
}

func (w *world) newTopicID() uint64 { return w.rand.Uint64() | 1<<32 }

func (s *session) create(name string, with settings.Topic, done func()) {
	id := s.w.newTopicID()
	s.w.noteCapacity(name, with.Capacity)
	s.changeName(clustercheck.TopicOp{Action: clustercheck.Create, Topic: name, Life: id}, func(t *broker.Topic) broker.Change {
		if t != nil {
			return nil
		}
		return broker.TopicCreated{ID: id, Name: name, Settings: with}
	}, done)
}

func (s *session) delete(name string, done func()) {
	s.changeName(clustercheck.TopicOp{Action: clustercheck.Delete, Topic: name}, func(t *broker.Topic) broker.Change {
		if t == nil {
			return nil
		}
		return broker.TopicDeleted{ID: t.ID}
	}, done)
}

func (s *session) alter(name string, edit func(*settings.Topic), done func()) {
	s.change(name, func(t *broker.Topic) broker.Change {
		if t == nil {
			return nil
		}
		altered := t.Settings()
		edit(&altered)
		s.w.noteCapacity(name, altered.Capacity)
		return broker.TopicAltered{ID: t.ID, Settings: altered}
	}, done)
}

// noteCapacity keeps the least capacity that a topic has been given.
func (w *world) noteCapacity(name string, capacity int64) {
	if least, known := w.history.Capacities[name]; capacity > 0 && (!known || capacity < least) {
		w.history.Capacities[name] = capacity
	}
}

// purge drops all but the newest few records of a partition.
func (s *session) purge(part clustercheck.Partition, keep int64, done func()) {
	h := &s.w.history
	var i int
	s.change(part.Topic, func(*broker.Topic) broker.Change {
		log := s.p.log(part)
		if log == nil {
			return nil
		}
		_, end := log.Range()
		i = len(h.Purges)
		h.Purges = append(h.Purges, clustercheck.Purge{Partition: part, Before: max(0, end-keep)})
		return broker.StartMoved{Log: logID(part), Start: h.Purges[i].Before}
	}, func() {
		h.Purges[i].Outcome = clustercheck.OK
		done()
	})
}
