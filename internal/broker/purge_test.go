package broker

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (b *bench) purge(p *Partition, before, wantStart int64) {
	b.t.Helper()
	start, err := b.Purge(b.t.Context(), p, before)
	succeeds(b.t, err)
	if start != wantStart {
		b.t.Fatalf("a purge before %d left the start at %d, want %d", before, start, wantStart)
	}
}

func TestPurgeMovesOnlyTheGroupsThatAreBehind(t *testing.T) {
	b := newBench(t, simfs.New())
	partitions := b.topic("t", 2)
	b.seekTo("behind", partitions[0], 2)
	b.seekTo("ahead", partitions[0], 9)
	b.seekTo("elsewhere", partitions[1], 1)
	b.purge(partitions[0], 6, 6)
	b.purge(partitions[0], 3, 6)
	for _, b := range []*bench{b, b.afterPowerCut()} {
		b.standsAt("behind", 6, 4, 0)
		b.standsAt("ahead", 9, 1, 0)
		b.standsAt("elsewhere", -1, 4, 0)
	}
	_, err := b.Purge(t.Context(), partitions[0], 11)
	failsWith(t, errcode.OutOfRange, err)
}

func TestPurgeKeepsTheCountOfWhatWasMissedBeforeIt(t *testing.T) {
	b, p := ring(t)
	b.worker("jobs", "ring").Leave()
	succeeds(t, b.send(p, 5))
	b.purge(p, 15, 15)
	for _, b := range []*bench{b, b.afterPowerCut()} {
		b.standsAt("g", 15, 0, 5)
		b.until("the shared group is at the start", func() bool { return b.committed("jobs", "ring") == 15 })
		b.standsAt("jobs", 15, 0, 5)
	}
}

func TestPurgeFencesAMemberThatIsBehind(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	m := b.join("g", "t")
	old := b.grants(m)[0]
	b.purge(p, 7, 7)
	failsWith(t, errcode.Fenced, <-startCommit(m, old, 3))
	succeeds(t, m.Release(old))
	if g := b.grants(m); len(g) != 1 || g[0].Offset != 7 {
		t.Fatalf("after the purge the member has %+v, want a grant from 7", g)
	}
}

func TestPurgeDoesNotUndoACommitOnItsWayToTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, simfs.New())
		p := b.topic("t", 1)[0]
		m := b.join("g", "t")
		grant := b.grants(m)[0]
		stalled, release := b.disk.StallSyncs()
		defer release()
		first := startCommit(m, grant, 2)
		<-stalled
		second := startCommit(m, grant, 9) // which shares a batch with the purge's commit
		purged := make(chan error, 1)
		go func() {
			_, err := b.Purge(t.Context(), p, 7)
			purged <- err
		}()
		synctest.Wait()
		release()
		succeeds(t, errors.Join(<-first, <-second, <-purged))
		for _, b := range []*bench{b, b.afterPowerCut()} {
			b.standsAt("g", 9, 1, 0)
		}
	})
}

func TestPurgeDoesNotUndoASeekOnItsWayToTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, simfs.New())
		p := b.topic("t", 1)[0]
		b.seekTo("g", p, 2)
		stalled, release := b.disk.StallSyncs()
		defer release()
		results := make(chan error, 2)
		go func() { results <- b.Seek(t.Context(), "g", []Move{{Partition: p, To: 9}}) }()
		<-stalled
		go func() {
			_, err := b.Purge(t.Context(), p, 7)
			results <- err
		}()
		synctest.Wait()
		release()
		succeeds(t, errors.Join(<-results, <-results))
		b.standsAt("g", 9, 1, 0)
	})
}

func TestPurgeFinishesJobsInEveryState(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.jobs("t", "", "", "k", "", "k", "")
	h := b.worker("g", "t")
	h.ends(h.takes(0, 1), dispatch.FailedUntil) // it waits for an hour
	h.ends(h.takes(1, 1), dispatch.Done)
	running := h.takes(2, 1)
	b.purge(p, 4, 4)

	refused, err := h.say(Answer{Outcomes: []dispatch.Outcome{{Lease: running, Kind: dispatch.FailedOnce}}, Confirm: true})
	if err != nil || len(refused) != 1 {
		t.Fatalf("the outcome of a purged job: refused %v, %v", refused, err)
	}
	h.Leave()
	for _, b := range []*bench{b.afterPowerCut(), b} {
		b.standsAt("g", 4, 2, 0)
		next := b.worker("g", "t")
		got := map[int64]bool{}
		for range 2 {
			next.ask()
			news, err := next.next()
			succeeds(t, err)
			got[news.Leases[0].Offset] = true
		}
		if !got[4] || !got[5] {
			t.Fatalf("the jobs after the purge are %v, want 4 and 5", got)
		}
	}
}

func TestPurgeFreesTheDiskAndAFullTopic(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1, setting(settings.Capacity, 10), setting(settings.WhenFull, settings.Reject))[0]
	b.seekTo("g", p, 0)
	failsWith(t, errcode.TopicFull, b.send(p, 1))
	b.purge(p, 10, 10)
	if size := b.bytesUnder(p.Topic.dir, ".log"); size != p.Bytes() || size > 100 {
		t.Fatalf("the purged partition has %d bytes of segments, and counts %d", size, p.Bytes())
	}
	succeeds(t, b.send(p, 10))
}
