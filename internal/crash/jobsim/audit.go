package jobsim

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/record"
)

// audit reads all that the broker holds, and has the checker judge it.
func (w *world) audit() (s jobcheck.State, err error) {
	for _, read := range []func(*jobcheck.State) error{w.readWaiting, w.readGroup, w.readJobs, w.readBlocked, w.readLetters} {
		if err := read(&s); err != nil {
			return s, err
		}
	}
	if damage := w.broker.Damage(); len(damage) > 0 {
		return s, fmt.Errorf("the broker reports damage: %w", damage[0])
	}
	w.ledger.Audit(s)
	return s, nil
}

func (w *world) waiting() ([]broker.ScheduledRecord, error) {
	return w.broker.Scheduled(w.topic, broker.ScheduledPosition{}, 1000, 1<<20) // more than a workload makes
}

func (w *world) readWaiting(s *jobcheck.State) error {
	waiting, err := w.waiting()
	for _, r := range waiting {
		s.Waiting = append(s.Waiting, r.Value)
	}
	return err
}

func (w *world) readGroup(s *jobcheck.State) error {
	view, err := w.broker.Group(group)
	for _, q := range view.Queues {
		s.Settings = jobcheck.Settings{Attempts: int(q.Attempts), DeadLetter: q.DeadLetter}
		s.Pending, s.Explained = q.Running+q.Waiting+q.Failed+q.HeldByKey, strings.Contains(q.Problem, "max-pending")
	}
	for _, p := range view.Partitions {
		s.Partitions = append(s.Partitions, jobcheck.Partition{Committed: p.Committed, Lag: p.Lag, Missed: p.Missed})
	}
	return err
}

func (w *world) readJobs(s *jobcheck.State) error {
	for _, p := range w.topic.Partitions() {
		start, err := readPartition(p, func(offset int64, r record.Record) {
			at := jobcheck.Place{Partition: int(p.Index), Offset: offset}
			s.Records = append(s.Records, jobcheck.Record{Place: at, Key: r.Key, Value: r.Value, Seen: w.clock.Wall()})
		})
		if err != nil {
			return err
		}
		s.Starts = append(s.Starts, start)
	}
	return nil
}

func (w *world) readBlocked(s *jobcheck.State) error {
	return w.broker.Pending(group, func(string) bool { return true }, func(r broker.PendingRecord) error {
		if r.State != dispatch.Waiting || r.Due >= w.clock.Wall() {
			s.Blocked = append(s.Blocked, jobcheck.Place{Partition: int(r.Partition), Offset: r.Offset})
		}
		return nil
	})
}

func (w *world) readLetters(s *jobcheck.State) error {
	t, err := w.broker.Topic(deadTopic)
	if err != nil {
		return err
	}
	_, err = readPartition(t.Partitions()[0], func(_ int64, r record.Record) {
		letter := jobcheck.Letter{Key: r.Key, Value: r.Value, Headers: map[string]string{}, Seen: w.clock.Wall()}
		for _, h := range r.Headers {
			letter.Headers[string(h.Name)] = string(h.Value)
		}
		s.Letters = append(s.Letters, letter)
	})
	return err
}

// readPartition shows every record that a consumer could read, and returns where they start.
func readPartition(p *broker.Partition, show func(offset int64, r record.Record)) (start int64, err error) {
	start, end := p.Range()
	for next := start; next < end; {
		span, err := p.Read(next, 1<<20)
		if err != nil {
			if moved, _ := p.Range(); moved > next { // finished records were dropped just now
				start, next = moved, moved
				continue
			}
			return 0, err
		}
		data, err := span.AppendTo(nil)
		span.Close()
		for len(data) > 0 && err == nil {
			var batch record.Batch
			if batch, data, err = record.Split(data); err == nil {
				next = showBatch(batch, next, show)
			}
		}
		if err != nil {
			return 0, err
		}
	}
	return start, nil
}

// showBatch shows a batch's records from an offset on, and returns its end.
func showBatch(batch record.Batch, from int64, show func(int64, record.Record)) int64 {
	records := batch.Records()
	for offset := batch.Offset(); ; offset++ {
		var r record.Record
		if !records.Next(&r) {
			return batch.End()
		}
		if offset >= from {
			show(offset, r)
		}
	}
}

// drain runs every job that is left, until the group has no lag. The last audit
// then finds any record that the group passed over.
func (w *world) drain(ctx context.Context) error {
	if err := w.leave(ctx); err != nil {
		return err
	}
	for w.sound() && !w.fault.pending() {
		for len(w.held) > 0 {
			if err := w.answerHeld(ctx, 0, dispatch.Done, true); err != nil {
				return err
			}
		}
		count, err := w.takeLeases(ctx, 100)
		if err != nil {
			return err
		}
		if count > 0 {
			continue
		}
		if done, err := w.prod(ctx); done || err != nil {
			return err
		}
	}
	return errors.New("the queue was not drained")
}

// prod lets all that waits fall due, and retries what has failed with nowhere to go. It reports whether nothing is left.
func (w *world) prod(ctx context.Context) (done bool, err error) {
	if err := w.pass(longestPause); err != nil {
		return false, err
	}
	for _, p := range w.topic.Partitions() {
		if _, _, err := p.SyncedRange(ctx); err != nil {
			return false, err
		}
	}
	if err := w.broker.SyncQueues(ctx); err != nil {
		return false, err
	}
	state, err := w.audit()
	if err != nil || state.Lag() == 0 {
		return true, err
	}
	for _, at := range state.Blocked {
		if state.Settings.DeadLetter == "" {
			err = errors.Join(err, w.retryAt(ctx, at))
		}
	}
	return false, errors.Join(err, ctx.Err())
}

// verify gives a copy of the crashed disk to `weir verify`, which must find no damage.
func (w *world) verify() {
	disk := w.disk.Kill()
	if _, err := disk.List(filepath.Join(dataDir, datadir.TopicsName)); err != nil {
		return // it is not a data directory yet
	}
	report, err := offline.Verify(disk, dataDir)
	if err == nil {
		err = report.Err()
	}
	if err != nil {
		w.ledger.Violate(jobcheck.BrokerWorks, "verify: %v", err)
	}
}
