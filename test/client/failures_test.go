package client_test

// Faults that other brokers' consumers have shipped with.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/wire"
)

func TestAConsumerIsKilledInTheMiddleOfAFetch(t *testing.T) {
	eachStrategy(t, func(t *testing.T, r *rig, strategy weir.Option) {
		r.put("t", numbered(0, 1000))
		victim, proxy := r.dial()
		killed := make(chan struct{})
		r.member(victim, func(ctx context.Context, m weir.Message) error {
			if m.Offset < 500 {
				return nil
			}
			proxy.freeze(true) // it says nothing more
			proxy.cut()
			close(killed)
			<-ctx.Done()
			return ctx.Err()
		}, strategy)
		receive(r, killed)
		got := r.drain("t")
		if len(got) < 500 {
			t.Fatalf("only %d were delivered", len(got))
		}
		equal(t, "delivered", got, span(1000-len(got), 1000))
	})
}

func TestAFrozenMemberWakesAndCommits(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	frozen, proxy := r.dial()
	cancelled := make(chan struct{}, 1)
	leave := r.member(frozen, func(ctx context.Context, m weir.Message) error {
		if m.Offset == 0 {
			proxy.freeze(true) // its commit of this record is held
			return nil
		}
		<-ctx.Done()
		cancelled <- struct{}{}
		return ctx.Err()
	}, weir.SessionTimeout(time.Second), weir.BatchSize(1))
	r.until("its commit is on the way", func() bool { return proxy.count(wire.TypeCommit) == 1 })

	equal(t, "its successor got", r.drain("t"), span(0, 10))
	receive(r, cancelled)
	proxy.freeze(false)
	r.until("it has joined again", func() bool { return proxy.count(wire.TypeJoin) > 1 && r.owners() == 1 })
	r.ok(leave())
	if r.committed() != 10 {
		t.Errorf("the late commit put the group back to %d", r.committed())
	}
}

func TestASlowHandlerKeepsItsPartitions(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 2))
	const session = 1500 * time.Millisecond
	var got seen
	r.ok(r.Consume(r.ctx, "g", []string{"t"}, func(ctx context.Context, m weir.Message) error {
		if m.Offset == 1 { // with the commit of the first stuck as well
			_, release := r.disk.StallSyncs()
			defer release()
			select {
			case <-time.After(3 * session):
			case <-ctx.Done():
				t.Error("the handler was cancelled")
			}
		}
		return got.handle(ctx, m)
	}, weir.SessionTimeout(session), weir.BatchSize(1), weir.UntilEnd()))
	equal(t, "handled", got.list(), span(0, 2))
	if n := r.proxy.count(wire.TypeJoin); n != 1 {
		t.Errorf("it joined %d times", n)
	}
}

func TestARecordAlwaysFails(t *testing.T) {
	r := newRig(t)
	r.create("dead", weir.Durability("fast"), weir.SyncInterval(time.Minute))
	records := numbered(0, 5)
	records[3].Key, records[3].Headers = []byte("k"), []weir.Header{{Key: "own", Value: []byte("header")}}
	r.put("t", records)
	noGood := errors.New("no good")
	var attempts []int
	var times []time.Time
	consume := func(opts ...weir.Option) error {
		return r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
			if m.Offset != 3 {
				return nil
			}
			attempts, times = append(attempts, m.Attempt), append(times, time.Now())
			return noGood
		}, append(opts, weir.Attempts(3), weir.Backoff(10*time.Millisecond, time.Second), weir.UntilEnd())...)
	}

	err := consume()
	wantErr(t, err, noGood)
	wantText(t, err, `topic "t" partition 0 offset 3`)
	equal(t, "attempts", attempts, []int{1, 2, 3})
	if times[1].Sub(times[0]) < 8*time.Millisecond || times[2].Sub(times[1]) < 16*time.Millisecond || r.committed() != 3 {
		t.Fatalf("it was tried at %v, and the group is at %d", times, r.committed())
	}

	r.ok(consume(weir.DeadLetter("dead")))
	r.powerCut()
	letters := r.messages("dead")
	if len(letters) != 1 || r.committed() != 5 {
		t.Fatalf("%d dead letters, and the group is at %d", len(letters), r.committed())
	}
	wantText(t, fmt.Sprintf("%s=%s %s", letters[0].Key, letters[0].Value, letters[0].Headers),
		"k=3 [{own header} {weir-topic t} {weir-partition 0} {weir-offset 3} {weir-group g} {weir-error no good}]")
}

