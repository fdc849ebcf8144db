package commitlog

import (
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

func TestLostPartitionIsNotCalledHarmless(t *testing.T) {
	r := newRig(t)
	r.fill(1, 10)
	disk := r.stop()
	check(t, disk.RemoveAll(dir))
	damage := r.reopen(disk).Damage()
	if len(damage) == 0 {
		t.Fatal("no damage was reported")
	}
	for _, d := range damage {
		if strings.Contains(d.Error(), "no record is lost") {
			t.Error(d)
		}
	}
}
