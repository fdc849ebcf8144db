package broker

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (b *bench) seekTo(group string, p *Partition, offset int64) {
	b.t.Helper()
	moves, err := b.PlanSeek(b.t.Context(), group, p.Topic, []int32{p.Index}, settings.Position{Kind: settings.AtOffset, Value: offset})
	succeeds(b.t, err)
	succeeds(b.t, b.Seek(b.t.Context(), group, moves))
}

func TestAMemberThatJoinsDuringItsGroupsDeletionBeginsWhereItAsks(t *testing.T) {
	b := newBench(t, simfs.New())
	b.seekTo("g", b.topic("t", 1)[0], 3)
	stalled, release := b.disk.StallSyncs()
	defer release()
	deleted := make(chan error, 1)
	go func() { deleted <- b.DeleteGroup(t.Context(), "g") }()
	<-stalled
	m := b.join("g", "t")
	release()
	succeeds(t, <-deleted)
	if got, err := m.Assignment(t.Context(), settings.Position{Kind: settings.AtEnd}); err != nil || got[0].Offset != 10 {
		t.Errorf("got %+v, %v; want the end", got, err)
	}
}

func TestAMemberThatJoinsDuringADeletionThatFailsSkipsNothing(t *testing.T) {
	b := newBench(t, simfs.New())
	b.seekTo("g", b.topic("t", 2)[0], 3)
	writing, fail := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(writing) })
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind != simfs.Write {
			return nil
		}
		announce()
		<-fail
		return errors.New("a failed write")
	})
	deleted := make(chan error, 1)
	go func() { deleted <- b.DeleteGroup(t.Context(), "g") }()
	<-writing
	m := b.join("g", "t")
	close(fail)
	failsWith(t, errcode.WriteFailed, <-deleted)
	b.disk.Intercept(nil)
	if got, err := m.Assignment(t.Context(), settings.Position{Kind: settings.AtEnd}); err != nil || got[0].Offset != 3 || got[1].Offset != 0 {
		t.Errorf("got %+v, %v; want the commit, and the start", got, err)
	}
}

func TestASeekInATopicThatIsDeletedMeanwhileLeavesNoGroup(t *testing.T) {
	b := newBench(t, simfs.New())
	moves, err := b.PlanSeek(t.Context(), "g", b.topic("t", 1)[0].Topic, nil, settings.Position{})
	succeeds(t, err)
	succeeds(t, b.DeleteTopic("t"))
	failsWith(t, errcode.UnknownTopic, b.Seek(t.Context(), "g", moves))
	if groups := b.Groups(); len(groups) > 0 {
		t.Errorf("left behind: %q", groups)
	}
}

func TestATrimWakesAProducerThatWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, simfs.New())
		p := b.topic("t", 1, setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))[0]
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		woken := make(chan error, 1)
		go func() { woken <- b.AwaitRoom(ctx, p, 1) }()
		synctest.Wait()
		succeeds(t, b.moveStart(p, 5))
		synctest.Wait()
		if len(woken) == 0 {
			t.Error("the producer is still waiting")
		}
	})
}
