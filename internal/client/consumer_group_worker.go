package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// maxTurn cuts the batch of a slow handler short, so that its work is committed
// and other partitions get their turn.
const maxTurn = time.Second

// A worker calls the handler. It gives each partition that has records a turn of
// one batch.
type worker[H Header] struct {
	*member
	handler Handler[H]
	buf     []Message[H] // reused from one turn to the next

	turnTimer   *time.Timer
	turnExpired atomic.Bool
}

// A backlog is the messages of a claim that are decoded but not yet handled. It
// outlasts a turn if a message fails or the time runs out.
type backlog[H Header] struct {
	msgs       []Message[H] // consecutive, from the claim's handled offset on
	oneAtATime bool         // the messages failed as a batch

	// Of the first message.
	attempts int   // failures that count against Options.Attempts
	failures int   // all failures, outages included
	finalErr error // the error of its last attempt, once it has used them all
}

// backlogOf returns a claim's backlog. The claim holds it untyped, so that claims,
// cursors and members need no type parameter.
func backlogOf[H Header](cl *claim) *backlog[H] {
	if cl.backlog == nil {
		cl.backlog = new(backlog[H])
	}
	return cl.backlog.(*backlog[H])
}

// run works until the fetcher ends, which it does when fetching ends.
func (w *worker[H]) run(fetching context.Context) {
	w.turnTimer = time.AfterFunc(maxTurn, func() { w.turnExpired.Store(true) })
	defer w.turnTimer.Stop()
	for {
		cur, err := w.fetcher.take()
		if fetching.Err() != nil {
			return
		}
		if err != nil {
			w.stop(w.client.public(err, false))
			return
		}
		cl := cur.claim
		if !w.beginTurn(cl) {
			continue
		}
		b := backlogOf[H](cl)
		pause := w.turn(cl, b)
		w.endTurn(cl)
		if pause > 0 {
			w.fetcher.pause(cur)
			time.AfterFunc(pause, func() { w.fetcher.putBack(cur, true) })
		} else {
			w.fetcher.putBack(cur, len(b.msgs) > 0)
		}
	}
}

// beginTurn marks the claim busy, or returns false if it has been halted. It does
// not let the handler run more than a batch ahead of the commits that have been sent.
func (w *worker[H]) beginTurn(cl *claim) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.opts.CommitEvery == 0 {
		w.waitFor(cl, func() bool { return cl.handled.Load()-cl.sent < int64(w.opts.BatchSize) })
	}
	cl.busy = !cl.halted.Load()
	return cl.busy
}

// endTurn marks the claim idle, and asks for a commit if one is due.
func (w *worker[H]) endTurn(cl *claim) {
	w.mu.Lock()
	defer w.mu.Unlock()
	cl.busy = false
	switch {
	case cl.ended:
		w.reconcile() // a new grant of the partition may be waiting for this claim
	case w.opts.CommitEvery == 0 || cl.revoked || cl.handled.Load() >= cl.cursor.stop:
		w.markDue(cl)
	}
}

// waitFor waits until ok returns true or the claim is halted. w.mu is held.
func (w *worker[H]) waitFor(cl *claim, ok func() bool) {
	for !ok() && !cl.halted.Load() {
		w.progress.Wait()
	}
}

// turn handles a claim's backlog or, if that is empty, its next batch. It returns
// how long the partition must pause.
func (w *worker[H]) turn(cl *claim, b *backlog[H]) (pause time.Duration) {
	usesBuf := len(b.msgs) == 0
	if usesBuf {
		w.refill(cl, b)
	}
	w.turnExpired.Store(false)
	w.turnTimer.Reset(maxTurn)
	for pause == 0 && len(b.msgs) > 0 && !cl.halted.Load() && cl.ctx.Err() == nil && w.stopping.Err() == nil && !w.turnExpired.Load() {
		pause = w.step(cl, b)
	}
	if len(b.msgs) == 0 {
		b.msgs = nil
	} else if usesBuf {
		b.msgs = slices.Clone(b.msgs) // w.buf is needed for the next partition
	}
	return pause
}

