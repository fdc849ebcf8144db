package crash

import (
	"os"
	"testing"

	"github.com/weirmq/weir/internal/crash/powercut"
)

func TestKillsOnBtrfs(t *testing.T) {
	if err := powercut.Btrfs.Available(); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs a btrfs disk: %v", err)
	}
	disk, err := powercut.Btrfs.New(1 << 30)
	must(t, err)
	t.Cleanup(func() { must(t, disk.Close()) })
	before, err := os.Stat(disk.Dir())
	must(t, err)

	t.Setenv("TMPDIR", disk.Dir()) // where the harness keeps its brokers' data
	report := reportOf(t, 0, "--seed 1 --runs 1 --fault kill")
	for _, c := range report.Crashes {
		if c.Crashes == 0 || c.Acknowledged == 0 || c.Lost > 0 {
			t.Errorf("got %+v", c)
		}
	}
	after, err := os.Stat(disk.Dir())
	must(t, err)
	if len(report.Crashes) != len(allModes) || after.ModTime().Equal(before.ModTime()) {
		t.Errorf("not every mode was run on the disk: %+v", report)
	}
}
