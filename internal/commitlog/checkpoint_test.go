package commitlog

import (
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestCheckpointThatFailedIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.fill(1, 10)
		r.disk.Intercept(func(simfs.Op) error { return syscall.EMFILE })
		time.Sleep(checkpointEvery * 3 / 2)
		r.disk.Intercept(nil)
		time.Sleep(checkpointEvery)
		if c, err := ReadCheckpoint(r.disk, dir); err != nil || c.Synced.Offset != 10 {
			t.Fatalf("got %+v, %v", c, err)
		}
	})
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
