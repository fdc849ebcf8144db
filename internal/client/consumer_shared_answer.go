package client

// What a worker sends: outcomes, and asks for its idle slots. One goroutine sends
// them, so that those which are ready together share a frame.

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

const (
	// answersInFlight lets answers be sent while earlier ones wait for the disk.
	// It is far below the broker's limit, so heartbeats are always read.
	answersInFlight = 8
	// outcomeBytes is about the most that an outcome takes in a frame, without its error.
	outcomeBytes = 32
	// confirmAfter is how soon a worker asks whether its acknowledgements are on
	// the disk. It then knows, if it loses the broker, whether any are in doubt.
	confirmAfter = 200 * time.Millisecond
)

// answerLoop sends answers until the session is lost, or the consumer has stopped and left.
func (s *session) answerLoop() {
	var answer wire.Answer
	var confirmTimer, leaveTimer <-chan time.Time
	for {
		s.mu.Lock()
		over := s.lostErr != nil || s.leaving && s.inFlight == 0
		due := !over && s.nextAnswer(&answer)
		sentUpTo := s.reported - int64(len(s.outcomes))
		if confirmTimer == nil && s.lastAck > s.confirmedUpTo {
			confirmTimer = time.After(confirmAfter)
		}
		if leaveTimer == nil && s.stopped && s.busy == 0 {
			leaveTimer = time.After(lastCommitWait)
		}
		s.mu.Unlock()
		if over {
			return
		}
		if due {
			s.sendAnswer(&answer, sentUpTo)
		}

		select {
		case <-s.wake:
			if len(s.slots) > 1 {
				runtime.Gosched() // handlers that are about to finish then share the frame
			}
		case <-confirmTimer:
			confirmTimer = nil
			s.mu.Lock()
			s.confirmDue = s.lastAck > s.confirmedUpTo
			s.mu.Unlock()
		case <-leaveTimer:
			s.lose(s.conn.lostError(fmt.Errorf("no answer to the last acknowledgements for %v", lastCommitWait), errcode.Unknown))
		}
	}
}

// nextAnswer fills in an answer, and reports whether it is to be sent. s.mu is held.
func (s *session) nextAnswer(a *wire.Answer) bool {
	if s.leaving || !s.hasRoomInFlight() {
		return false
	}
	s.stopped = s.stopping.Err() != nil // a slot may have seen that first, and given its records back
	*a = wire.Answer{Outcomes: s.takeOutcomes(a.Outcomes[:0]), Asks: a.Asks[:0]}
	a.Confirm = s.confirmDue || s.opts.CommitEachRecord && len(a.Outcomes) > 0
	a.Retire = s.stopped && !s.retired
	switch {
	case len(s.outcomes) > 0:
		signal(s.wake) // the rest goes first, in the next answer
	case !s.stopped:
		a.Asks = s.takeAsks(a.Asks)
	case s.busy == 0:
		s.leaving = true
		a.Confirm = true
		a.Leave = !s.abandoned
	}
	if len(a.Outcomes) == 0 && len(a.Asks) == 0 && !a.Confirm && !a.Retire {
		return false
	}
	s.retired = s.stopped
	s.confirmDue = false
	s.inFlight++
	return true
}

func (s *session) hasRoomInFlight() bool {
	return s.inFlight < min(answersInFlight, s.conn.inFlightShare(4))
}

// takeOutcomes appends the oldest unsent outcomes to taken: as many as fit in a
// frame that the broker reads even when its buffers are full. s.mu is held.
func (s *session) takeOutcomes(taken []wire.Outcome) []wire.Outcome {
	n := 0
	for bytes := 0; n < len(s.outcomes); n++ {
		bytes += outcomeBytes + len(s.outcomes[n].Error)
		if bytes > limits.SmallFrame {
			break
		}
	}
	taken = append(taken, s.outcomes[:n]...)
	s.outcomes = slices.Delete(s.outcomes, 0, n)
	return taken
}

// takeAsks appends an ask for each idle slot that has none. Under a limit, the
// slots share what is left of it. s.mu is held.
func (s *session) takeAsks(asks []int32) []int32 {
	for s.asks < len(s.idle) {
		size := int64(s.batch)
		if s.opts.Limit > 0 {
			left := s.remaining - s.held - s.askedRecords
			if left <= 0 {
				break
			}
			size = min(size, 1+(left-1)/int64(len(s.idle)-s.asks))
		}
		asks = append(asks, int32(size))
		s.asks++
		s.askedRecords += size
	}
	return asks
}

// sendAnswer sends an answer whose last outcome, or an earlier answer's, has the number sentUpTo.
// An outcome that the broker refuses needs nothing more: its lease was revoked.
func (s *session) sendAnswer(a *wire.Answer, sentUpTo int64) {
	confirms := a.Confirm
	onDone := func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.leaving || !s.hasRoomInFlight() {
			signal(s.wake)
		}
		s.inFlight--
		if err != nil {
			s.loseLocked(err)
		} else if confirms {
			s.confirmedUpTo = max(s.confirmedUpTo, sentUpTo)
			s.confirmed.Broadcast()
		}
	}
	if err := s.conn.send(wire.TypeAnswer, a, &exchange{reply: new(wire.Answered), onDone: onDone}); err != nil {
		onDone(err)
	}
}
