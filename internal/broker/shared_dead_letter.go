package broker

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// deadLettersAtOnce is how many dead letters share their fsyncs.
const deadLettersAtOnce = 256

func (s *sharedGroup) hasDeadLetters(q *queue) bool {
	return !q.deadLettersPaused && s.state.HasDeadLetters(q.topic.ID)
}

// sendDeadLetters appends failed records to their dead-letter topics until none is left to try.
func (s *sharedGroup) sendDeadLetters() {
	for {
		q, to, letters := s.takeDeadLetters()
		if q == nil {
			return
		}
		errs := s.appendDeadLetters(q.topic, to, letters)
		s.whileShared(func() { s.reportDeadLetters(q, to, letters, errs) })
	}
}

// takeDeadLetters returns the next dead letters, their queue and their topic. If the queue is
// nil, the sender must stop.
func (s *sharedGroup) takeDeadLetters() (from *queue, to string, letters []dispatch.DeadLetter) {
	s.whileShared(func() {
		for id, q := range s.queues {
			if s.hasDeadLetters(q) && !s.b.queues.stopping.Load() {
				rules, _ := s.state.Settings(id)
				from, to, letters = q, rules.DeadLetter, s.state.DeadLetters(id, deadLettersAtOnce)
				return
			}
		}
		s.sending = false
	})
	return from, to, letters
}

var errVanished = errors.New("the record has expired")

// appendDeadLetters appends the letters, and returns an error for each: nil if the letter is on the disk.
func (s *sharedGroup) appendDeadLetters(from *Topic, to string, letters []dispatch.DeadLetter) []error {
	errs := make([]error, len(letters))
	appends := make([]ownAppend, len(letters))
	for i, letter := range letters {
		appends[i], errs[i] = s.startDeadLetter(from, to, letter)
	}
	for i := range letters {
		if errs[i] == nil {
			errs[i] = appends[i].wait()
		}
	}
	return errs
}

func (s *sharedGroup) startDeadLetter(from *Topic, to string, letter dispatch.DeadLetter) (ownAppend, error) {
	stored, err := s.b.readRecord(letter.Place)
	switch {
	case err != nil:
		return ownAppend{}, err
	case stored == nil:
		return ownAppend{}, errVanished
	}
	r := stored.Record
	r.Headers = slices.Concat(r.Headers, record.DeadLetter{
		Topic: from.Name, Partition: letter.Partition, Offset: letter.Offset,
		Group: s.name, Error: letter.Error, Attempts: int(letter.Attempts),
	}.Headers())
	if len(r.Headers) > limits.Headers {
		return ownAppend{}, errcode.New(errcode.Limit, "it would have %d headers, and the limit is %d", len(r.Headers), limits.Headers)
	}
	if !r.HasTime { // the letter keeps the time that consumers saw
		r.Time, r.HasTime = stored.appended, true
	}
	t, err := s.b.EnsureTopic(to)
	if err != nil {
		return ownAppend{}, err
	}
	batch := record.Begin(nil).Append(&r)
	batch.Seal(0, 0, 1)
	return s.b.startAppend(t.partitionWithRoom(r.Key), batch), nil
}

func (s *sharedGroup) reportDeadLetters(q *queue, to string, letters []dispatch.DeadLetter, errs []error) {
	var problem error
	for i, letter := range letters {
		switch err := errs[i]; {
		case err == nil:
			s.state.Sent(letter.Place)
			s.b.cfg.Logger.Warn("a record went to the dead-letter topic", "group", s.name, "topic", q.topic.Name,
				"partition", letter.Partition, "offset", letter.Offset, "attempts", letter.Attempts, "dead_letter", to, "error", letter.Error)
		case errors.Is(err, errVanished):
			s.state.Vanished(letter.Place)
		default:
			s.state.NotSent(letter.Place)
			problem = fmt.Errorf("partition %d offset %d cannot go to the dead-letter topic %q: %w", letter.Partition, letter.Offset, to, err)
		}
	}
	if problem != nil && q.deadLetterProblem == nil {
		s.b.cfg.Logger.Warn("a record stays failed", "group", s.name, "topic", q.topic.Name, "error", problem)
	}
	q.deadLetterProblem, q.deadLettersPaused = problem, problem != nil
	s.carryOut()
}
