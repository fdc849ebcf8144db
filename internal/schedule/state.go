package schedule

import (
	"time"

	"github.com/weirmq/weir/internal/record"
)

// A state is what the entries of __scheduled add up to. It consults no clock or limit.
type state struct {
	topics map[uint64]*topic // those that have records waiting
	count  int
	bytes  int64
	end    int64 // the offset after the last entry
	behind behind
	steps  int // how many steps of the date have been applied
}

// A topic is its waiting records, and the pace at which they are offered to it.
type topic struct {
	table
	window  int           // the most records to offer in one round
	retryAt time.Duration // monotonic; when a topic that refused a record is tried again
}

// applyBatch plays a stamped batch, on opening and while running alike. It passes
// over the records of topics that do not exist.
func (s *state) applyBatch(b record.Batch, exists func(topic uint64) bool) error {
	s.end = b.End()
	return Entries(b, func(offset int64, e Entry) error {
		switch {
		case e.Kind == EntryStepped:
			s.step(e.ID, e.Time)
			s.steps++
		case e.Kind == EntryBehind:
			s.behind = behind{e.ID, e.Time}
		case !e.HoldsRecord():
			s.remove(e.Topic, e.ID)
		case s.topics[e.Topic] != nil || exists(e.Topic):
			s.put(e.Topic, item{Position{e.Time, e.ID}, e.Delayed, uint32(offset), uint32(e.size())})
		}
		return nil
	})
}

// offset returns the offset of an item's entry. The item holds only the low 32 bits. Compaction
// keeps the log far shorter than 2^32 entries, so those bits and the log's end give the whole
// offset.
func (s *state) offset(it item) int64 { return s.end - int64(uint32(s.end)-it.place) }

func (s *state) get(topicID uint64, id int64) (item, bool) {
	if t := s.topics[topicID]; t != nil {
		return t.get(id)
	}
	return item{}, false
}

func (s *state) put(topicID uint64, it item) {
	t := s.topics[topicID]
	if t == nil {
		t = &topic{window: roundRecords}
		s.topics[topicID] = t
	}
	s.tally(t, -1)
	t.put(it)
	s.tally(t, +1)
}

func (s *state) remove(topicID uint64, id int64) {
	t := s.topics[topicID]
	if t == nil {
		return
	}
	s.tally(t, -1)
	t.remove(id)
	s.tally(t, +1)
	if t.count == 0 {
		delete(s.topics, topicID)
	}
}

func (s *state) dropTopic(topicID uint64) {
	if t := s.topics[topicID]; t != nil {
		s.tally(t, -1)
		delete(s.topics, topicID)
	}
}

// tally adds a topic's records to the totals, or takes them out.
func (s *state) tally(t *topic, sign int) {
	s.count += sign * t.count
	s.bytes += int64(sign) * t.bytes
}

// step moves the delayed records whose ids are at least from, by ms.
func (s *state) step(from, ms int64) {
	for _, t := range s.topics {
		for it := range t.from(from) {
			if it.delayed {
				it.Due = clampDue(it.Due + ms)
				t.put(it)
			}
		}
	}
}

// dropOffsets forgets the records whose entries are in a range of offsets, and counts them.
func (s *state) dropOffsets(from, to int64) (dropped int) {
	for topicID, t := range s.topics {
		var ids []int64
		for it := range t.from(0) {
			if offset := s.offset(it); from <= offset && offset < to {
				ids = append(ids, it.ID)
			}
		}
		for _, id := range ids {
			s.remove(topicID, id)
		}
		dropped += len(ids)
	}
	return dropped
}

func clampDue(ms int64) int64 { return min(max(ms, 0), maxDue) }
