package client_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/wire"
)

// eachStrategy runs a test once for each way to commit.
func eachStrategy(t *testing.T, test func(t *testing.T, r *rig, strategy weir.Option)) {
	t.Helper()
	t.Parallel()
	for name, strategy := range map[string]weir.Option{
		"batch":  weir.Attempts(0), // an option that changes nothing
		"record": weir.CommitEachRecord(),
		"timer":  weir.CommitEvery(10 * time.Millisecond),
	} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t), strategy) })
	}
}

func TestAGroupGoesOnWhereItStopped(t *testing.T) {
	eachStrategy(t, func(t *testing.T, r *rig, strategy weir.Option) {
		r.create("t", weir.Partitions(4))
		r.put("t", keyed(numbered(0, 200)))
		first := r.drain("t", strategy, weir.Limit(77), weir.Concurrency(3), weir.BatchSize(10))
		if len(first) != 77 || r.committed() != 77 {
			t.Fatalf("with a limit of 77, %d were handled and %d committed", len(first), r.committed())
		}
		equal(t, "two runs", sorted(append(first, r.drain("t", strategy)...)), span(0, 200))
		equal(t, "a third run", r.drain("t", strategy), nil)
	})
}

func TestNoCommitRunsAheadOfTheHandler(t *testing.T) {
	eachStrategy(t, func(t *testing.T, r *rig, strategy weir.Option) {
		r.put("t", numbered(0, 200))
		var handled atomic.Int64
		r.proxy.setTap(func(kind wire.Type, body []byte) {
			var commit wire.Commit
			if kind == wire.TypeCommit && wire.Decode(body, &commit) == nil && commit.Offsets[0].Offset > handled.Load() {
				t.Errorf("offset %d was committed with %d handled", commit.Offsets[0].Offset, handled.Load())
			}
		})
		leave := r.member(r.Client, func(ctx context.Context, m weir.Message) error {
			if m.Offset == 150 {
				<-ctx.Done()
				return ctx.Err()
			}
			handled.Add(1)
			return nil
		}, strategy, weir.BatchSize(20), weir.Attempts(1))
		r.until("commits catch up", func() bool { return r.committed() >= 140 && handled.Load() == 150 })
		r.ok(leave())
		r.proxy.setTap(nil)
		equal(t, "the rest", r.drain("t"), span(150, 200))
	})
}

func TestCommitEachRecordWaitsForTheDisk(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 20))
	r.ok(r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
		if info, err := r.DescribeGroup(r.ctx, "g"); err != nil || info.Partitions[0].Committed != m.Offset {
			t.Errorf("at offset %d the group is at %v (%v)", m.Offset, info.Partitions, err)
		}
		return nil
	}, weir.CommitEachRecord(), weir.UntilEnd()))
}

func TestAnOriginAppliesOnlyWithNoCommit(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	equal(t, "at first", r.drain("t", weir.FromEnd()), nil)
	r.put("t", numbered(10, 20))
	equal(t, "later", r.drain("t", weir.FromEnd()), span(10, 20))
}

func TestPartitionsAreHandledSideBySideAndEachInOrder(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(3))
	for p := range 3 {
		r.put("t", into(p, numbered(0, 300)))
	}
	var together sync.WaitGroup
	together.Add(3)
	var got [3][]int // the race detector would see two calls at once for one partition
	r.ok(r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
		if m.Offset == 0 {
			together.Done()
			together.Wait()
		}
		got[m.Partition] = append(got[m.Partition], number(m))
		return nil
	}, weir.Concurrency(8), weir.BatchSize(7), weir.UntilEnd()))
	for p := range got {
		equal(t, "a partition", got[p], span(0, 300))
	}
}

func TestJoinsAndLeavesRepeatNothing(t *testing.T) {
	eachStrategy(t, func(t *testing.T, r *rig, strategy weir.Option) {
		r.create("t", weir.Partitions(6))
		var got seen
		handle := func(ctx context.Context, m weir.Message) error {
			time.Sleep(50 * time.Microsecond) // so that hand-overs fall in the middle of batches
			return got.handle(ctx, m)
		}
		var leaves []func() error
		for round := range 8 {
			r.put("t", keyed(numbered(round*100, (round+1)*100)))
			leaves = append(leaves, r.member(r.Client, handle, strategy, weir.Concurrency(2)))
			if len(leaves) > 3 {
				r.ok(leaves[0]())
				leaves = leaves[1:]
			}
			r.until("the group settles", func() bool { return r.owners() == len(leaves) })
		}
		r.until("all is committed", func() bool { return r.committed() == 800 })
		equal(t, "handled", sorted(got.list()), span(0, 800))
	})
}

func TestUntilEndWaitsForTheWholeGroup(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(2))
	var got seen
	goOn := make(chan struct{})
	r.member(r.Client, func(ctx context.Context, m weir.Message) error { <-goOn; return got.handle(ctx, m) })
	release := sync.OnceFunc(func() { close(goOn) })
	defer release()
	r.until("it has joined", func() bool { return r.owners() == 1 })
	r.put("t", keyed(numbered(0, 20)))

	other, proxy := r.dial()
	result := background(func() error { return other.Consume(r.ctx, "g", []string{"t"}, got.handle, weir.UntilEnd()) })
	r.until("it has asked twice", func() bool { return proxy.count(wire.TypeDescribeGroup) >= 2 })
	release()
	r.ok(receive(r, result))
	if r.committed() != 20 {
		t.Errorf("it returned with %d committed", r.committed())
	}
	equal(t, "handled", sorted(got.list()), span(0, 20))
}

