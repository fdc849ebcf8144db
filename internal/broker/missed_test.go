package broker

import (
	"testing"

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
		succeeds(t, b.SeekIdle(t.Context(), "g", []Move{{p, -1, end}}))
		succeeds(t, b.send(p, 30))
		b.wantMissed("reading", 5)
	}
}
