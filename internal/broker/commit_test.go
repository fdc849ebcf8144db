package broker

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestCommitIsDurableAndFenced(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	old := b.join("g", "t")
	g := b.grants(old)[0]
	succeeds(t, <-startCommit(old, g, 4))
	failsWith(t, errcode.OutOfRange, <-startCommit(old, g, 11))
	failsWith(t, errcode.Fenced, <-startCommit(old, Grant{Partition: g.Partition, ID: g.ID + 1}, 5))

	heir := b.join("g", "t")
	failsWith(t, errcode.Fenced, <-startCommit(heir, g, 6))
	old.Leave()
	failsWith(t, errcode.Fenced, <-startCommit(old, g, 7))
	if got := b.grants(heir); len(got) != 1 || got[0].Offset != 4 {
		t.Fatalf("the heir got %+v", got)
	}
	if got := b.afterPowerCut().committed("g", "t"); got != 4 {
		t.Fatalf("committed %d after a power cut", got)
	}
}

func TestEachEntryOfACommitHasItsOwnAnswer(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	m := b.join("g", "t")
	g := b.grants(m)[0]
	result := make(chan []error, 1)
	m.Commit([]Progress{
		{g.Partition, g.ID + 1, ledger.Commit{Offset: 1}},
		{g.Partition, g.ID, ledger.Commit{Offset: 10}}, // the very end
		{g.Partition, g.ID, ledger.Commit{Offset: -1}},
		{g.Partition, g.ID, ledger.Commit{Offset: 2, Missed: 3}},
	}, func(errs []error) { result <- errs })
	errs := <-result
	failsWith(t, errcode.Fenced, errs[0])
	succeeds(t, errs[1])
	failsWith(t, errcode.OutOfRange, errs[2])
	failsWith(t, errcode.Invalid, errs[3])
	if got := b.committed("g", "t"); got != 10 {
		t.Fatalf("the commit is %d, want 10, from the one good entry", got)
	}
}

func TestCommitIsAnsweredOnlyAfterItsSync(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	m := b.join("g", "t")
	g := b.grants(m)[0]
	stalled, release := b.disk.StallSyncs()
	commit := startCommit(m, g, 7)
	<-stalled
	early := len(commit) > 0
	release()
	if early {
		t.Fatal("the commit was answered before its fsync had ended")
	}
	succeeds(t, <-commit)
}

func TestGrantWaitsForTheLastOwnersCommit(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	old := b.join("g", "t")
	g := b.grants(old)[0]
	heir := b.join("g", "t")

	stalled, release := b.disk.StallSyncs()
	commit := startCommit(old, g, 7)
	<-stalled
	old.Leave()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, early := heir.Assignment(ended, settings.Position{})
	heartbeat := heir.Heartbeat()
	release()
	if !errors.Is(early, context.Canceled) || heartbeat != nil {
		t.Fatalf("during the stall: assignment %v, heartbeat %v", early, heartbeat)
	}
	succeeds(t, <-commit)
	if got := b.grants(heir); got[0].Offset != 7 {
		t.Fatalf("the heir got %+v", got)
	}
}

func TestSeekVoidsTheGrant(t *testing.T) {
	b := newBench(t, simfs.New())
	topic := b.topic("t", 1)[0].Topic
	m := b.join("g", "t")
	g := b.grants(m)[0]
	before := startCommit(m, g, 8)
	moves, err := b.PlanSeek(t.Context(), "g", topic, nil, settings.Position{Kind: settings.AtLast, Value: 7})
	succeeds(t, err)
	succeeds(t, b.Seek(t.Context(), "g", moves))
	succeeds(t, <-before)
	failsWith(t, errcode.Fenced, <-startCommit(m, g, 9))
	if got := b.grants(m)[0]; got.ID == g.ID || got.Offset != 3 {
		t.Fatalf("after the seek: %+v", got)
	}
	_, err = b.PlanSeek(t.Context(), "g", topic, nil, settings.Position{Kind: settings.AtOffset, Value: 11})
	failsWith(t, errcode.OutOfRange, err)
}

func TestFromTheEndSkipsNothingThatCameAfterJoining(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("old", 1)
	m := b.join("g", "old", "young")
	b.topic("young", 1)
	grants, err := m.Assignment(t.Context(), settings.Position{Kind: settings.AtEnd})
	if err != nil || len(grants) != 2 || grants[0].Offset != 10 || grants[1].Offset != 0 {
		t.Fatalf("got %+v, %v", grants, err)
	}
	if got := b.afterPowerCut().committed("g", "old"); got != 10 {
		t.Fatalf("the beginning was not committed: %d", got)
	}
}

