package weir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// longestTurn cuts the batch of a slow handler short, so that its work is
// committed and other partitions get their turn.
const longestTurn = time.Second

// A task is the part of a claim that only its worker touches.
type task struct {
	pending  []Message // consecutive, from the claim's done on
	singly   bool      // they failed as a batch
	attempts int       // failed and counted, of the first of them
	failures int       // in a row, outages included
	verdict  error     // the first has used up its attempts, with this error
}

// A worker takes turns with the partitions that have records, a batch at a time.
type worker struct {
	*member
	buf      []Message
	overtime atomic.Bool
	timer    *time.Timer
}

// work runs a worker. One that is ended by its handler, as by t.Fatal, would leave
// its partition busy for good.
func (m *member) work(feeding context.Context) {
	returned := false
	defer func() {
		if !returned {
			m.stop(errors.New("a handler ended its goroutine with runtime.Goexit"))
		}
	}()
	(&worker{member: m}).run(feeding)
	returned = true
}

// run works until the feed ends, which it does with feeding.
func (w *worker) run(feeding context.Context) {
	w.timer = time.AfterFunc(longestTurn, func() { w.overtime.Store(true) })
	defer w.timer.Stop()
	for {
		cur, err := w.feed.take()
		if feeding.Err() != nil {
			return
		}
		if err != nil {
			w.stop(public(err, false))
			return
		}
		cl := cur.claim
		if !w.begin(cl) {
			continue
		}
		pause := w.turn(cl)
		w.end(cl)
		if pause > 0 {
			w.feed.rest(cur)
			time.AfterFunc(pause, func() { w.feed.giveBack(cur, true) })
		} else {
			w.feed.giveBack(cur, len(cl.pending) > 0)
		}
	}
}

// begin marks the claim busy, unless it has been halted. It does not let the
// handler run more than a batch ahead of the commits that have been sent.
func (w *worker) begin(cl *claim) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waitFor(cl, func() bool { return w.commitEvery > 0 || cl.done.Load()-cl.sent < int64(w.batchSize) })
	cl.busy = !cl.halted.Load()
	return cl.busy
}

// waitFor waits, with w.mu held, until ok or until the claim is halted.
func (w *worker) waitFor(cl *claim, ok func() bool) {
	for !ok() && !cl.halted.Load() {
		w.progress.Wait()
	}
}

func (w *worker) end(cl *claim) {
	w.mu.Lock()
	defer w.mu.Unlock()
	cl.busy = false
	switch {
	case cl.void:
		w.reconcile() // its successor may be waiting
	case w.commitEvery == 0 || cl.revoked || cl.done.Load() >= cl.cursor.stop:
		w.schedule(cl)
	}
}

// turn handles a claim's next batch, or what is left of its last. It returns how
// long the partition must rest.
func (w *worker) turn(cl *claim) (pause time.Duration) {
	fresh := len(cl.pending) == 0
	if fresh {
		w.fetch(cl)
	}
	w.overtime.Store(false)
	w.timer.Reset(longestTurn)
	for pause == 0 && len(cl.pending) > 0 && !cl.halted.Load() && cl.ctx.Err() == nil && !w.overtime.Load() {
		pause = w.step(cl)
	}
	if len(cl.pending) == 0 {
		cl.pending = nil
	} else if fresh {
		cl.pending = slices.Clone(cl.pending) // w.buf is needed for the next partition
	}
	return pause
}

// fetch fills cl.pending, or deals with what stands in the way.
func (w *worker) fetch(cl *claim) {
	msgs, gap, err := cl.cursor.read(w.feed, w.buf, w.batchSize)
	w.buf, cl.task = msgs, task{pending: msgs}
	switch {
	case codeOf(err) == errcode.UnknownTopic:
		w.client.log.Warn("the topic was deleted or replaced", "group", w.group, "topic", cl.cursor.name, "partition", cl.cursor.partition)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.void(cl)
	case err != nil:
		w.stop(public(err, false))
	case gap != nil:
		if err := w.onGap(*gap); err != nil {
			w.stop(err)
			return
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		cl.missed += gap.To - gap.From
		cl.done.Store(gap.To)
		w.schedule(cl)
	}
}

// step makes one call of the handler, or sends one dead letter.
func (w *worker) step(cl *claim) (pause time.Duration) {
	n := 1
	if w.batched && !cl.singly && !w.commitEachRecord {
		n = len(cl.pending)
	}
	if n = w.reserve(cl, n); n == 0 {
		return 0
	}
	msgs := cl.pending[:n]
	var err error
	if cl.verdict != nil {
		err = w.bury(cl.ctx, msgs[0], cl.verdict)
	} else {
		for i := range msgs {
			msgs[i].Attempt = cl.attempts + 1
		}
		err = w.handle(cl.ctx, msgs)
	}
	if err != nil {
		pause = w.failed(cl, n, err)
		w.unreserve(n, 0)
		return pause
	}
	cl.pending, cl.attempts, cl.failures, cl.verdict = cl.pending[n:], 0, 0, nil
	done := cl.done.Add(int64(n))
	w.unreserve(n, n)
	if w.commitEachRecord {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.schedule(cl)
		w.waitFor(cl, func() bool { return cl.committed >= done })
	}
	return 0
}

// failed decides what follows an error with the first n pending records.
func (w *worker) failed(cl *claim, n int, err error) (pause time.Duration) {
	if stop, ok := errors.AsType[stopError](err); ok {
		w.stop(stop.err)
		return 0
	}
	if cl.ctx.Err() != nil { // no fault of the record's
		return 0
	}
	m := &cl.pending[0]
	log := w.client.log.With("group", w.group, "topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "error", err)
	if _, outage := errors.AsType[outageError](err); !outage {
		if n > 1 {
			log.Warn("a batch failed; trying its records one at a time", "records", n)
			cl.singly = true
			return 0
		}
		cl.attempts++
		log = log.With("attempt", cl.attempts)
		if cl.attempts == w.attempts {
			if cl.verdict = err; w.deadLetter == "" {
				w.stop(fmt.Errorf("gave up on topic %q partition %d offset %d after attempt %d, and there is no dead-letter topic: %w",
					m.Topic, m.Partition, m.Offset, cl.attempts, err))
			}
			return 0
		}
	}
	cl.failures++
	pause = backoff(w.firstPause, w.mostPause, cl.failures)
	log.Warn("a record failed; it will be tried again", "in", pause.Round(time.Millisecond))
	return pause
}

// reserve returns how many of n records the limit allows. If other workers hold
// all that is left of it, it waits to see whether they fail.
func (w *worker) reserve(cl *claim, n int) int {
	if w.limit == 0 {
		return n
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waitFor(cl, func() bool { return w.left > w.reserved }); cl.halted.Load() {
		return 0
	}
	n = int(min(int64(n), w.left-w.reserved))
	w.reserved += int64(n)
	return n
}

func (w *worker) unreserve(n, handled int) {
	if w.limit == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved -= int64(n)
	if w.left -= int64(handled); w.left == 0 {
		w.stopLocked(nil)
	}
	w.progress.Broadcast()
}
