package sim

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// withTail returns a disk on which topic t holds "safe", synced, and then the
// values, unsynced, from position tail of the segment.
func withTail(r *rig, values ...string) (disk *simfs.FS, segment string, tail int) {
	r.create("t", unsynced...)
	r.expect("t", r.produce("t", "safe")...)
	segment = files(r.disk, "t", ".log")[0]
	tail = len(contents(r.t, r.disk, segment))
	r.produce("t", values...)
	return r.disk.Kill(), segment, tail
}

// expectTornTail starts on a disk whose unsynced tail is bad, appends, and starts again.
func expectTornTail(r *rig, disk *simfs.FS) {
	r.t.Helper()
	r.restart(disk)
	r.produce("t", "next")
	r.expect("t", "safe", "next")
	r.expectHealthy()
	r.restart(r.disk.PowerCut(0))
	r.expect("t", "safe", "next")
	r.expectHealthy()
}

func TestLastUnsyncedBatchIsCutOrZerosOrGarbage(t *testing.T) {
	r := newRig(t)
	disk, segment, tail := withTail(r, "torn")
	garbage := rand.New(rand.NewPCG(1, 1))
	for at := tail; at < len(contents(t, disk, segment)); at++ {
		for _, tear := range []func([]byte) []byte{
			func(b []byte) []byte { return b[:at] },
			func(b []byte) []byte { clear(b[at:]); return b },
			func(b []byte) []byte {
				for i := at; i < len(b); i++ {
					b[i] ^= byte(1 + garbage.IntN(255))
				}
				return b
			},
		} {
			expectTornTail(r, rewrite(t, disk, segment, tear))
		}
	}
}

func TestLaterUnsyncedPageWithoutAnEarlierOneIsATornTail(t *testing.T) {
	r := newRig(t)
	disk, segment, tail := withTail(r, numbered("unsynced", 20, 100)...)
	expectTornTail(r, rewrite(t, disk, segment, func(b []byte) []byte { clear(b[tail:1024]); return b }))
}

func TestPowerIsCutDuringRecoveryAgainAndAgain(t *testing.T) {
	// The batch that replaces the torn one has its length, so the stale one
	// behind it would fit, were it ever to come back.
	r := newRig(t)
	torn, fresh := strings.Repeat("x", 600), strings.Repeat("y", 600)
	disk, segment, tail := withTail(r, torn, "stale")
	disk = rewrite(t, disk, segment, func(b []byte) []byte { b[tail+50] ^= 1; return b })
	for seed := range uint64(30) {
		choose, cut := rand.New(rand.NewPCG(seed, 0)), disk.Kill()
		for range 4 {
			states := watch(cut, func() { r.restart(cut) })
			if len(states) > 0 {
				cut = states[choose.IntN(len(states))]
			}
			cut = cut.PowerCut(choose.Uint64())
		}
		r.restart(cut)
		r.produce("t", fresh)
		r.restart(r.disk.PowerCut(seed))
		got := r.consume("g", "t")
		same(t, got, []string{"safe", fresh}[:max(1, min(2, len(got)))])
		r.expectHealthy()
	}
}

func TestKillRestartConsumeThenPowerCut(t *testing.T) {
	r := newRig(t)
	disk, _, _ := withTail(r, "cached", "only")
	r.restart(disk)
	r.expect("t", "safe", "cached", "only")
	r.restart(r.disk.PowerCut(0))
	r.expect("t", "safe", "cached", "only")
}

func TestPowerIsCutJustAfterATopicARollOrASnapshot(t *testing.T) {
	r := newRig(t)
	r.create("t")
	r.restart(r.disk.PowerCut(0))
	r.expect("t")

	var want []string
	offsets := func() []string { return r.disk.Files(dataDir + "/" + datadir.OffsetsName) }
	firstOffsets := offsets()[0]
	for _, v := range numbered("v", 12, 1000) {
		want = append(want, r.produce("t", v)...)
		r.restart(r.disk.PowerCut(0))
		same(t, r.consume("g", "t"), []string{v})
		r.restart(r.disk.PowerCut(0))
	}
	r.expect("t", want...)
	r.expectHealthy()
	if len(files(r.disk, "t", ".log")) < 3 || slices.Contains(offsets(), firstOffsets) {
		t.Errorf("the test must roll and snapshot, but the files are %q", r.disk.Files(dataDir))
	}
}

func TestFastModeProducerGoesOnAfterAPowerCut(t *testing.T) {
	r := newRig(t)
	r.create("t", unsynced...)
	r.produce("t", numbered("early", 5, 10)...)
	r.consume("g", "t")
	r.produce("t", numbered("lost", 5, 10)...)

	// The same address, so that the same client, with its sequence numbers, comes back.
	disk, addr := r.disk.PowerCut(0), r.addr
	r.stop()
	r.serve(disk, addr)
	want := r.produce("t", numbered("late", 10, 10)...)
	same(t, r.consume("g", "t"), want)
}

func TestKillJustAfterAFileIsMadeThenPowerCut(t *testing.T) {
	r := newRig(t)
	states := watch(r.disk, func() {
		r.create("t")
		r.produce("t", numbered("v", 2, 3000)...) // the second begins a segment
	})
	tried := 0
	for _, disk := range states {
		r.restart(disk)
		if len(r.broker.Topics()) == 0 {
			continue
		}
		tried++
		r.produce("t", "acknowledged")
		r.restart(r.disk.PowerCut(0))
		if got := r.consume("g", "t"); len(got) == 0 || got[len(got)-1] != "acknowledged" {
			t.Fatalf("the topic holds %.12q", got)
		}
		r.expectHealthy()
	}
	if tried < 10 {
		t.Errorf("the topic was there after only %d of %d kills", tried, len(states))
	}
}

func TestSecondBrokerIsRefusedButNotAfterAKill(t *testing.T) {
	r := newRig(t)
	r.create("t")
	r.produce("t", "kept")
	before := r.disk.Kill()
	if _, err := broker.Open(config(r.disk, new(clock))); err == nil || !strings.Contains(err.Error(), "locked by another process") {
		t.Fatalf("a second broker: %v", err)
	}
	if segment := files(before, "t", ".log")[0]; !bytes.Equal(contents(t, before, segment), contents(t, r.disk, segment)) {
		t.Error("the second broker has changed a segment")
	}
	r.restart(r.disk.Kill())
	r.expect("t", "kept")
}
