package client

import (
	"context"
	"errors"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// A slot runs one delivery at a time.
type slot struct {
	start chan struct{} // gets a token for each delivery, and is closed when there will be no more

	// The shared half. It changes only under the consumer's mutex, and while the
	// slot is busy only its own goroutine changes it.
	session  *session // that of the delivery, or nil if the slot is idle
	delivery wire.News
	ctx      context.Context // for the handler; it serves one delivery after another, until it is cancelled
	cancel   context.CancelFunc
}

func newSlot(parent context.Context) *slot {
	sl := &slot{start: make(chan struct{}, 1)}
	sl.ctx, sl.cancel = context.WithCancel(parent)
	return sl
}

// A runner is a slot's goroutine, which calls the handler.
type runner[H Header] struct {
	*sharedConsumer
	*slot
	handler Handler[H]
	msgs    []Message[H] // those of the delivery; reused
}

func (r *runner[H]) run() {
	returned := false
	defer func() {
		r.cancel()
		if !returned {
			r.abandon()
		}
	}()
	for range r.start {
		r.runDelivery()
	}
	returned = true
}

// abandon stops the consumer after a handler has panicked or called Goexit. It
// reports no outcome, so the leases end as they would if the process had died.
func (r *runner[H]) abandon() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandoned = true
	r.session = nil
	r.busy--
	r.stopLocked(errGoexit)
}

// runDelivery gives each record of the delivery an outcome.
func (r *runner[H]) runDelivery() {
	var err error
	r.msgs, err = decodeDelivery(r.msgs[:0], &r.delivery)
	n := len(r.delivery.Leases)
	if err != nil {
		r.stop(r.client.public(err, false))
		r.report(0, n, wire.Outcome{Kind: wire.GivenBack})
		return
	}
	outcome := r.attempt(r.msgs)
	if n == 1 || outcome.Kind != wire.Failed && outcome.Kind != wire.Permanent {
		r.report(0, n, outcome)
		return
	}
	// Any one record may be at fault, and the others must not pay for it.
	for i := range n {
		r.report(i, i+1, r.attempt(r.msgs[i:i+1]))
	}
}

// attempt calls the handler, unless the consumer is stopping or the lease has ended.
func (r *runner[H]) attempt(msgs []Message[H]) wire.Outcome {
	if r.stopping.Err() != nil || r.ctx.Err() != nil {
		return wire.Outcome{Kind: wire.GivenBack}
	}
	err := r.handler.Handle(r.ctx, msgs)
	if err == nil {
		return wire.Outcome{Kind: wire.Done}
	}
	if stop, ok := errors.AsType[anyStop](err); ok {
		r.stop(stop.result())
		if isOutage(err) {
			return failedOutcome(err)
		}
		return wire.Outcome{Kind: wire.GivenBack}
	}
	if r.ctx.Err() != nil { // the handler was cancelled, which is no fault of the record's
		return wire.Outcome{Kind: wire.GivenBack}
	}
	outcome := failedOutcome(err)
	r.logFailure(msgs, outcome, err)
	return outcome
}

// failedOutcome is what the broker is told of a handler's error.
func failedOutcome(err error) wire.Outcome {
	text := err.Error()
	// The broker cuts the text to its limit, between two characters.
	outcome := wire.Outcome{Kind: wire.Failed, Error: text[:min(len(text), limits.ErrorBytes+utf8.UTFMax)]}
	delay, delayed := retryDelay(err)
	switch {
	case isOutage(err):
		outcome.Kind = wire.Outage
	case isPermanent(err):
		outcome.Kind = wire.Permanent
	case delayed:
		outcome.Kind = wire.RetryAfter
		outcome.DelayMs = ceilMilliseconds(delay)
	}
	return outcome
}

func (r *runner[H]) logFailure(msgs []Message[H], outcome wire.Outcome, err error) {
	m := &msgs[0]
	log := r.client.log.With("group", r.group, "topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "error", err)
	if len(msgs) > 1 {
		log = log.With("records", len(msgs))
	}
	switch {
	case outcome.Kind == wire.Outage:
		log.Warn("a record failed; it will be tried again, and the attempt does not count")
	case outcome.Kind != wire.RetryAfter && len(msgs) > 1:
		log.Warn("a batch failed; trying its records one at a time")
	case outcome.Kind == wire.Permanent:
		log.Warn("a record failed for good", "attempt", m.Attempt)
	default:
		log.Warn("a record failed; it is tried again if it has attempts left, and otherwise goes to the dead-letter topic or stays failed", "attempt", m.Attempt)
	}
}

// report gives one outcome to the delivery's records from first up to end. With
// the last of them the slot becomes idle. Under CommitEachRecord, report returns
// only once the outcome is on the broker's disk, or the session is lost.
func (r *runner[H]) report(first, end int, outcome wire.Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.session
	r.held -= int64(end - first)
	if s.lostErr == nil {
		s.addOutcomes(r.delivery.Topic, r.delivery.Leases[first:end], outcome)
	} else if outcome.Kind == wire.Done && r.stopped {
		r.doubt = s.lostErr
	}
	if end == len(r.delivery.Leases) {
		r.becomeIdle()
	}
	signal(r.wake)

	reported := s.reported
	for r.opts.CommitEachRecord && s.confirmedUpTo < reported && s.lostErr == nil {
		r.confirmed.Wait()
	}
}

// addOutcomes queues an outcome for each lease, and counts it against the limit. s.mu is held.
func (s *session) addOutcomes(topic uint64, leases []wire.Leased, outcome wire.Outcome) {
	for _, l := range leases {
		outcome.Lease = wire.Lease{Topic: topic, Partition: l.Partition, Offset: l.Offset, Number: l.Number}
		s.outcomes = append(s.outcomes, outcome)
	}
	s.reported += int64(len(leases))
	if outcome.Kind != wire.Done {
		return
	}
	s.lastAck = s.reported
	if s.opts.Limit > 0 {
		s.remaining -= int64(len(leases))
		if s.remaining == 0 {
			s.stopLocked(nil)
		}
	}
}

// becomeIdle makes the slot ready for another delivery. r.mu is held.
func (r *runner[H]) becomeIdle() {
	clear(r.msgs) // so that an idle slot keeps no records in memory
	r.delivery.Records = nil
	r.session = nil
	if r.ctx.Err() != nil {
		r.ctx, r.cancel = context.WithCancel(r.drainCtx)
	}
	r.busy--
	r.idle = append(r.idle, r.slot)
}

// decodeDelivery appends a delivery's messages to msgs. They point into the
// delivery's frame, whose memory is never reused.
func decodeDelivery[H Header](msgs []Message[H], d *wire.News) ([]Message[H], error) {
	batch, _, err := record.Split(d.Records)
	if err != nil {
		return msgs, err
	}
	records := batch.Records()
	msgs = slices.Grow(msgs, len(d.Leases))
	var rec record.Record
	for _, l := range d.Leases {
		if !records.Next(&rec) {
			return msgs, errcode.New(errcode.Malformed, "the broker sent %d leases, and only %d whole records", len(d.Leases), len(msgs))
		}
		msgs = append(msgs, Message[H]{Topic: d.TopicName, Partition: int(l.Partition), Offset: l.Offset, Attempt: int(l.Attempt)})
		msgs[len(msgs)-1].setRecord(&rec, time.UnixMilli(l.Appended))
	}
	return msgs, nil
}
