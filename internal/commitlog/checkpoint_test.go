package commitlog

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestCheckpointThatFailedIsTriedAgain(t *testing.T) {
	r := newRig(t)
	r.fill(1, 10)
	r.disk.Intercept(func(simfs.Op) error { return syscall.EMFILE })
	r.scheduler.Upkeep()
	r.disk.Intercept(nil)
	for _, want := range []int64{0, 10} {
		if c, err := ReadCheckpoint(r.disk, dir); err != nil || c.Synced.Offset != want {
			t.Fatalf("got %+v, %v; want offset %d", c, err, want)
		}
		r.scheduler.Upkeep()
	}
}

func TestLossOfUnknownSizeIsDamageAtEveryStart(t *testing.T) {
	for _, lost := range []string{dir, SegmentPath(dir, 0)} {
		r := newRig(t)
		r.fill(1, 10)
		disk := r.disk.Kill() // before any checkpoint tells of those records
		check(t, disk.RemoveAll(lost))
		var states []*simfs.FS
		disk.Observe(func(_ simfs.Op, after *simfs.FS) { states = append(states, after.PowerCut(0), after) })
		check(t, disk.SyncDir("/"))
		if lost != dir {
			check(t, disk.SyncDir(dir))
		}
		first := r.reopen(disk)
		disk.Observe(nil)
		first.fill(2, 10)
		check(t, errors.Join(first.Roll(), first.TrimTo(20)))
		wantUnsized(t, first, lost)
		for _, state := range append(states, first.stop()) {
			wantUnsized(t, r.reopen(state), lost)
		}
	}
}

func TestLossOfASegmentThatNoCheckpointHasNamedIsDamage(t *testing.T) {
	r := newRig(t)
	r.fill(1, 10)
	check(t, r.Roll())
	r.fill(1, 10)
	disk := r.disk.Kill()
	check(t, disk.RemoveAll(SegmentPath(dir, 10)))
	for range 2 {
		r = r.reopen(disk)
		wantUnsized(t, r, dir)
		r.fill(1, 10)
		disk = r.stop()
	}
}

func wantUnsized(t *testing.T, r *rig, file string) {
	t.Helper()
	names := func(d Damage) bool {
		return d.File == file && strings.Contains(d.Error(), "an unknown number of records may be lost")
	}
	if damage := r.Damage(); !slices.ContainsFunc(damage, names) {
		t.Fatalf("%s is lost, and the damage is %v", file, damage)
	}
}