func TestSilentMemberIsDropped(t *testing.T) {
	b := newBench(t, simfs.New())
	m, err := b.Join(MemberSpec{Group: "g", Topics: []string{"t"}, Session: 100 * time.Millisecond})
	succeeds(t, err)
	for err == nil {
		<-m.Changed()
		_, err = m.Grants(false)
	}
	failsWith(t, errcode.MemberDropped, err)
	if groups := b.Groups(); len(groups) != 0 {
		t.Fatalf("groups: %v", groups)
	}
}

func TestSnapshotsKeepTheOffsetsSmall(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	quiet, busy := b.join("quiet", "t"), b.join("busy", "t")
	succeeds(t, <-startCommit(quiet, b.grants(quiet)[0], 2))
	g := b.grants(busy)[0]
	for i := range int64(2000) {
		succeeds(t, <-startCommit(busy, g, i%10))
	}
	succeeds(t, b.Store(t.Context()))
	after := b.afterPowerCut()
	if size := after.bytesUnder("/data/"+datadir.OffsetsName, commitlog.SegmentSuffix); size > 8<<10 || after.committed("quiet", "t") != 2 || after.committed("busy", "t") != 9 {
		t.Fatalf("%d bytes hold %+v", size, after.Snapshot())
	}
}

func TestDeletingForgetsOffsets(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	b.topic("u", 1)
	m := b.join("g", "t", "u")
	for _, g := range b.grants(m) {
		succeeds(t, <-startCommit(m, g, 5))
	}
	succeeds(t, b.DeleteTopic("t"))
	b.topic("t", 1)
	if got := b.afterPowerCut(); got.committed("g", "t") != -1 || got.committed("g", "u") != 5 {
		t.Fatalf("after making the topic again: %+v", got.Snapshot())
	}
	succeeds(t, b.DeleteGroup(t.Context(), "g"))
	failsWith(t, errcode.GroupDeleted, m.Heartbeat())
	failsWith(t, errcode.UnknownGroup, b.afterPowerCut().DeleteGroup(t.Context(), "g"))
}

func TestFromTheEndSkipsNothingInAPartitionMadeWhileTheGroupWasAway(t *testing.T) {
	b, end := newBench(t, simfs.New()), settings.Position{Kind: settings.AtEnd}
	b.topic("t", 1)
	m := b.join("g", "t")
	_, err := m.Assignment(t.Context(), end)
	succeeds(t, err)
	m.Leave()
	grown, err := b.AlterTopic("t", setting(settings.Partitions, 2))
	succeeds(t, err)
	succeeds(t, b.send(grown.Partitions()[1], 10))

	for _, b := range []*bench{b.afterPowerCut(), b} {
		first, second := b.join("g", "t"), b.join("g", "t")
		first.Leave()
		if got, err := second.Assignment(t.Context(), end); err != nil || len(got) != 2 || got[0].Offset != 10 || got[1].Offset != 0 {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestGroupsKeepNothingOfWhatHasGone(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	stayer := b.join("g", "t")
	b.grants(stayer)
	for _, topic := range []string{"u", "v", "w"} {
		b.join("g", topic).Leave()
	}
	if kept := len(stayer.g.topics); kept > 1 {
		t.Errorf("the group remembers %d topics", kept)
	}
	stayer.Leave()
	succeeds(t, b.DeleteTopic("t"))
	if len(b.groups.live)+len(b.groups.followers) > 0 || b.groups.subscriptions.Load() != 0 {
		t.Error("a group with no members and no commits is still in memory")
	}
}

func TestFromTheEndIsNotGrantedUnlessThatPlaceIsStored(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write && (strings.Contains(op.Path, datadir.OffsetsName) || strings.Contains(op.Path, datadir.JournalName)) {
			return syscall.ENOSPC
		}
		return nil
	})
	defer b.disk.Intercept(nil)
	_, err := b.join("g", "t").Assignment(t.Context(), settings.Position{Kind: settings.AtEnd})
	failsWith(t, errcode.Unavailable, err)
	_, err = b.join("from the start", "t").Assignment(t.Context(), settings.Position{Kind: settings.AtStart})
	succeeds(t, err)
}
