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
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

var errJob = errors.New("the job went wrong")

// newQueue is a rig whose topic "t" has one partition, with records numbered from 0.
func newQueue(t *testing.T, records int) *rig {
	t.Helper()
	r := newRig(t)
	r.create("t", weir.Partitions(1))
	if records > 0 {
		r.put("t", numbered(0, records))
	}
	return r
}

// work runs a worker of group "g" to the end of topic "t".
func (r *rig) work(handler func(context.Context, weir.Message) error, opts ...weir.Option) error {
	r.t.Helper()
	err := r.Consume(r.ctx, "g", []string{"t"}, handler, append(opts, weir.Shared(), weir.UntilEnd())...)
	r.ok(r.ctx.Err())
	return err
}

// attemptsLeft finishes what group "g" has left, and returns "number:attempt" for each record, sorted.
func (r *rig) attemptsLeft() (got []string) {
	r.t.Helper()
	r.ok(r.work(func(_ context.Context, m weir.Message) error {
		got = append(got, fmt.Sprintf("%d:%d", number(m), m.Attempt))
		return nil
	}))
	slices.Sort(got)
	return got
}

func (r *rig) brokerTopic(name string) *broker.Topic {
	r.t.Helper()
	topic, err := r.broker.Topic(name)
	r.ok(err)
	return topic
}

func header(m weir.Message, key string) string {
	for _, h := range m.Headers {
		if h.Key == key {
			return string(h.Value)
		}
	}
	return ""
}

func quickRetries() weir.Option { return weir.Backoff(time.Millisecond, time.Millisecond) }

func TestSharedMessageIsTheRecord(t *testing.T) {
	r := newQueue(t, 0)
	r.put("t", []weir.Record{
		{Key: []byte("k"), Value: []byte("v"), Headers: []weir.Header{{Key: "h", Value: []byte("x")}}, Time: time.UnixMilli(1234)},
		{Value: []byte("no key or time")},
		{Key: []byte{}},
	})
	var kept []weir.Message
	r.ok(r.work(func(_ context.Context, m weir.Message) error {
		kept = append(kept, m)
		return nil
	}))
	want := r.messages("t")
	for i := range want {
		want[i].Attempt = 1
	}
	equal(t, "messages", []string{fmt.Sprintf("%#v", kept)}, []string{fmt.Sprintf("%#v", want)})
}

func TestEightWorkersShareOnePartition(t *testing.T) {
	r := newQueue(t, 0)
	var running atomic.Int32
	var got seen
	allRunning := make(chan struct{})
	for range 8 {
		c, _ := r.dial()
		r.member(c, func(ctx context.Context, m weir.Message) error {
			if running.Add(1) == 8 {
				close(allRunning)
			}
			wait := allRunning
			if number(m) == 0 {
				wait = nil // stuck for good
			}
			select {
			case <-wait:
				return got.handle(ctx, m)
			case <-ctx.Done():
				return ctx.Err()
			}
		}, weir.Shared())
	}
	r.put("t", numbered(0, 64))
	r.until("all but the stuck job are done", func() bool { return len(got.list()) == 63 })
	equal(t, "jobs", sorted(got.list()), span(1, 64))
}

func TestWorkerHoldsOnlyWhatItRuns(t *testing.T) {
	r := newQueue(t, 20)
	var running atomic.Int32
	leave := r.member(r.Client, func(ctx context.Context, _ weir.Message) error {
		running.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}, weir.Shared(), weir.Concurrency(3))
	r.until("three jobs run", func() bool { return running.Load() == 3 })

	var got seen
	r.ok(r.work(got.handle, weir.Limit(17)))
	equal(t, "the other worker's jobs", got.list(), span(3, 20))
	r.ok(leave())
	equal(t, "given back", r.attemptsLeft(), []string{"0:1", "1:1", "2:1"})
}

func TestKeysRunAloneAndInOrder(t *testing.T) {
	const keys, records = 5, 200
	r := newQueue(t, 0)
	jobs := numbered(0, records)
	for i := range jobs {
		jobs[i].Key = []byte{byte(i % keys)}
	}
	r.put("t", jobs)

	var running [keys]atomic.Int32
	var got [keys]seen
	var failures, done atomic.Int32
	for range 3 {
		c, _ := r.dial()
		r.member(c, func(ctx context.Context, m weir.Message) error {
			key := m.Key[0]
			if running[key].Add(1) != 1 {
				t.Errorf("record %d ran beside another of its key", number(m))
			}
			defer running[key].Add(-1)
			runtime.Gosched()
			if number(m) == 0 {
				failures.Add(1)
				return errJob
			}
			defer done.Add(1)
			return got[key].handle(ctx, m)
		}, weir.Shared(), weir.Concurrency(4), quickRetries())
	}
	r.until("the other keys are done", func() bool { return done.Load() >= records-records/keys && failures.Load() > 3 })
	equal(t, "the failing key", got[0].list(), nil)
	for key := 1; key < keys; key++ {
		equal(t, "a key's jobs", got[key].list(), slices.DeleteFunc(span(0, records), func(n int) bool { return n%keys != key }))
	}
}

