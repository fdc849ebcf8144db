package workload

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// jobSpacing gives 500 jobs a second, so that each finds the workers idle.
const jobSpacing = 2 * time.Millisecond

// A jobStart says when the job of that number reached a handler.
type jobStart struct {
	number int
	at     time.Time
}

// idleOrdered gives the time that a record takes to reach the one member of an ordered group.
func idleOrdered(ctx context.Context, q *queue) (result.Values, error) {
	consume := func(ctx context.Context, run func([]byte)) error {
		err := q.Client.Consume(ctx, q.topic, func(value []byte) bool {
			run(value)
			return true
		})
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	return q.withIdle(ctx, 1, consume, q.timeStarts)
}

// idleWorkers gives what idle workers cost the broker, and the time that a job takes to reach one.
func idleWorkers(count int) func(context.Context, *queue) (result.Values, error) {
	return func(ctx context.Context, q *queue) (result.Values, error) {
		return q.withIdle(ctx, count, q.worker(system.Worker{Batch: 1}), func(ctx context.Context, starts <-chan jobStart) (result.Values, error) {
			values, err := q.idleCost()
			if err != nil {
				return nil, err
			}
			waits, err := q.timeStarts(ctx, starts)
			maps.Copy(values, waits)
			return values, err
		})
	}
}

// silentWorkers gives what idle workers cost the broker while no heartbeat is due.
// A job must still reach one of them afterwards.
func silentWorkers(count int) func(context.Context, *queue) (result.Values, error) {
	return func(ctx context.Context, q *queue) (result.Values, error) {
		return q.withIdle(ctx, count, q.worker(system.Worker{Batch: 1, Silent: true}), func(ctx context.Context, starts <-chan jobStart) (result.Values, error) {
			values, err := q.idleCost()
			if err := errors.Join(err, q.fleet.send(ctx, 0, 1)); err != nil {
				return nil, err
			}
			_, err = nextStart(ctx, starts)
			return values, err
		})
	}
}

// A member works or consumes until ctx ends.
type member func(ctx context.Context, run func(value []byte)) error

func (q *queue) worker(w system.Worker) member {
	return func(ctx context.Context, run func([]byte)) error { return q.server.Work(ctx, q.topic, w, run) }
}

// withIdle calls measure once so many members have joined, and have run the queue's first job.
func (q *queue) withIdle(ctx context.Context, count int, join member, measure func(context.Context, <-chan jobStart) (result.Values, error)) (_ result.Values, err error) {
	ctx, stop := context.WithCancel(ctx)
	members, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		err = errors.Join(err, members.Wait(), q.check.verdict(q.fleet.acked, nil))
	}()
	starts := make(chan jobStart, 1+q.Duration/jobSpacing+1) // room for every job, so that no handler waits
	for range count {
		members.Go(func() error {
			return join(ctx, func(value []byte) {
				at := time.Now()
				if number, _, ok := q.ran(value); ok {
					starts <- jobStart{number, at}
				} else {
					stop()
				}
			})
		})
	}
	if _, err := nextStart(ctx, starts); err != nil {
		return nil, err
	}
	err = awaitCount(ctx, "members", count, func() (int, error) {
		group, err := system.DescribeWeirGroup(ctx, q.Process.Addr, q.topic)
		return len(group.Members), err
	})
	if err != nil {
		return nil, err
	}
	time.Sleep(q.Duration / 2) // the first job's acknowledgement is still to be confirmed
	q.Process.Settle()
	return measure(ctx, starts)
}

func nextStart(ctx context.Context, starts <-chan jobStart) (jobStart, error) {
	select {
	case start := <-starts:
		return start, nil
	case <-ctx.Done():
		return jobStart{}, ctx.Err()
	}
}

// idleCost gives the broker's processor time and traffic, over three times the duration.
func (q *queue) idleCost() (result.Values, error) {
	window := 3 * q.Duration
	sentBefore, receivedBefore, err1 := q.Process.Traffic()
	busyBefore, err2 := q.Process.CPUTime()
	time.Sleep(window)
	busy, err3 := q.Process.CPUTime()
	sent, received, err4 := q.Process.Traffic()
	memory, _ := q.Process.Memory()
	return result.Values{
		result.CPU:     ms(busy-busyBefore) / window.Seconds(),
		result.Traffic: float64(sent+received-sentBefore-receivedBefore) / window.Seconds(),
		result.Idle:    float64(memory) / 1e6,
	}, errors.Join(err1, err2, err3, err4)
}

// timeStarts sends jobs at a fixed rate, and times each from when it was due until its handler ran.
func (q *queue) timeStarts(ctx context.Context, starts <-chan jobStart) (result.Values, error) {
	waits := make([]time.Duration, q.Duration/jobSpacing)
	began := time.Now()
	if err := q.fleet.pace(ctx, began, jobSpacing, len(waits), func() {}); err != nil {
		return nil, err
	}
	for i := range waits {
		start, err := nextStart(ctx, starts)
		if err != nil {
			return nil, err
		}
		waits[i] = start.at.Sub(began) - time.Duration(start.number)*jobSpacing
	}
	values := timing(len(waits), time.Since(began), waits)
	delete(values, result.Rate) // it is fixed
	return values, nil
}
