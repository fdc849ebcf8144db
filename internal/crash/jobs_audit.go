package crash

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/jobcheck"
)

// audit reads all that the broker holds, and has the checker judge it.
func (r *jobRun) audit(ctx context.Context) (s jobcheck.State, err error) {
	for _, read := range []func(context.Context, *jobcheck.State) error{r.readWaiting, r.readGroup, r.readJobs, r.readBlocked, r.readLetters} {
		if err := read(ctx, &s); err != nil {
			return s, fmt.Errorf("read back: %w", err)
		}
	}
	r.ledger.Audit(s)
	problems, err := r.admin.Health(ctx)
	if err != nil {
		return s, err
	}
	for _, problem := range problems {
		r.ledger.Violate(jobcheck.BrokerWorks, "the broker is not healthy: %s", problem)
	}
	return s, r.verdict()
}

func (r *jobRun) readWaiting(ctx context.Context, s *jobcheck.State) error {
	for record, err := range r.admin.ListScheduled(ctx, jobTopic) {
		if err != nil {
			return err
		}
		s.Waiting = append(s.Waiting, record.Value)
	}
	return nil
}

func (r *jobRun) readGroup(ctx context.Context, s *jobcheck.State) error {
	info, err := r.admin.DescribeGroup(ctx, jobGroup)
	for _, q := range info.Queues {
		s.Settings = jobcheck.Settings{Attempts: q.Attempts, DeadLetter: q.DeadLetter}
		s.Pending, s.Explained = int(q.Running+q.Waiting+q.Failed+q.HeldByKey), strings.Contains(q.Problem, "max-pending")
	}
	for _, p := range info.Partitions {
		s.Partitions = append(s.Partitions, jobcheck.Partition{Committed: p.Committed, Lag: p.Lag, Missed: p.Missed})
	}
	return err
}

func (r *jobRun) readJobs(ctx context.Context, s *jobcheck.State) error {
	dropping := weir.OnGap(func(weir.Gap) error { return nil }) // any other gap shows as missing records
	for m, err := range r.admin.Read(ctx, jobTopic, weir.UntilEnd(), dropping) {
		if err != nil {
			return err
		}
		s.Records = append(s.Records, seen(m))
	}
	_, partitions, err := r.admin.DescribeTopic(ctx, jobTopic) // after the read, as the starts may have moved during it
	for _, p := range partitions {
		s.Starts = append(s.Starts, p.Start)
		r.result.dropped = r.result.dropped || p.Start > 0
	}
	return err
}

func seen(m weir.Message) jobcheck.Record {
	return jobcheck.Record{Place: jobcheck.Place{Partition: m.Partition, Offset: m.Offset}, Key: m.Key, Value: m.Value, Seen: time.Now().UnixMilli()}
}

func (r *jobRun) readBlocked(ctx context.Context, s *jobcheck.State) error {
	pending, err := r.admin.ListPending(ctx, jobGroup, jobTopic)
	for _, p := range pending {
		s.Blocked = append(s.Blocked, jobcheck.Place{Partition: p.Partition, Offset: p.Offset})
	}
	return err
}

func (r *jobRun) readLetters(ctx context.Context, s *jobcheck.State) error {
	for m, err := range r.admin.Read(ctx, deadTopic, weir.UntilEnd()) {
		if err != nil {
			return err
		}
		letter := jobcheck.Letter{Key: m.Key, Value: m.Value, Headers: map[string]string{}, Seen: time.Now().UnixMilli()}
		for _, h := range m.Headers {
			letter.Headers[h.Key] = string(h.Value)
		}
		s.Letters = append(s.Letters, letter)
	}
	return nil
}