func TestWrongKindIsRefused(t *testing.T) {
	r := newQueue(t, 1)
	var got seen
	r.ok(r.work(got.handle))
	r.ok(r.Consume(r.ctx, "ordered", []string{"t"}, got.handle, weir.UntilEnd()))

	err := r.Consume(r.ctx, "g", []string{"t"}, got.handle)
	wantErr(t, err, weir.ErrWrongKind, weir.ErrRejected)
	wantText(t, err, "group alter", "--kind ordered")
	err = r.Consume(r.ctx, "ordered", []string{"t"}, got.handle, weir.Shared())
	wantErr(t, err, weir.ErrWrongKind, weir.ErrRejected)
	wantText(t, err, "group alter", "--kind shared")
}

func TestOptionsThatASharedGroupRefuses(t *testing.T) {
	r := newQueue(t, 0)
	for says, option := range map[string]weir.Option{
		"CommitEvery":    weir.CommitEvery(time.Second),
		"ReleaseTimeout": weir.ReleaseTimeout(time.Second),
		"OnGap":          weir.OnGap(func(weir.Gap) error { return nil }),
		"BatchSize":      weir.BatchSize(5),
		"concurrency":    weir.Concurrency(10_001),
		"partition":      weir.Partition(0),
		"drain timeout":  weir.DrainTimeout(-1),
		"10 years":       weir.Backoff(time.Second, 100_000*time.Hour),
	} {
		err := r.work(new(seen).handle, option)
		wantErr(t, err, weir.ErrInvalid)
		wantText(t, err, says)
	}
}

func TestSharedOutcomes(t *testing.T) {
	r := newQueue(t, 4)
	attempts := map[int][]int{}
	r.ok(r.work(func(_ context.Context, m weir.Message) error {
		n := number(m)
		attempts[n] = append(attempts[n], m.Attempt)
		switch {
		case n == 0:
			return errJob
		case n == 1:
			return fmt.Errorf("wrapped: %w", weir.Permanent(errJob))
		case n == 2 && len(attempts[n]) < 5:
			return weir.Outage(errJob)
		}
		return nil
	}, weir.Attempts(3), weir.DeadLetter("dead"), quickRetries()))
	wantText(t, attempts, "map[0:[1 2 3] 1:[1] 2:[1 1 1 1 1] 3:[1]]")

	var letters []string
	for _, m := range r.messages("dead") {
		letters = append(letters, fmt.Sprintf("%d, %s, %s", number(m), header(m, "weir-attempts"), header(m, "weir-error")))
	}
	slices.Sort(letters)
	equal(t, "dead letters", letters, []string{"0, 3, the job went wrong", "1, 1, wrapped: the job went wrong"})
}

func TestRetryAfterAndPermanentInBothKinds(t *testing.T) {
	for name, kind := range map[string][]weir.Option{"ordered": nil, "shared": {weir.Shared()}} {
		t.Run(name, func(t *testing.T) {
			r := newQueue(t, 2)
			const delay = 30 * time.Millisecond
			var failed time.Time
			r.ok(r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
				switch {
				case number(m) == 1:
					return weir.Permanent(errJob)
				case m.Attempt == 1:
					return weir.RetryAfter(-time.Hour, errJob)
				case m.Attempt == 2:
					failed = time.Now()
					return weir.RetryAfter(delay, nil)
				case time.Since(failed) < delay:
					t.Error("the record was tried again early")
				}
				return nil
			}, append(kind, weir.UntilEnd(), weir.Backoff(time.Hour, time.Hour), weir.Attempts(9), weir.DeadLetter("dead"))...))
			r.ok(r.ctx.Err())
			equal(t, "dead letters", r.numbers("dead"), []int{1})
			if failed.IsZero() {
				t.Error("RetryAfter did not count as an attempt")
			}
		})
	}
}

func TestUntilEndWithOnlyFailedRecordsLeft(t *testing.T) {
	r := newQueue(t, 3)
	var got seen
	err := r.work(func(ctx context.Context, m weir.Message) error {
		if number(m) == 1 {
			return weir.Permanent(errJob)
		}
		return got.handle(ctx, m)
	})
	wantErr(t, err, weir.ErrFailedRecords)
	equal(t, "handled", got.list(), []int{0, 2})
}

func TestUntilEndOfADeletedQueue(t *testing.T) {
	r := newQueue(t, 1)
	wantErr(t, r.work(func(ctx context.Context, _ weir.Message) error {
		if err := r.DeleteTopic(r.ctx, "t"); err != nil {
			t.Error(err)
		}
		<-ctx.Done()
		return ctx.Err()
	}), weir.ErrUnknownTopic)
}

