package sim

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestSeededSample(t *testing.T) {
	shown := 0
	o := Options{Seed: 1, States: 3000, Progress: func(done, _ int) { shown = done }}
	if testing.Short() {
		o.States, o.skip = 600, 6 // one run in seven, which still meets each kind of harm in turn
	}
	result, err := Run(t.Context(), o)
	check(t, err)
	for _, f := range result.Failures {
		t.Errorf("seed %d, disk saved in %s\n%s\n\t%s", f.Seed, f.Image, f.Crash, strings.Join(f.Problems, "\n\t"))
	}
	if !result.OK() || result.Repeated == 0 || result.FailedOperations == 0 || result.Shortages == 0 || result.Harms == 0 || shown != o.States {
		t.Errorf("progress ended at %d, with %+v", shown, result)
	}
}

func TestWideSample(t *testing.T) {
	if testing.Short() {
		t.Skip("one workload over dozens of partitions takes several seconds")
	}
	result, err := Run(t.Context(), Options{Seed: wideOneIn, States: 1})
	if err != nil || !result.OK() {
		t.Fatalf("%+v, %v", result, err)
	}
}

// A hasty disk drops a file of the journal as soon as it is sealed, where the broker
// waits until each log in it is synced and checkpointed.
type hasty struct{ *simfs.FS }

type hastyFile struct {
	vfs.File
	disk *simfs.FS
}

// Create makes each file of the journal, since none is left to be used again.
func (h hasty) Create(path string) (vfs.File, error) {
	f, err := h.FS.Create(path)
	if err == nil && filepath.Dir(path) == datadir.JournalPath(dataDir) {
		f = hastyFile{f, h.FS}
	}
	return f, err
}

// Close is called when the file is sealed.
func (f hastyFile) Close() error {
	err := f.File.Close()
	for _, name := range journalFiles(f.disk, commitlog.JournalSuffix) {
		err = errors.Join(err, f.disk.RemoveAll(name))
	}
	return err
}

func TestCatchesAJournalThatIsDroppedTooEarly(t *testing.T) {
	expectLoss(t, func(disk *simfs.FS) vfs.FS { return hasty{disk} })
}

// A liar is a disk that reports success for a kind of sync, and does nothing. It
// is honest about new files, or no broker would get as far as acknowledging.
type liar struct {
	vfs.FS
	ignores simfs.Kind
}

type lyingFile struct{ vfs.File }

func (lyingFile) Sync() error { return nil }

func (l liar) Edit(path string) (vfs.File, error) {
	f, err := l.FS.Edit(path)
	if err == nil && l.ignores == simfs.Sync {
		f = lyingFile{f}
	}
	return f, err
}

type lyingDir struct{ vfs.Dir }

func (lyingDir) Sync() error { return nil }

func (l liar) SyncDir(dir string) error { return vfs.SyncDir(l, dir) }

// OpenDir lies only about the names of topics, so that what is lost was acknowledged.
func (l liar) OpenDir(dir string) (vfs.Dir, error) {
	d, err := l.FS.OpenDir(dir)
	if err == nil && l.ignores == simfs.SyncDir && strings.HasSuffix(dir, "topics") {
		d = lyingDir{d}
	}
	return d, err
}

func TestCatchesADiskThatIgnoresSyncs(t *testing.T) {
	for _, kind := range []simfs.Kind{simfs.Sync, simfs.SyncDir} {
		t.Run(string(kind), func(t *testing.T) {
			o := Options{Seed: 1, States: 20_000, Durability: "sync", Dir: t.TempDir()}
			result, err := run(t.Context(), o, func(disk *simfs.FS) vfs.FS { return liar{disk, kind} })
			check(t, err)
			if result.OK() || len(result.Failures) < maxFailures {
				t.Fatalf("the lie went unnoticed: %+v", result)
			}
			first := result.Failures[0]
			if _, err := os.Stat(filepath.Join(first.Image, dataDir)); err != nil || !strings.Contains(first.Crash, "power cut") {
				t.Errorf("a failure must name its crash and save its disk: %+v, %v", first, err)
			}
		})
	}
}

// expectLoss requires some workload to count a record as lost. A workload ends at its first
// broken promise, and which that is depends on the broker's goroutines, so it may take several.
func expectLoss(t *testing.T, mount func(*simfs.FS) vfs.FS) {
	t.Helper()
	for seed := uint64(1); seed < 200; seed += maxFailures {
		result, err := run(t.Context(), Options{Seed: seed, States: 20_000, Durability: "sync", Dir: t.TempDir()}, mount)
		check(t, err)
		if result.OK() {
			t.Fatalf("the fault went unnoticed: %+v", result)
		}
		if result.Violations.Lost > 0 {
			return
		}
	}
	t.Error("no record was counted as lost")
}

func TestCountsWhatAnIgnoredSyncLoses(t *testing.T) {
	expectLoss(t, func(disk *simfs.FS) vfs.FS { return liar{disk, simfs.Sync} })
}

func TestRunRefusesBadOptionsAndCanBeCancelled(t *testing.T) {
	for want, o := range map[string]Options{"sync, interval or fast": {States: 1, Durability: "safe"}, "at least 1": {}} {
		if _, err := Run(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if result, err := Run(ctx, Options{States: 1 << 30, Progress: func(int, int) { cancel() }}); !errors.Is(err, context.Canceled) || result.States != 1 {
		t.Errorf("%d states, %v", result.States, err)
	}
}
