package schedule

import (
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// Due records go to their topics in rounds. A round is bounded, and every topic with
// records due has a share of it. So after an outage, a million overdue records
// hold up neither another topic's records nor the requests to schedule more.
const (
	roundRecords = 2048
	roundBytes   = 4 * turnBytes
	smallestTurn = 16 // records that a topic is offered, however many topics share the round

	retryPause = 50 * time.Millisecond // before a topic that refused a record is offered it again
	longestNap = time.Second           // the longest sleep while records wait, so that a step of the date is noticed
	warnPause  = time.Minute
)

// AppendDue appends every record that is due and that its topic will take, and
// compacts the log if that is needed. The store's goroutine does the same by itself.
func (s *Store) AppendDue() error {
	s.turn.Lock()
	for _, t := range s.state.topics {
		t.retryAt = 0
	}
	s.turn.Unlock()
	for _, step := range []func() (bool, error){s.round, s.compact} {
		for more := true; more; {
			var err error
			s.turn.Lock()
			more, err = step()
			s.turn.Unlock()
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// work does one round and one step of compaction. It returns how long to wait before the next
// round, or the constant never.
func (s *Store) work() time.Duration {
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.cfg.Running() != nil {
		return never
	}
	_, err := s.round()
	s.warn("could not append scheduled records; will try again", err)
	pause := longestNap
	if err == nil {
		pause = s.untilDue()
	}
	if s.clock.Mono() < s.compactAt {
		return min(pause, longestNap)
	}
	more, err := s.compact()
	switch {
	case err != nil:
		s.warn("could not compact the scheduled records; will try again", err)
		s.compactAt = s.clock.Mono() + longestNap
		return min(pause, longestNap)
	case more:
		return 0
	}
	return pause
}

// untilDue is how long it is until a round has something to do, or the constant never.
func (s *Store) untilDue() time.Duration {
	if s.state.count == 0 {
		return never
	}
	now, pause := s.clock.read(), longestNap
	for _, t := range s.state.topics {
		ms := min(t.earliest()-now.passed(), longestNap.Milliseconds())
		pause = min(pause, max(0, time.Duration(ms)*time.Millisecond, t.retryAt-now.mono))
	}
	return pause
}

// An offer is records that are on their way to a topic.
type offer struct {
	topic uint64
	wait  func() (ids []int64, err error)
}

// round offers each topic its next due records, and marks those that reach the
// disk. It reports whether any were due. The caller holds turn.
func (s *Store) round() (bool, error) {
	now, err := s.now()
	if err == nil {
		err = s.markAppended()
	}
	if err != nil {
		return false, err
	}
	offers := s.makeOffers(now)
	for _, o := range offers {
		ids, refusal := o.wait()
		s.pace(o.topic, len(ids), refusal)
		for _, id := range ids {
			s.unmarked = append(s.unmarked, Entry{Kind: EntryAppended, Topic: o.topic, ID: id})
		}
	}
	return len(offers) > 0, s.markAppended()
}

// makeOffers starts all of a round's appends, so that they share their fsyncs.
func (s *Store) makeOffers(now reading) (offers []offer) {
	var ready []uint64 // in the map's random order, so that no topic is always last
	for id, t := range s.state.topics {
		if t.retryAt <= now.mono && t.earliest() <= now.passed() {
			ready = append(ready, id)
		}
	}
	records, bytes := 0, int64(0)
	for _, id := range ready {
		t := s.state.topics[id]
		if t == nil { // lost to damage just now
			continue
		}
		if records >= roundRecords || bytes >= roundBytes {
			break
		}
		share := min(t.window, max(roundRecords/len(ready), smallestTurn))
		items := withinBytes(t.first(share, Position{}, now.passed()), turnBytes)
		for _, it := range items {
			records, bytes = records+1, bytes+int64(it.size)
		}
		due, err := s.loadRecords(items)
		wait := func() ([]int64, error) { return nil, err }
		if len(due) > 0 {
			wait = s.cfg.Append(id, due)
		}
		offers = append(offers, offer{id, wait})
	}
	return offers
}

// pace sets when a topic is next offered records, and how many. A topic that stays full is
// offered one record at a time, so that waiting for it costs little.
func (s *Store) pace(topicID uint64, taken int, refusal error) {
	t := s.state.topics[topicID]
	switch {
	case t == nil:
	case refusal == nil:
		t.window = min(8*t.window, roundRecords)
	default:
		t.window, t.retryAt = max(taken, 1), s.clock.Mono()+retryPause
		s.warn("scheduled records are due, and wait for their topic", refusal)
	}
}

// markAppended stores that records have reached their topics. If the log refuses the entries, the
// records still leave the state in memory. Otherwise every round would append them again.
func (s *Store) markAppended() error {
	if len(s.unmarked) == 0 {
		return nil
	}
	err := s.writeEntries(s.unmarked...)
	if err == nil {
		s.unmarked = nil
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.unmarked {
		s.state.remove(e.Topic, e.ID)
	}
	return fmt.Errorf("%d records were appended, and could not be marked so: %w", len(s.unmarked), err)
}

// warn logs at most one failure a minute, since each is tried again many times a second. It logs
// nothing for a topic that is being deleted, or while the broker is stopping.
func (s *Store) warn(message string, err error) {
	if err == nil || errcode.Is(err, errcode.Unavailable) || errcode.Is(err, errcode.UnknownTopic) {
		return
	}
	if now := s.clock.Mono(); now >= s.warnAt {
		s.warnAt = now + warnPause
		s.cfg.Logger.Warn(message, "error", err)
	}
}
