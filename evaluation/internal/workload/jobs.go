package workload

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

// jobWorkloads make their own topics. Only the first two are for peers as well as Weir.
func jobWorkloads() []Workload {
	single := shape{1, 1, 100, 1}
	return []Workload{
		{Name: "jobs-1", run: onQueue(busiest, drain(1))},
		{Name: "jobs-100", run: onQueue(busiest, drain(100))},
		{Name: "retries-50k", run: onQueue(busiest, drainBesideRetries(50_000))},
		{Name: "backlog-10k", Fresh: true, run: onQueue(busiest, startOnBacklog(10_000, 10_000))},
		{Name: "backlog-10M", Fresh: true, run: onQueue(busiest, startOnBacklog(10_000_000, 10_000))},
		{Name: "idle-ordered", Fresh: true, run: onQueue(single, idleOrdered)},
		{Name: "idle-workers", Fresh: true, run: onQueue(single, idleWorkers(1000))},
		{Name: "idle-silent", Fresh: true, run: onQueue(single, silentWorkers(1000))},
	}
}

// drain times workers that empty a backlog, batch jobs at a time. The systems' rates
// differ a hundredfold, so a short backlog comes first, to warm up and to size the next.
// Backlogs of about a duration's work follow, until most of the duration has been timed.
// If that is a second or more, they also go on until Weir has taken a snapshot of its queues.
func drain(batch int) func(context.Context, *queue) (result.Values, error) {
	return func(ctx context.Context, q *queue) (result.Values, error) {
		least := max(100, 8*batch) * busyWorkers // enough that each worker gets some
		warmUp, err := q.fillAndEmpty(ctx, batch, least)
		if err != nil {
			return nil, err
		}
		backlog := max(least, int(float64(least)*q.Duration.Seconds()/warmUp.Seconds()))
		oldest := q.oldestQueuesFile()
		lacksSnapshot := func() bool { return q.Duration >= time.Second && oldest != "" && oldest == q.oldestQueuesFile() }
		var jobs int
		var total time.Duration
		for total < q.Duration*3/4 || lacksSnapshot() {
			took, err := q.fillAndEmpty(ctx, batch, backlog)
			if err != nil {
				return nil, err
			}
			jobs += backlog
			total += took
		}
		return timing(jobs, total, nil), nil
	}
}

// fillAndEmpty makes a backlog, and gives the time in which the workers ran it.
func (q *queue) fillAndEmpty(ctx context.Context, batch, backlog int) (time.Duration, error) {
	if err := q.fillTo(ctx, backlog); err != nil {
		return 0, err
	}
	q.Process.Settle()
	s, err := q.work(ctx, system.Worker{Batch: batch}, backlog)
	return s.took(), err
}

// oldestQueuesFile names the first segment of Weir's __queues, which each snapshot
// removes. It is empty for a peer, which has no such log.
func (q *queue) oldestQueuesFile() string {
	segments, _ := filepath.Glob(filepath.Join(q.Process.Dir, datadir.QueuesName, "*"+commitlog.SegmentSuffix)) // the pattern is sound
	if len(segments) == 0 {
		return ""
	}
	return segments[0]
}

// drainBesideRetries is drain(1), after so many earlier jobs of the queue have failed.
func drainBesideRetries(waiting int) func(context.Context, *queue) (result.Values, error) {
	return func(ctx context.Context, q *queue) (result.Values, error) {
		if err := q.fillTo(ctx, waiting); err != nil {
			return nil, err
		}
		if _, err := q.work(ctx, system.Worker{Batch: 100, Postpones: true}, waiting); err != nil {
			return nil, err
		}
		return drain(1)(ctx, q)
	}
}

// startOnBacklog starts the broker on a backlog, and has workers run its first jobs one
// at a time. It gives the time from the broker's exec until a worker had a job, the
// rate, and the broker's peak memory. These are brief, so each is the median of five.
func startOnBacklog(backlog, jobs int) func(context.Context, *queue) (result.Values, error) {
	return func(ctx context.Context, q *queue) (result.Values, error) {
		var starts, rates, peaks []float64
		for range 5 {
			if err := q.fillTo(ctx, backlog); err != nil {
				return nil, err
			}
			q.Process.Stop()
			if err := Flush(q.Process.Dir); err != nil {
				return nil, err
			}
			if err := q.Env.Restart(ctx, q.System.Server, q.Process); err != nil {
				return nil, err
			}
			answered := time.Now()
			s, err := q.work(ctx, system.Worker{Batch: 1}, jobs)
			if err != nil {
				return nil, err
			}
			_, peak := q.Process.Memory()
			if peak == 0 {
				return nil, errors.New("the server's memory cannot be read from /proc")
			}
			starts = append(starts, ms(q.Process.StartTime+s.first.Sub(answered)))
			rates = append(rates, timing(jobs, s.took(), nil)[result.Rate])
			peaks = append(peaks, float64(peak)/1e6)
		}
		return result.Values{
			result.Start:  result.Summarize(starts).Median,
			result.Rate:   result.Summarize(rates).Median,
			result.Loaded: result.Summarize(peaks).Median,
		}, nil
	}
}