func TestStopEndsConsumeAndCountsNoAttempt(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	for _, reason := range []error{errors.New("broken pipe"), nil} {
		err := r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
			if m.Offset == 4 {
				return fmt.Errorf("wrapped: %w", weir.Stop(reason))
			}
			return nil
		}, weir.Attempts(1), weir.DeadLetter("dead"))
		if !errors.Is(err, reason) || r.committed() != 4 {
			t.Fatalf("Consume returned %v with %d committed", err, r.committed())
		}
	}
}

func TestAFailingRecordHoldsUpOnlyItsPartition(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(2))
	r.put("t", into(0, numbered(-2, 0)))
	var got, failed seen
	r.member(r.Client, func(ctx context.Context, m weir.Message) error {
		if m.Partition == 0 {
			return errors.Join(failed.handle(ctx, m), errors.New("no good"))
		}
		return got.handle(ctx, m)
	}, weir.Backoff(time.Hour, time.Hour))
	r.untilLogged("no good")
	r.put("t", into(1, numbered(0, 10)))
	r.until("the other partition is committed", func() bool { return r.committed() == 10 })
	equal(t, "handled", got.list(), span(0, 10))
	equal(t, "tried", failed.list(), []int{-2})
}

func TestOutagesCountNoAttempt(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 5))
	var sizes []int
	r.ok(r.ConsumeBatches(r.ctx, "g", []string{"t"}, func(_ context.Context, msgs []weir.Message) error {
		sizes = append(sizes, len(msgs))
		if len(sizes) < 4 && msgs[0].Attempt == 1 {
			clear(msgs) // the slice is the handler's own
			return weir.Outage(errors.New("the database is away"))
		}
		return weir.Outage(nil)
	}, weir.Attempts(1), weir.Backoff(time.Millisecond, time.Millisecond), weir.UntilEnd()))
	equal(t, "batches", sizes, []int{5, 5, 5, 5})
}

func TestAFailedBatchIsTriedRecordByRecord(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 4))
	var calls []string
	r.ok(r.ConsumeBatches(r.ctx, "g", []string{"t"}, func(_ context.Context, msgs []weir.Message) error {
		calls = append(calls, fmt.Sprintf("%d+%d", msgs[0].Offset, len(msgs)))
		if slices.ContainsFunc(msgs, func(m weir.Message) bool { return m.Offset == 2 }) {
			return errors.New("no good")
		}
		return nil
	}, weir.Attempts(2), weir.DeadLetter("dead"), weir.Backoff(time.Millisecond, time.Millisecond), weir.UntilEnd()))
	equal(t, "calls", calls, []string{"0+4", "0+1", "1+1", "2+1", "2+1", "3+1"})
	equal(t, "dead letters", r.numbers("dead"), []int{2})
}

func TestAMemberFollowsItsTopicAndOutlastsTheBroker(t *testing.T) {
	r := newRig(t)
	var got seen
	leave := r.member(r.Client, got.handle, weir.FromEnd())
	r.untilLogged("waiting for the topic")
	r.until("it has joined", func() bool { return len(r.group().Members) == 1 })
	r.put("t", numbered(0, 10))
	r.until("the first are committed", func() bool { return r.committed() == 10 })

	r.powerCut()
	r.until("it has joined again", func() bool { return r.owners() == 1 })
	_, err := r.AlterTopic(r.ctx, "t", weir.Partitions(2))
	r.ok(err)
	r.put("t", into(1, numbered(10, 20)))
	r.until("the new partition is committed", func() bool { return r.committed() == 20 })

	r.ok(r.DeleteTopic(r.ctx, "t"))
	r.put("t", numbered(20, 25))
	r.until("the new topic is committed", func() bool { return r.committed() == 5 })
	r.ok(leave())
	equal(t, "handled", got.list(), span(0, 25))
	wantText(t, r.log, "deleted and made again")
}

func TestDeletingAGroupEndsItsMembers(t *testing.T) {
	r := newRig(t)
	r.create("t")
	result := background(func() error { return r.Consume(r.ctx, "g", []string{"t"}, new(seen).handle) })
	r.until("it has joined", func() bool { return r.owners() == 1 })
	r.ok(r.DeleteGroup(r.ctx, "g"))
	wantErr(t, receive(r, result), weir.ErrUnknownGroup)
}

func TestALastCommitThatFailsIsReported(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 5))
	err := r.Consume(r.ctx, "g", []string{"t"}, func(ctx context.Context, _ weir.Message) error {
		r.proxy.cut()
		<-ctx.Done()
		return nil
	}, weir.Limit(1))
	wantErr(t, err, weir.ErrOutcomeUnknown, weir.ErrUnavailable)
	equal(t, "the next run", r.drain("t"), span(0, 5))
}

func TestAHandlerThatEndsItsGoroutineEndsConsume(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	var calls atomic.Int64
	err := r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
		if m.Offset == 4 && calls.Add(1) == 1 {
			runtime.Goexit() // as t.Fatal does
		}
		return nil
	}, weir.UntilEnd())
	wantText(t, err, "Goexit")
	equal(t, "committed", []int{r.committed()}, []int{4})
}
