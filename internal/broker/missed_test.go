package broker

import (
	"errors"
	"sync"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// ring is a topic that holds ten records, and is full, with a group "g" at its start.
func ring(t *testing.T) (*bench, *Partition) {
	b := newBench(t, simfs.New())
	p := b.topic("ring", 1, setting(settings.Capacity, 10))[0]
	b.seekTo("g", p, 0)
	return b, p
}

func (b *bench) wantMissed(when string, want int64) {
	b.t.Helper()
	view, err := b.Group("g")
	succeeds(b.t, err)
	if got := view.Partitions[0].Missed; got != want {
		b.t.Errorf("%s: %d missed, want %d", when, got, want)
	}
}

func TestAGroupThatKeepsUpWithARingMissesNothing(t *testing.T) {
	b, p := ring(t)
	m := b.join("g", "ring")
	grant := b.grants(m)[0]
	succeeds(t, b.send(p, 30))
	b.wantMissed("read, and not yet committed", 0)
	succeeds(t, <-startCommit(m, grant, 40))
	b.wantMissed("committed", 0)
	succeeds(t, b.send(p, 30))
	b.seekTo("g", p, 70)
	b.wantMissed("sought", 0)
}

// Weir's client reports the gap in its commit, and Kafka's clients do not.
func TestWhatAStoppedGroupMissedIsCountedOnceAndForGood(t *testing.T) {
	for reported, want := range map[int64]int64{0: 5, 5: 5, 7: 7} {
		b, p := ring(t)
		succeeds(t, b.send(p, 5))
		b.wantMissed("stopped", 5)
		m := b.join("g", "ring")
		grant := b.grants(m)[0]
		b.wantMissed("joined", 5)
		succeeds(t, await(t.Context(), func(done func(error)) {
			m.Commit([]Progress{{p, grant.ID, ledger.Commit{Offset: 12, Missed: reported}}}, func(errs []error) { done(errs[0]) })
		}))
		succeeds(t, <-startCommit(m, grant, 15))
		b.wantMissed("committed", want)
		m.Leave()
		b.wantMissed("left", want)
		b.afterPowerCut().wantMissed("restarted", want)
	}
}

// A Kafka consumer that chooses its own partitions commits without joining.
func TestAConsumerThatIsNoMemberMissesNothingThatItRead(t *testing.T) {
	b, p := ring(t)
	succeeds(t, b.send(p, 5))
	for end := int64(15); end < 100; end += 30 {
		succeeds(t, b.SeekIdle(t.Context(), "g", []Move{{p, -1, end}}, "tool"))
		succeeds(t, b.send(p, 30))
		b.wantMissed("reading", 5)
	}
}

// The member read the records, and its connection ended just after its last commit was sent.
func TestACommitThatOutlivesItsMemberMissesNothing(t *testing.T) {
	for _, replaced := range []bool{false, true} {
		b, p := ring(t)
		m := b.join("g", "ring")
		grant := b.grants(m)[0]
		succeeds(t, b.send(p, 30))
		stalled, release := b.disk.StallSyncs()
		committed := startCommit(m, grant, 40)
		<-stalled
		m.Leave()
		b.wantMissed("left", 0)
		if replaced {
			m = b.join("g", "ring")
			b.wantMissed("another member has joined", 0)
		}
		release()
		succeeds(t, <-committed)
		b.wantMissed("committed", 0)
		m.Leave()
		succeeds(t, b.send(p, 15))
		b.wantMissed("stopped", 5)
	}
}

func TestMissedRecordsOutlastACommitBeforeTheStart(t *testing.T) {
	b, p := ring(t)
	succeeds(t, b.send(p, 5))
	for _, offset := range []int64{3, 4, 8} {
		m := b.join("g", "ring")
		succeeds(t, <-startCommit(m, b.grants(m)[0], offset))
		m.Leave()
		b.wantMissed("left", 5)
	}
}

// failWrites makes every write fail, once the first has been announced and let go.
func (b *bench) failWrites() (writing <-chan struct{}, letGo func()) {
	announced, gate := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(announced) })
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind != simfs.Write {
			return nil
		}
		announce()
		<-gate
		return errors.New("a failed write")
	})
	return announced, func() { close(gate) }
}