// refill reads the next batch into the backlog. If a gap or an error comes first,
// refill deals with that and leaves the backlog empty.
func (w *worker[H]) refill(cl *claim, b *backlog[H]) {
	msgs, gap, err := readCursor(w.fetcher, cl.cursor, w.buf, w.opts.BatchSize)
	w.buf = msgs
	*b = backlog[H]{msgs: msgs}
	switch {
	case CodeOf(err) == errcode.UnknownTopic:
		w.client.log.Warn("the topic was deleted or replaced", "group", w.group, "topic", cl.cursor.topicName, "partition", cl.cursor.partition)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.endClaim(cl)
	case err != nil:
		w.stop(w.client.public(err, false))
	case gap != nil && w.confirmGrant(cl):
		if err := w.opts.reportGap(w.client, *gap); err != nil {
			w.stop(err)
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		cl.missed += gap.To - gap.From
		cl.handled.Store(gap.To)
		w.markDue(cl)
	}
}

// step makes one call of the handler, or sends one dead letter. Only if that
// succeeds do the messages count as handled.
func (w *worker[H]) step(cl *claim, b *backlog[H]) (pause time.Duration) {
	n := 1
	if w.handler.Batched && !b.oneAtATime && !w.opts.CommitEachRecord {
		n = len(b.msgs)
	}
	n = w.reserve(cl, n)
	if n == 0 {
		return 0
	}

	msgs := b.msgs[:n]
	var err error
	if b.finalErr != nil {
		err = sendDeadLetter(cl.ctx, w.groupConsumer, msgs[0], b.finalErr)
	} else {
		for i := range msgs {
			msgs[i].Attempt = b.attempts + 1
		}
		err = w.handler.Handle(cl.ctx, msgs)
	}
	if err != nil {
		pause = w.handleFailure(cl, b, n, err)
		w.unreserve(n, 0)
		return pause
	}

	b.msgs = b.msgs[n:]
	b.attempts, b.failures, b.finalErr = 0, 0, nil
	handled := cl.handled.Add(int64(n))
	w.unreserve(n, n)
	if w.opts.CommitEachRecord {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.markDue(cl)
		w.waitFor(cl, func() bool { return cl.committed >= handled })
	}
	return 0
}

// handleFailure decides what follows an error with the first n messages of the backlog.
func (w *worker[H]) handleFailure(cl *claim, b *backlog[H], n int, err error) (pause time.Duration) {
	if stop, ok := errors.AsType[anyStop](err); ok {
		w.stop(stop.result())
		return 0
	}
	if cl.ctx.Err() != nil { // the handler was cancelled, which is no fault of the record's
		return 0
	}
	m := &b.msgs[0]
	log := w.client.log.With("group", w.group, "topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "error", err)
	delay, delayed := retryDelay(err)
	if !isOutage(err) {
		if n > 1 {
			log.Warn("a batch failed; trying its records one at a time", "records", n)
			b.oneAtATime = true
			return delay
		}
		b.attempts++
		log = log.With("attempt", b.attempts)
		if b.attempts == w.opts.Attempts || isPermanent(err) {
			b.finalErr = err
			if w.opts.DeadLetter == "" {
				w.stop(fmt.Errorf("gave up on topic %q partition %d offset %d after attempt %d, and there is no dead-letter topic: %w",
					m.Topic, m.Partition, m.Offset, b.attempts, err))
			}
			return 0
		}
	}
	b.failures++
	pause = backoff(w.opts.FirstBackoff, w.opts.MaxBackoff, b.failures)
	if delayed && !isOutage(err) {
		pause = delay
	}
	log.Warn("a record failed; it will be tried again", "in", pause.Round(time.Millisecond))
	return pause
}

// reserve returns how many of n records Options.Limit allows. If other workers
// hold all that is left of the limit, reserve waits to see whether they fail.
func (w *worker[H]) reserve(cl *claim, n int) int {
	if w.opts.Limit == 0 {
		return n
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waitFor(cl, func() bool { return w.remaining > w.reserved })
	if cl.halted.Load() {
		return 0
	}
	n = int(min(int64(n), w.remaining-w.reserved))
	w.reserved += int64(n)
	return n
}

// unreserve ends a reservation of n records, and counts the handled ones against the limit.
func (w *worker[H]) unreserve(n, handled int) {
	if w.opts.Limit == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved -= int64(n)
	w.remaining -= int64(handled)
	if w.remaining == 0 {
		w.stopLocked(nil)
	}
	w.progress.Broadcast()
}