func TestFailedBatchCostsOnlyItsBadRecord(t *testing.T) {
	r := newQueue(t, 50)
	var got seen
	largest := 0
	r.ok(r.ConsumeBatches(r.ctx, "g", []string{"t"}, func(ctx context.Context, batch []weir.Message) error {
		largest = max(largest, len(batch))
		if slices.ContainsFunc(batch, func(m weir.Message) bool { return number(m) == 7 }) {
			return weir.Permanent(errJob)
		}
		for _, m := range batch {
			_ = got.handle(ctx, m) // it never fails
		}
		return nil
	}, weir.Shared(), weir.UntilEnd(), weir.BatchSize(20), weir.Attempts(1), weir.DeadLetter("dead"), weir.CommitEachRecord()))
	equal(t, "handled", sorted(got.list()), slices.Delete(span(0, 50), 7, 8))
	equal(t, "dead letters", r.numbers("dead"), []int{7})
	equal(t, "the largest batch", []int{largest}, []int{20})
}

func TestOutcomesBeyondOneFrame(t *testing.T) {
	r := newQueue(t, 3000)
	var handled atomic.Int64
	long := fmt.Errorf("%2000s", "an error of which the broker keeps half")
	r.ok(r.ConsumeBatches(r.ctx, "g", []string{"t"}, func(_ context.Context, batch []weir.Message) error {
		if slices.ContainsFunc(batch, func(m weir.Message) bool { return m.Attempt == 1 }) {
			return weir.RetryAfter(0, long)
		}
		handled.Add(int64(len(batch)))
		return nil
	}, weir.Shared(), weir.UntilEnd(), weir.BatchSize(1500), weir.Concurrency(2)))
	equal(t, "handled", []int64{handled.Load()}, []int64{3000})
}

func TestSharedLimitLeasesNoMoreThanItRuns(t *testing.T) {
	r := newQueue(t, 100)
	var leased, handled atomic.Int64
	r.proxy.setTap(func(kind wire.Type, body []byte) {
		var news wire.News
		if kind == wire.TypePart && wire.Decode(body, &news) == nil {
			leased.Add(int64(len(news.Leases)))
		}
	})
	r.ok(r.ConsumeBatches(r.ctx, "g", []string{"t"}, func(_ context.Context, batch []weir.Message) error {
		handled.Add(int64(len(batch)))
		return nil
	}, weir.Shared(), weir.Limit(23), weir.Concurrency(4), weir.BatchSize(5)))
	equal(t, "leased and handled", []int64{leased.Load(), handled.Load()}, []int64{23, 23})

	r.powerCut() // a clean return means that the acknowledgements are on the disk
	equal(t, "left", sorted(r.drain("t", weir.Shared())), span(23, 100))
}

func TestSharedCommitEachRecordSurvivesAPowerCut(t *testing.T) {
	r := newQueue(t, 10)
	var got seen
	reached := make(chan struct{})
	result := background(func() error {
		return r.Consume(r.ctx, "g", []string{"t"}, func(ctx context.Context, m weir.Message) error {
			if number(m) == 5 && len(got.list()) == 5 {
				defer func() { <-ctx.Done() }()
				close(reached)
			}
			return got.handle(ctx, m)
		}, weir.Shared(), weir.CommitEachRecord(), weir.UntilEnd())
	})
	receive(r, reached)
	r.powerCut()
	r.ok(receive(r, result))
	equal(t, "handled", got.list(), []int{0, 1, 2, 3, 4, 5, 5, 6, 7, 8, 9})
}

func TestSharedStopGivesItsRecordBack(t *testing.T) {
	r := newQueue(t, 3)
	wantErr(t, r.work(func(_ context.Context, m weir.Message) error {
		if number(m) == 1 {
			return weir.Stop(errJob)
		}
		return nil
	}), errJob)
	equal(t, "left", r.attemptsLeft(), []string{"1:1", "2:1"})
}

func TestSharedGoexitCountsAsAnAttempt(t *testing.T) {
	r := newQueue(t, 3)
	wantText(t, r.work(func(_ context.Context, m weir.Message) error {
		if number(m) == 1 {
			runtime.Goexit()
		}
		return nil
	}), "Goexit")
	equal(t, "left", r.attemptsLeft(), []string{"1:2", "2:1"})
}

