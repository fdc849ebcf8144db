package broker

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestNoGroupWaitsForAnother(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	b.join("busy", "t")
	busy := b.lockGroup("busy")
	defer busy.unlock()

	m := b.join("free", "t")
	succeeds(t, <-startCommit(m, b.grants(m)[0], 3))
	succeeds(t, m.Heartbeat())
	if view, err := b.Group("free"); err != nil || len(view.Members) != 1 || len(b.Groups()) != 2 {
		t.Fatalf("got %+v, %v, and the groups %v", view, err, b.Groups())
	}
	succeeds(t, b.DeleteGroup(t.Context(), "free"))
}

func TestGroupsThatJoinAtOnceKeepToTheLimit(t *testing.T) {
	b := newBench(t, simfs.New())
	var joined atomic.Int64
	var joiners sync.WaitGroup
	for i := range 50 {
		joiners.Go(func() {
			if _, err := b.Join(MemberSpec{Group: fmt.Sprint("g", i), Session: time.Hour}); err == nil {
				joined.Add(1)
			} else if !errcode.Is(err, errcode.Limit) {
				t.Error(err)
			}
		})
	}
	joiners.Wait()
	if limit := b.Limits().Groups; joined.Load() != int64(limit) || len(b.groups.live) != limit {
		t.Fatalf("%d joined, and %d groups are in memory", joined.Load(), len(b.groups.live))
	}
}

// Members come and go, and are deleted with their groups, while their topic is
// made, grown and deleted. Afterwards a group must have all of the topic as it is.
func TestGroupsFollowATopicThatChangesUnderThem(t *testing.T) {
	b := newBench(t, simfs.New())
	stayer := b.join("a", "t")
	stop := make(chan struct{})
	var churn sync.WaitGroup
	for _, name := range []string{"a", "b", "b"} {
		churn.Go(func() { churnGroup(b, name, stop) })
	}
	for range 30 {
		b.topic("t", 2)
		_, err := b.AlterTopic("t", setting(settings.Partitions, 3))
		succeeds(t, err)
		succeeds(t, b.DeleteTopic("t"))
	}
	partitions := b.topic("t", 4)
	close(stop)
	churn.Wait()

	for _, m := range []*Member{stayer, b.join("b", "t")} {
		grants, err := m.Grants(false)
		if err != nil || len(grants) != len(partitions) {
			t.Fatalf("%s has %+v, %v", m.Name, grants, err)
		}
		for i, g := range grants {
			if g.Partition != partitions[i] {
				t.Errorf("%s has partition %d of an earlier topic", m.Name, i)
			}
		}
	}
}

func churnGroup(b *bench, name string, stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		default:
		}
		m, err := b.Join(MemberSpec{Group: name, Topics: []string{"t"}, Session: time.Hour})
		if err != nil {
			b.t.Error(err)
			return
		}
		_, err = m.Assignment(b.t.Context(), settings.Position{})
		if err == nil && name == "b" {
			err = b.DeleteGroup(b.t.Context(), name)
		}
		if err != nil && !errcode.Is(err, errcode.GroupDeleted) && !errcode.Is(err, errcode.UnknownGroup) && !errcode.Is(err, errcode.Unavailable) {
			b.t.Error(err)
		}
		m.Leave()
	}
}

func TestDescribingAGroupDuringItsDeletionLeavesNothing(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	b.grants(b.join("g", "t"))
	stalled, release := b.disk.StallSyncs()
	deleted := make(chan error, 1)
	go func() { deleted <- b.DeleteGroup(t.Context(), "g") }()
	<-stalled
	_, err := b.Group("g")
	release()
	succeeds(t, errors.Join(err, <-deleted))
	if len(b.groups.live) > 0 {
		t.Error("the deleted group is still in memory")
	}
}