func TestADeadLetterThatDoesNotFitIsNotSkipped(t *testing.T) {
	r := newRig(t)
	r.put("t", []weir.Record{{Value: make([]byte, r.MaxRecordBytes())}})
	err := r.Consume(r.ctx, "g", []string{"t"}, func(context.Context, weir.Message) error { return errors.New("no good") },
		weir.Attempts(1), weir.DeadLetter("dead"))
	wantErr(t, err, weir.ErrLimit)
	wantText(t, err, "offset 0", `"dead"`)
	if r.committed() != 0 {
		t.Error("it was committed")
	}
}

// The commits are made in the broker, as a client would merge most of them.
func TestAMillionCommits(t *testing.T) {
	r := newRig(t)
	const partitions, rounds = 50, 20_000
	r.create("t", weir.Partitions(partitions))
	r.put("t", keyed(numbered(0, 5000)))
	member, err := r.broker.Join(broker.MemberSpec{Group: "g", Topics: []string{"t"}, Session: time.Hour})
	r.ok(err)
	grants, err := member.Grants(true)
	r.ok(err)
	before, most := r.disk.Used(), int64(0)
	for round := range rounds {
		var progress []broker.Progress
		for _, g := range grants {
			progress = append(progress, broker.Progress{Partition: g.Partition, Grant: g.ID, Commit: ledger.Commit{Offset: int64(round % 10)}})
		}
		member.Commit(progress, func(errs []error) {
			if err := errors.Join(errs...); err != nil {
				t.Error(err)
			}
		})
		if round%100 == 99 {
			r.ok(r.broker.Store(r.ctx))
			most = max(most, r.disk.Used()-before)
		}
	}
	// What is on disk is also all that a start has to read, and all that memory is filled from.
	if most > 6<<20 {
		t.Errorf("the commits took up to %d bytes", most)
	}
	r.powerCut()
	if got := r.committed(); got != 9*partitions {
		t.Errorf("the commits add up to %d", got)
	}
}

func TestARewindHoldsAgainstACommitInFlight(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	c, proxy := r.dial()
	held, letGo := make(chan struct{}), make(chan struct{})
	var once sync.Once
	proxy.setTap(func(kind wire.Type, _ []byte) {
		if kind == wire.TypeCommit {
			once.Do(func() { close(held); <-letGo })
		}
	})
	var got seen
	again := make(chan struct{})
	leave := r.member(c, func(ctx context.Context, m weir.Message) error {
		if len(got.list()) < 10 {
			return got.handle(ctx, m)
		}
		equal(t, "after the rewind", []int{number(m)}, []int{3})
		close(again)
		<-ctx.Done()
		return ctx.Err()
	}, weir.SessionTimeout(patience))
	receive(r, held)
	_, err := r.SeekGroup(r.ctx, "g", weir.Seek{Topic: "t", To: weir.FromOffset(3)})
	close(letGo)
	r.ok(err)
	receive(r, again)
	r.ok(leave())
	equal(t, "the next run", r.drain("t"), span(3, 10))
}

func TestASeekWaitsForTheCallThatItCancels(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	var got seen
	stuck := make(chan struct{})
	r.member(r.Client, func(ctx context.Context, m weir.Message) error {
		if m.Offset == 0 {
			close(stuck)
			<-ctx.Done()
			time.Sleep(50 * time.Millisecond) // time for a second worker to jump in
		}
		return got.handle(ctx, m)
	}, weir.Concurrency(2))
	receive(r, stuck)
	_, err := r.SeekGroup(r.ctx, "g", weir.Seek{Topic: "t", To: weir.FromOffset(7)})
	r.ok(err)
	r.until("all is committed", func() bool { return r.committed() == 10 })
	equal(t, "handled", got.list(), []int{0, 7, 8, 9})
}

func TestRetentionOvertakesAStoppedGroup(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.SegmentBytes(4096), weir.RetentionBytes(16<<10))
	r.put("t", numbered(0, 5))
	r.drain("t")
	r.put("t", numbered(5, 20_000))
	r.broker.Retain()
	_, partitions, err := r.DescribeTopic(r.ctx, "t")
	r.ok(err)
	start := partitions[0].Start
	if start <= 5 {
		t.Fatalf("the topic still starts at %d", start)
	}

	refuse := errors.New("no gaps, please")
	wantErr(t, r.Consume(r.ctx, "g", []string{"t"}, new(seen).handle, weir.OnGap(func(weir.Gap) error { return refuse })), refuse)
	var gaps []weir.Gap
	got := r.drain("t", weir.OnGap(func(g weir.Gap) error { gaps = append(gaps, g); return nil }))
	equal(t, "gaps", gaps, []weir.Gap{{Topic: "t", From: 5, To: start}})
	equal(t, "handled", got, span(int(start), 20_000))
	if missed := r.group().Partitions[0].Missed; missed != start-5 {
		t.Errorf("the group missed %d, want %d", missed, start-5)
	}
}