func TestDrainTimeout(t *testing.T) {
	for name, kind := range map[string][]weir.Option{"ordered": nil, "shared": {weir.Shared()}} {
		t.Run(name, func(t *testing.T) {
			r := newQueue(t, 3)
			consume := func(drain time.Duration, finish func(context.Context) error) {
				ctx, cancel := context.WithCancel(r.ctx)
				defer cancel()
				r.ok(r.Consume(ctx, "g", []string{"t"}, func(ctx context.Context, _ weir.Message) error {
					cancel()
					return finish(ctx)
				}, append(kind, weir.DrainTimeout(drain))...))
			}
			consume(time.Hour, func(ctx context.Context) error { return ctx.Err() })
			consume(time.Millisecond, func(ctx context.Context) error {
				<-ctx.Done()
				return ctx.Err()
			})
			equal(t, "left", sorted(r.drain("t", kind...)), []int{1, 2})
		})
	}
}

func TestRevokedLeaseCancelsItsHandler(t *testing.T) {
	r := newQueue(t, 2)
	var got seen
	r.ok(r.work(func(ctx context.Context, m weir.Message) error {
		if number(m) == 0 {
			if _, err := r.broker.Skip(r.ctx, "g", broker.Selection{Topic: r.brokerTopic("t")}); err != nil {
				t.Error(err)
			}
			<-ctx.Done()
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return got.handle(ctx, m)
	}))
	equal(t, "handled", got.list(), []int{1})
	wantText(t, r.log, "a lease was revoked")
}

func TestHandlerKeepsItsSlotAfterALostConnection(t *testing.T) {
	r := newQueue(t, 1)
	started, release := make(chan struct{}), make(chan struct{})
	var asks atomic.Int32
	var got seen
	leave := r.member(r.Client, func(ctx context.Context, m weir.Message) error {
		if m.Attempt == 1 {
			close(started)
			<-ctx.Done()
			<-release
			return nil
		}
		return got.handle(ctx, m)
	}, weir.Shared(), weir.SessionTimeout(2*time.Second))
	free := sync.OnceFunc(func() { close(release) })
	defer free()
	receive(r, started)
	r.proxy.setTap(func(kind wire.Type, _ []byte) {
		if kind == wire.TypeAnswer {
			asks.Add(1)
		}
	})
	r.proxy.cut()
	r.untilLogged("a lease was lost")
	r.until("it has joined again", func() bool { return r.proxy.count(wire.TypeWork) == 2 })
	beats := r.proxy.count(wire.TypeHeartbeat)
	r.until("a heartbeat", func() bool { return r.proxy.count(wire.TypeHeartbeat) > beats })
	equal(t, "asks while the handler ran", []int32{asks.Load()}, []int32{0})

	free()
	r.until("the second attempt", func() bool { return len(got.list()) == 1 })
	r.ok(leave())
}

func TestUnconfirmedAcknowledgementIsReported(t *testing.T) {
	r := newQueue(t, 1)
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	wantErr(t, r.Consume(ctx, "g", []string{"t"}, func(context.Context, weir.Message) error {
		cancel()
		r.proxy.cut()
		return nil
	}, weir.Shared(), weir.DrainTimeout(time.Hour)), weir.ErrOutcomeUnknown)
}

func TestJoiningAgainKeepsAlteredSettings(t *testing.T) {
	r := newQueue(t, 1)
	joins := make(chan wire.Work, 100)
	r.proxy.setTap(func(kind wire.Type, body []byte) {
		var work wire.Work
		if kind == wire.TypeWork && wire.Decode(body, &work) == nil {
			joins <- work
		}
	})
	var got seen
	ctx, cancel := context.WithCancel(r.ctx)
	result := background(func() error {
		return r.Consume(ctx, "g", []string{"t", "later"}, got.handle, weir.Shared(), weir.Attempts(7))
	})
	defer func() {
		cancel()
		_ = receive(r, result) // the cuts may have left acknowledgements in doubt
	}()
	given := wire.QueueChanges{SetAttempts: true, QueueSettings: wire.QueueSettings{Attempts: 7}}
	nextJoin := func(what string, want wire.QueueChanges) {
		t.Helper()
		equal(t, what, []wire.QueueChanges{receive(r, joins).Changes}, []wire.QueueChanges{want})
	}
	nextJoin("at first", given)
	r.until("it works", func() bool { return len(got.list()) > 0 })
	r.proxy.cut()
	nextJoin("while a topic is missing", given)

	r.put("later", numbered(1, 2))
	r.until("it works in the new topic", func() bool { return slices.Contains(got.list(), 1) })
	r.proxy.cut()
	nextJoin("once every topic has them", wire.QueueChanges{})
}

func TestBrokerTooOldForSharedGroups(t *testing.T) {
	r := newQueue(t, 1)
	r.proxy.setTap(func(kind wire.Type, body []byte) {
		var failure wire.Failure
		if kind == wire.TypeError && wire.Decode(body, &failure) == nil {
			body[0] = byte(errcode.Unsupported) // what a broker says to a request that it does not know
		}
	})
	r.drain("t") // so that the broker refuses the worker
	wantText(t, r.work(new(seen).handle), "too old for shared groups")
}
