package client_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/wire"
)

func (r *rig) purge(purge weir.Purge) []weir.Move {
	r.t.Helper()
	moves, err := r.PurgeTopic(r.ctx, "t", purge)
	r.ok(err)
	return moves
}

func (r *rig) wantNothingMissed() {
	r.t.Helper()
	for _, p := range r.group().Partitions {
		if p.Missed != 0 {
			r.t.Errorf("partition %d counts %d records as missed", p.Partition, p.Missed)
		}
	}
}

func TestPurgeTopic(t *testing.T) {
	r := newRig(t)
	r.create("t", weir.Partitions(2))
	r.put("t", into(0, numbered(0, 5)))
	r.put("t", into(1, numbered(5, 7)))

	r.purge(weir.Purge{})
	moves := r.purge(weir.Purge{Before: weir.FromEnd(), DryRun: true})
	equal(t, "a dry run", moves, []weir.Move{{Partition: 0, From: 0, To: 5}, {Partition: 1, From: 0, To: 2}})
	_, err := r.PurgeTopic(r.ctx, "t", weir.Purge{Before: weir.FromOffset(3)})
	wantErr(t, err, weir.ErrOutOfRange, weir.ErrRejected)
	_, err = r.PurgeTopic(r.ctx, "t", weir.Purge{Before: weir.FromLast(-1)})
	wantErr(t, err, weir.ErrInvalid)
	_, err = r.PurgeTopic(r.ctx, "missing", weir.Purge{})
	wantErr(t, err, weir.ErrUnknownTopic)
	equal(t, "before any purge", sorted(r.numbers("t")), span(0, 7))

	moves = r.purge(weir.Purge{Partitions: []int{0}, Before: weir.FromOffset(3)})
	equal(t, "one partition", moves, []weir.Move{{Partition: 0, From: 0, To: 3}})
	listed, err := client.Of(r.Client).PurgeTopic(r.ctx, "t", client.Purge{Partitions: []int32{0, 1}, Offsets: []int64{2, 1}})
	r.ok(err)
	equal(t, "an offset below the start", listed, []wire.Move{{Partition: 0, From: 3, To: 3}, {Partition: 1, From: 0, To: 1}})
	r.powerCut()
	equal(t, "after a power cut", sorted(r.numbers("t")), []int{3, 4, 6})
}

func TestAPurgeThatIsSentAgainDropsNothingMore(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 5))
	other, _ := r.dial()
	lost := make(chan struct{})
	loseReply := func(kind wire.Type, _ []byte) {
		if kind == wire.TypeReply {
			r.proxy.setTap(nil)
			close(lost)
		}
	}
	r.proxy.setTap(func(kind wire.Type, _ []byte) {
		if kind == wire.TypePurge {
			r.proxy.dropReplies(true)
			r.proxy.setTap(loseReply)
		}
	})
	purged := background(func() error {
		_, err := r.PurgeTopic(r.ctx, "t", weir.Purge{Before: weir.FromEnd()})
		return err
	})
	receive(r, lost)
	_, err := other.Produce(r.ctx, "t", numbered(5, 8)...)
	r.ok(err)
	r.proxy.dropReplies(false)
	r.proxy.cut()
	r.ok(receive(r, purged))
	equal(t, "what is left", r.numbers("t"), span(5, 8))
	equal(t, "requests", []int{r.proxy.count(wire.TypePurge)}, []int{2})
}

func TestPurgeFreesARunningMemberThatIsStuck(t *testing.T) {
	r := newRig(t)
	r.put("t", numbered(0, 10))
	var got seen
	leave := r.member(r.Client, func(ctx context.Context, m weir.Message) error {
		if number(m) == 2 {
			return errors.New("poison")
		}
		return got.handle(ctx, m)
	}, weir.CommitEachRecord(), weir.OnGap(func(gap weir.Gap) error { return errors.New(gap.String()) }))
	r.untilLogged("poison")

	r.purge(weir.Purge{Before: weir.FromOffset(7)})
	r.put("t", numbered(10, 12))
	r.until("the member has caught up", func() bool { return r.committed() == 12 })
	r.ok(leave())
	equal(t, "handled", got.list(), []int{0, 1, 7, 8, 9, 10, 11})
	r.wantNothingMissed()
}

func TestPurgeUnderRunningWorkers(t *testing.T) {
	r := newRig(t)
	jobs := numbered(0, 6)
	jobs[0].Key, jobs[2].Key, jobs[4].Key = []byte("k"), []byte("k"), []byte("k")
	r.put("t", jobs)
	var got seen
	running, finish := make(chan struct{}), make(chan struct{})
	leave := r.member(r.Client, func(ctx context.Context, m weir.Message) error {
		switch number(m) {
		case 0: // fails for good, and so holds up 2 and 4
			return errors.New("poison")
		case 1:
			close(running)
			<-finish
			return nil
		}
		return got.handle(ctx, m)
	}, weir.Shared(), weir.Concurrency(3), weir.Attempts(1))
	receive(r, running)
	r.until("one job has failed, and the free ones are done", func() bool {
		return r.group().Queues[0].Failed == 1 && len(got.list()) == 2
	})

	r.purge(weir.Purge{Before: weir.FromOffset(3)})
	close(finish)
	r.put("t", numbered(6, 8))
	r.until("all is finished", func() bool { return r.committed() == 8 })
	r.ok(leave())
	equal(t, "handled", sorted(got.list()), span(3, 8))
	r.wantNothingMissed()
	if q := r.group().Queues[0]; q.Failed+q.Waiting+q.Running != 0 {
		t.Errorf("the queue is %+v", q)
	}
}

// Each purge races with the group's fetches and commits.
func TestPurgesWhileAGroupKeepsUp(t *testing.T) {
	noGap := weir.OnGap(func(gap weir.Gap) error { return errors.New(gap.String()) })
	for kind, options := range map[string][]weir.Option{"ordered": {noGap}, "shared": {weir.Shared(), weir.Concurrency(4)}} {
		t.Run(kind, func(t *testing.T) {
			const rounds, each = 100, 20
			r := newRig(t)
			r.put("t", numbered(0, 1))
			var got seen
			leave := r.member(r.Client, got.handle, options...)
			r.until("the group has begun", func() bool { return r.committed() == 1 })
			for round := range rounds {
				r.put("t", numbered(1+round*each, 1+(round+1)*each))
				r.purge(weir.Purge{Before: weir.FromLast(1)})
			}
			r.until("the group has caught up", func() bool { return r.committed() == 1+rounds*each })
			r.ok(leave())
			if !slices.Contains(got.list(), rounds*each) {
				t.Error("the last record was kept, and was not handled")
			}
			r.wantNothingMissed()
		})
	}
}