func TestMissedRecordsOutlastACommitThatFails(t *testing.T) {
	b, p := ring(t)
	succeeds(t, b.send(p, 5))
	m := b.join("g", "ring")
	grant := b.grants(m)[0]
	_, letGo := b.failWrites()
	letGo()
	failsWith(t, errcode.WriteFailed, <-startCommit(m, grant, 7))
	b.disk.Intercept(nil)
	first, second := startCommit(m, grant, 8), startCommit(m, grant, 9)
	succeeds(t, errors.Join(<-first, <-second))
	m.Leave()
	b.wantMissed("left", 5)
	b.afterPowerCut().wantMissed("restarted", 5)
}

func TestMissedRecordsOutlastADeletionOnlyIfItFails(t *testing.T) {
	for fails, want := range map[bool]int64{true: 5, false: 0} {
		b, p := ring(t)
		succeeds(t, b.send(p, 5))
		hold := b.disk.StallSyncs
		if fails {
			hold = b.failWrites
		}
		held, letGo := hold()
		deleted := make(chan error, 1)
		go func() { deleted <- b.DeleteGroup(t.Context(), "g") }()
		<-held
		m := b.join("g", "ring")
		b.wantMissed("being deleted", 5)
		letGo()
		if err := <-deleted; (err != nil) != fails {
			t.Fatalf("the deletion returned %v", err)
		}
		b.disk.Intercept(nil)
		succeeds(t, <-startCommit(m, b.grants(m)[0], 15))
		b.wantMissed("committed", want)
		m.Leave()
		b.wantMissed("left", want)
	}
}

func TestMissedRecordsOutlastATopicsDeletionThatFails(t *testing.T) {
	b, p := ring(t)
	succeeds(t, b.send(p, 5))
	b.join("g", "ring")
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Rename {
			return syscall.ENOSPC
		}
		return nil
	})
	if b.DeleteTopic("ring") == nil {
		t.Fatal("the topic was deleted")
	}
	b.disk.Intercept(nil)
	b.wantMissed("the topic is back", 5)
}

func TestASeekCountsWhatWasMissedWhenItIsMade(t *testing.T) {
	b, p := ring(t)
	moves, err := b.PlanSeek(t.Context(), "g", p.Topic, nil, settings.Position{Kind: settings.AtEnd})
	succeeds(t, err)
	b.seekTo("g", p, 3) // so the plan is out of date
	succeeds(t, b.send(p, 5))
	b.wantMissed("stopped", 2)
	succeeds(t, b.Seek(t.Context(), "g", moves))
	b.wantMissed("sought", 2)
	succeeds(t, b.send(p, 6))
	b.wantMissed("overtaken again", 3)
}

// overtakenQueue has a shared group "g" that finished offsets 1 and 2 but not 0, in a ring that now starts at 5.
func overtakenQueue(t *testing.T) (*bench, *Partition) {
	b := newBench(t, simfs.New())
	p := b.topic("ring", 1, setting(settings.Capacity, 10))[0]
	w := b.worker("g", "ring")
	w.ends(w.takes(0, 1), dispatch.FailedForGood)
	w.ends(w.takes(1, 1), dispatch.Done)
	w.ends(w.takes(2, 1), dispatch.Done)
	w.Leave()
	succeeds(t, b.send(p, 5))
	return b, p
}

func TestASharedGroupsSeekMissesNoFinishedRecord(t *testing.T) {
	b, p := overtakenQueue(t)
	b.seekTo("g", p, 10)
	b.wantMissed("sought", 3)
	b.afterPowerCut().wantMissed("restarted", 3)
}

func TestAChangeOfKindKeepsTheCountOfMissedRecords(t *testing.T) {
	b, p := overtakenQueue(t)
	becomes := func(shared bool) {
		succeeds(t, b.SetKind(t.Context(), "g", shared, func([]string) error { return nil }))
	}
	becomes(false)
	b.wantMissed("ordered", 3)
	succeeds(t, b.SeekIdle(t.Context(), "g", []Move{{p, -1, 5}}, "tool"))
	becomes(true)
	succeeds(t, b.send(p, 2))
	b.wantMissed("shared", 5)
	becomes(false)
	succeeds(t, b.send(p, 2))
	b.wantMissed("ordered, and with no reader", 7)
}
