package released

import (
	"io/fs"
	"os"
	"path"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const simulatedDir = "/data"

// simulatedCopy is the fixture, durably on a simulated disk.
func simulatedCopy(t *testing.T) *simfs.FS {
	disk, fixture := simfs.New(), os.DirFS("testdata/v1/data")
	check(t, fs.WalkDir(fixture, ".", func(name string, entry fs.DirEntry, err error) error {
		check(t, err)
		target := path.Join(simulatedDir, name)
		if entry.IsDir() {
			return vfs.MkdirAll(disk, target)
		}
		data, err := fs.ReadFile(fixture, name)
		check(t, err)
		return vfs.Replace(disk, target, data)
	}))
	return disk
}

// opensWhole verifies a disk, starts a broker on it and checks what that holds.
// It returns the disk as it was after each change that the start made.
func opensWhole(t *testing.T, disk *simfs.FS) (states []*simfs.FS) {
	report, err := offline.Verify(disk.Kill(), simulatedDir)
	check(t, err)
	check(t, report.Err())
	disk.Observe(func(_ simfs.Op, after *simfs.FS) { states = append(states, after) })
	b, err := broker.Open(broker.Config{Dir: simulatedDir, FS: disk, Clock: aMinuteLater{}, Logger: quiet, Limits: limits.Limits{ReserveBytes: 1024}})
	disk.Observe(nil)
	check(t, err)
	holdsVersion1(t, b)
	if problems := b.Problems(); len(problems) > 0 {
		t.Fatal(problems)
	}
	check(t, b.Close())
	return states
}

func TestPowerIsCutAtEachStepOfTheUpgrade(t *testing.T) {
	states := opensWhole(t, simulatedCopy(t))
	if len(states) < 20 {
		t.Fatalf("the upgrade made only %d changes", len(states))
	}
	for i, state := range states {
		for seed := range uint64(4) {
			opensWhole(t, state.PowerCut(seed*uint64(i+1)))
		}
		// A kill leaves what only looks durable, and the power may go during the next start.
		for j, again := range opensWhole(t, state.Kill()) {
			if (i+j)%5 == 0 && !testing.Short() {
				opensWhole(t, again.PowerCut(uint64(j%2*j)))
			}
		}
	}
}
