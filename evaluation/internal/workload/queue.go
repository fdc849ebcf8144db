package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// busyWorkers is how many workers take from a backlog.
const busyWorkers = 16

// A queue is a topic of jobs, its producers, and the record of which jobs have run.
type queue struct {
	Cell
	server    system.Queue
	fleet     *fleet
	postponed int // jobs that have run, and wait to be retried

	mu    sync.Mutex // guards check while workers run
	check *checker
}

// onQueue gives a measurement a new queue, which holds one batch from each producer.
func onQueue(producers shape, measure func(context.Context, *queue) (result.Values, error)) func(context.Context, Cell) (result.Values, error) {
	return func(ctx context.Context, c Cell) (_ result.Values, err error) {
		server, ok := c.Client.(system.Queue)
		if !ok {
			return nil, fmt.Errorf("%s has no queues of jobs", c.System.Name)
		}
		c.Style = system.BulkStyle
		c.newTopic(producers)
		if err := c.Client.Create(ctx, c.topic); err != nil {
			return nil, fmt.Errorf("making a topic: %w", err)
		}
		defer func() { err = errors.Join(err, c.Client.Delete(ctx, c.topic)) }()
		q := &queue{Cell: c, server: server, check: newChecker(c.topic, c.connections)}
		q.check.ordered = false
		if q.fleet, err = connect(ctx, c); err != nil {
			return nil, err
		}
		values, err := measure(ctx, q)
		return values, errors.Join(err, q.fleet.close())
	}
}

// backlog is how many jobs have yet to run.
func (q *queue) backlog() int { return q.fleet.total() - q.check.count }

// fillTo adds jobs until the backlog is that long.
func (q *queue) fillTo(ctx context.Context, backlog int) error {
	jobs := backlog - q.backlog()
	return q.fleet.each(func(i int) error {
		for left := (jobs + i) / q.connections; left > 0; left -= q.batch {
			if err := q.fleet.send(ctx, i, min(left, q.batch)); err != nil {
				return err
			}
		}
		return nil
	})
}

// ran records that a job has run. It gives the job's number and how many have run
// in all, or false if the job was altered or has run before.
func (q *queue) ran(value []byte) (number, count int, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	number, ok = q.check.add(value)
	return number, q.check.count, ok
}

// A shift is when the workers ran their jobs.
type shift struct {
	first time.Time // any worker had a job
	began time.Time // every worker had one
	ended time.Time // the last job ran
}

func (s shift) took() time.Duration { return s.ended.Sub(s.began) }

// work has busyWorkers run so many jobs, and then checks that the server has their
// acknowledgements. Each worker holds its first job until all have one, so that
// no system is timed while it connects.
func (q *queue) work(ctx context.Context, w system.Worker, jobs int) (s shift, _ error) {
	w.Confirms = q.System.Confirms
	working, stop := context.WithCancel(ctx)
	defer stop()
	workers, working := errgroup.WithContext(working)
	goal := q.check.count + jobs
	arrived, start := make(chan struct{}, busyWorkers), make(chan struct{})
	for range busyWorkers {
		workers.Go(func() error {
			started := false
			return q.server.Work(working, q.topic, w, func(value []byte) {
				if !started {
					started = true
					arrived <- struct{}{}
					<-start
				}
				switch _, count, ok := q.ran(value); {
				case !ok:
					stop()
				case count == goal:
					s.ended = time.Now()
					stop()
				}
			})
		})
	}
	for i := range busyWorkers {
		select {
		case <-arrived:
		case <-working.Done():
		}
		if i == 0 {
			s.first = time.Now()
		}
	}
	s.began = time.Now()
	close(start)
	if err := errors.Join(workers.Wait(), ctx.Err(), q.check.err); err != nil {
		return s, fmt.Errorf("with %d jobs to go: %w", goal-q.check.count, err)
	}
	if w.Postpones {
		q.postponed += jobs
	}
	return s, q.checkAcknowledged(ctx)
}

// checkAcknowledged compares the server's count of unfinished jobs with the queue's own.
// If the backlog is empty, it also checks that every job that was produced has run.
func (q *queue) checkAcknowledged(ctx context.Context) error {
	if q.backlog() == 0 {
		if err := q.check.verdict(q.fleet.acked, nil); err != nil {
			return err
		}
	}
	return awaitCount(ctx, "unfinished jobs", q.backlog()+q.postponed, func() (int, error) { return q.server.Unfinished(ctx, q.topic) })
}

// awaitCount asks the server for a count until it is as wanted.
func awaitCount(ctx context.Context, what string, want int, count func() (int, error)) error {
	patience, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		got, err := count()
		if err != nil || got == want {
			return err
		}
		select {
		case <-patience.Done():
			return fmt.Errorf("the server counts %d %s, and should count %d", got, what, want)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
