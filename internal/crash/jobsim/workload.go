package jobsim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	topic     = "jobs"
	deadTopic = "jobs.dead"
	group     = "workers"

	longestPause = 10 * time.Second     // of a backoff, a retry, or a scheduled job that falls due
	farOff       = 365 * 24 * time.Hour // the delay of a scheduled job that does not
)

// A plan is what stays the same throughout a trial.
type plan struct {
	rules jobcheck.Rules
	topic []settings.Value
}

func randomPlan(r *rand.Rand, modes []int64) plan {
	mode := pick(r, modes...)
	rules := jobcheck.Rules{Partitions: 1 + r.IntN(3), Fast: mode == settings.Fast, MaxPending: pick(r, 5, 1000, 1000)}
	values := append(durability(mode),
		settings.Value{Name: settings.Partitions, Value: int64(rules.Partitions)},
		settings.Value{Name: settings.SegmentBytes, Value: 4 << 10},
		settings.Value{Name: settings.DropFinished, Value: r.Int64N(2)})
	return plan{rules, values}
}

// durability gives fast mode so long an interval that it syncs only when something asks.
func durability(mode int64) []settings.Value {
	interval := int64(1)
	if mode == settings.Fast {
		interval = 60_000
	}
	return []settings.Value{{Name: settings.Durability, Value: mode}, {Name: settings.SyncIntervalMs, Value: interval}}
}

func (p plan) beginning() moment { return moment{disk: simfs.New(), ledger: jobcheck.New(p.rules)} }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// A step is something that a client or an operator does.
type step struct {
	name   string
	weight int
	do     func(*world, context.Context) error
}

func steps() []step {
	return []step{
		{"produce", 24, (*world).produce},
		{"schedule", 8, (*world).schedule},
		{"cancel", 4, (*world).cancel},
		{"wait", 10, (*world).wait},
		{"ask", 30, (*world).ask},
		{"lease", 30, (*world).lease},
		{"answer", 50, (*world).answer},
		{"answer late", 8, (*world).answerLate},
		{"lose a worker", 20, (*world).loseWorker},
		{"leave", 3, (*world).leave},
		{"retry", 3, (*world).retry},
		{"skip", 3, (*world).skip},
		{"seek", 2, (*world).seek},
		{"alter", 2, (*world).alter},
		{"change kind", 1, (*world).changeKind},
		{"delete group", 1, (*world).deleteGroup},
		{"delete topic", 1, (*world).deleteTopic},
		{"back up", 3, (*world).backUp},
		{"restart", 2, (*world).restart},
		{"fill the disk", 2, (*world).fill},
	}
}

func (w *world) chooseStep() step {
	var choices []step
	for _, s := range steps() {
		for range s.weight {
			choices = append(choices, s)
		}
	}
	return pick(w.rand, choices...)
}

// newJobs makes a batch of jobs that have one key, or none.
func (w *world) newJobs(due int64) ([]jobcheck.Job, record.Batch) {
	key, batch := pick(w.rand, "", "", "a", "b", "c"), record.Begin(nil)
	jobs := make([]jobcheck.Job, 1+w.rand.IntN(3))
	for i := range jobs {
		jobs[i] = w.ledger.NewJob(key, due)
		batch = batch.Append(&record.Record{Key: jobs[i].Key, Value: jobs[i].Value})
	}
	batch.Seal(0, 0, len(jobs))
	return jobs, batch
}

// await starts a request that is answered by a callback, and waits for its answer.
func await[T any](ctx context.Context, start func(done func(T, error))) (T, error) {
	type answer struct {
		value T
		err   error
	}
	answered := make(chan answer, 1)
	start(func(value T, err error) { answered <- answer{value, err} })
	select {
	case a := <-answered:
		return a.value, a.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// unlessFull drops a producer's error while the disk is full, so that the workers go on under it.
func (w *world) unlessFull(err error) error {
	if w.fullFor > 0 {
		return nil
	}
	return err
}

func (w *world) produce(context.Context) error {
	jobs, batch := w.newJobs(0)
	p := w.topic.Partitions()[w.rand.IntN(w.plan.rules.Partitions)]
	offset, err := await(w.ctx, func(done func(int64, error)) { w.broker.Produce(p, batch, broker.NoOldest, done) })
	if err != nil {
		return w.unlessFull(err)
	}
	for i, j := range jobs {
		at := jobcheck.Place{Partition: int(p.Index), Offset: offset + int64(i)}
		w.recorder.Answer(at.String(), "job %d is acknowledged, with key %q", j.ID, j.Key)
		w.ledger.Stored(j, at)
	}
	return nil
}

func (w *world) schedule(context.Context) error {
	delay := pick(w.rand, time.Second, 1500*time.Millisecond, 4*time.Second, farOff)
	due := w.clock.Wall() + delay.Milliseconds()
	jobs, batch := w.newJobs(due)
	when := pick(w.rand, broker.When{Delay: delay}, broker.When{At: time.UnixMilli(due)})
	_, err := await(w.ctx, func(done func(int64, error)) { w.broker.Schedule(w.topic, when, batch, nil, done) })
	if err != nil {
		return w.unlessFull(err)
	}
	for _, j := range jobs {
		w.recorder.Answer(fmt.Sprintf("job %d", j.ID), "scheduled with a delay of %v", delay)
		w.ledger.Scheduled(j.ID)
	}
	return nil
}

// cancel withdraws a job that is not due. One that is due may be in its topic
// already, if a crash came before it was marked so.
func (w *world) cancel(context.Context) error {
	waiting, err := w.waiting()
	if err != nil || len(waiting) == 0 {
		return err
	}
	r := pick(w.rand, waiting...)
	if r.Due <= w.clock.Wall() {
		return nil
	}
	id := jobcheck.IDOf(r.Value)
	w.ledger.Cancelling(id)
	was, err := w.broker.CancelScheduled(w.topic, r.ID)
	if err == nil {
		w.recorder.Answer(fmt.Sprintf("job %d", id), "the cancel is confirmed (it was waiting: %v)", was)
		w.ledger.Cancelled(id, was)
	}
	return err
}

func (w *world) wait(context.Context) error {
	return w.unlessFull(w.pass(pick(w.rand, 900*time.Millisecond, 1100*time.Millisecond, 3*time.Second)))
}

// pass moves the clock, and has the broker do what falls due.
func (w *world) pass(d time.Duration) error {
	w.clock.Add(int64(d))
	w.broker.Retain()
	w.broker.Upkeep()
	return w.broker.AppendDue()
}

// restart stops the broker cleanly, and starts another.
func (w *world) restart(context.Context) error {
	w.stop()
	if w.fault.pending() {
		return nil // afterFault starts the next
	}
	ctx, cancel := context.WithTimeout(w.ctx, patience) // the disk will have room
	defer cancel()
	return w.start(ctx)
}
