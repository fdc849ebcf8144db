package broker

import (
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// onRealDisk opens a broker on real files. Its stop may fail, as they may be gone.
func onRealDisk(t *testing.T, dir string) *bench {
	t.Helper()
	b, err := Open(Config{Dir: dir, Logger: slog.New(slog.DiscardHandler), Limits: limits.Limits{MinFree: 1, ReserveBytes: 1}})
	succeeds(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return &bench{Broker: b, t: t}
}

func (b *bench) health() string { return strings.Join(b.Problems(), "\n") }

// awaitNamed looks until health names the path. One look passes over a file that upkeep is busy with.
func (b *bench) awaitNamed(path string) {
	b.t.Helper()
	for range 100 {
		b.CheckFiles()
		if strings.Contains(b.health(), path) {
			return
		}
		b.Upkeep()
	}
	b.t.Fatalf("health does not name %s: %q", path, b.health())
}

func partitionDir(p *Partition) string { return datadir.PartitionPath(p.Topic.dir, int(p.Index)) }

// replaceByCopy moves a file or a tree to path.moved, and leaves a copy in its place.
func replaceByCopy(path string) error {
	if err := os.Rename(path, path+".moved"); err != nil {
		return err
	}
	if data, err := os.ReadFile(path + ".moved"); err == nil {
		return os.WriteFile(path, data, 0o600)
	}
	return os.CopyFS(path, os.DirFS(path+".moved"))
}

var misplacements = map[string]func(path string) error{
	"removed":  os.RemoveAll,
	"moved":    func(path string) error { return os.Rename(path, path+".moved") },
	"replaced": replaceByCopy,
}

func TestPartitionRefusesProducesWhileItsSegmentIsNotInPlace(t *testing.T) {
	for depth, what := range []string{"segment", "partition", "topic", "topics", "data"} {
		for how, misplace := range misplacements {
			t.Run(what+" "+how, func(t *testing.T) {
				t.Parallel()
				b := onRealDisk(t, filepath.Join(t.TempDir(), "data"))
				partitions := b.topic("t", 2, setting(settings.Durability, int64(depth%2)*settings.Fast))
				path := commitlog.SegmentPath(partitionDir(partitions[0]), 0)
				for range depth {
					path = filepath.Dir(path)
				}
				succeeds(t, misplace(path))
				b.CheckFiles()
				if err := b.send(partitions[0], 1); !errcode.Is(err, errcode.WriteFailed) || !strings.Contains(b.health(), path) {
					t.Fatalf("a produce got %v, and health says %q", err, b.health())
				}
				if depth < 2 {
					succeeds(t, b.send(partitions[1], 1))
				}
				b.Upkeep()
				if how == "removed" {
					return
				}
				if how == "replaced" {
					succeeds(t, os.RemoveAll(path))
				}
				succeeds(t, os.Rename(path+".moved", path))
				b.CheckFiles()
				succeeds(t, b.send(partitions[0], 1))
				if problems := b.health(); problems != "" {
					t.Fatal(problems)
				}
				succeeds(t, b.Close())
				again, err := onRealDisk(t, b.cfg.Dir).Topic("t")
				succeeds(t, err)
				if _, end := again.Partitions()[0].Range(); end != 11 {
					t.Fatalf("the partition ends at %d", end)
				}
			})
		}
	}
}

func TestRemovalIsNoticedUnaskedWhileUpkeepIsStuck(t *testing.T) {
	t.Parallel()
	b := newBench(t, simfs.New())
	partitions := b.topic("t", 2, setting(settings.Durability, settings.Fast))
	stalled, release := b.disk.StallSyncs()
	defer release()
	succeeds(t, b.send(partitions[1], 1))
	b.janitor.Go(b.Upkeep)
	<-stalled
	succeeds(t, b.disk.RemoveUnderUser(partitionDir(partitions[0])))
	for deadline := time.Now().Add(time.Minute); len(partitions[0].Damage()) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the removal went unnoticed")
		}
	}
	failsWith(t, errcode.WriteFailed, b.send(partitions[0], 1))
}

func TestInternalLogThatIsRemovedIsNamedAndTakesNoMore(t *testing.T) {
	for _, name := range datadir.InternalLogs {
		b := newBench(t, simfs.New())
		p := b.topic("t", 1)[0]
		m := b.join("g", "t")
		grant := b.grants(m)[0]
		path := filepath.Join(b.cfg.Dir, name)
		succeeds(t, b.disk.RemoveUnderUser(path))
		b.awaitNamed(path)
		if err := <-startCommit(m, grant, 5); (err != nil) != (name == datadir.OffsetsName) {
			t.Errorf("without %s, a commit got %v", name, err)
		}
		succeeds(t, b.send(p, 1))
	}
}

func TestCheckpointOrJournalThatIsRemovedIsNamedAndWrittenAgain(t *testing.T) {
	for _, pathOf := range []func(*Partition) string{
		func(p *Partition) string { return filepath.Join(partitionDir(p), commitlog.CheckpointName) },
		func(*Partition) string { return filepath.Join(datadir.JournalPath("/data"), commitlog.CheckpointName) },
		func(*Partition) string { return datadir.JournalPath("/data") },
	} {
		for _, idle := range []bool{false, true} {
			b := newBench(t, simfs.New())
			p := b.topic("t", 2)[0]
			if idle {
				succeeds(t, b.Close())
				b = newBench(t, b.disk)
			}
			succeeds(t, b.disk.RemoveUnderUser(pathOf(p)))
			b.awaitNamed(pathOf(p))
			b.Upkeep()
			b.Upkeep()
			after := newBench(t, b.disk.Kill())
			topic, err := after.Topic("t")
			succeeds(t, err)
			if _, end := topic.Partitions()[1].Range(); end != 10 || after.health() != "" {
				t.Errorf("without %s: the end is %d, and health says %q", pathOf(p), end, after.health())
			}
		}
	}
}

func TestSealedSegmentOrSettingsThatAreRemovedAreNamed(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	succeeds(t, p.Roll())
	settingsPath := filepath.Join(p.Topic.dir, datadir.SettingsName)
	for _, path := range []string{commitlog.SegmentPath(partitionDir(p), 0), settingsPath} {
		succeeds(t, b.disk.RemoveUnderUser(path))
		b.awaitNamed(path)
	}
	succeeds(t, b.send(p, 1))
	_, err := b.AlterTopic("t", setting(settings.Durability, settings.Sync))
	succeeds(t, err)
	b.CheckFiles()
	if strings.Contains(b.health(), settingsPath) {
		t.Error(b.health())
	}
}

func TestLockThatIsRemovedIsTakenAgain(t *testing.T) {
	b := onRealDisk(t, t.TempDir())
	p := b.topic("t", 1)[0]
	succeeds(t, os.Remove(b.lockPath()))
	b.awaitNamed(b.lockPath())
	if _, err := Open(b.cfg); !errors.Is(err, vfs.ErrLocked) {
		t.Fatalf("a second broker got %v", err)
	}
	succeeds(t, b.send(p, 1))
	succeeds(t, b.Close())
}

func filesUnder(t *testing.T, disk *simfs.FS, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, path := range disk.Files(dir) {
		data, err := vfs.ReadFile(disk, path)
		succeeds(t, err)
		files[path] = string(data)
	}
	return files
}

func TestBrokerLeavesAloneADirectoryThatIsNoLongerItsOwn(t *testing.T) {
	for name, takeOver := range map[string]func(disk *simfs.FS) error{
		"another process has the lock": func(disk *simfs.FS) error {
			removeErr := disk.RemoveUnderUser("/data/lock")
			_, err := disk.Lock("/data/lock")
			return errors.Join(removeErr, err)
		},
		"another directory has the name": func(disk *simfs.FS) error {
			return errors.Join(disk.Rename("/data", "/moved"), startAndStop(disk))
		},
	} {
		disk := simfs.New()
		opened, err := Open(benchConfig(disk))
		succeeds(t, err)
		b := &bench{opened, t, disk}
		p := b.topic("t", 2)[0]
		b.watch.lockMu.Lock() // so that the broker does not look half way through
		succeeds(t, takeOver(disk))
		b.watch.lockMu.Unlock()
		b.CheckFiles()
		before := filesUnder(t, disk, "/data")
		_, createErr := b.CreateTopic("new")
		if b.send(p, 1) == nil || createErr == nil || !strings.Contains(b.health(), "/data") {
			t.Errorf("%s: the broker works on, and health says %q", name, b.health())
		}
		b.Upkeep()
		if b.Close() == nil || !maps.Equal(before, filesUnder(t, disk, "/data")) {
			t.Errorf("%s: the stop was called clean, or changed the files", name)
		}
	}
}

func TestTopicWhoseDirectoryIsGoneCanBeDeleted(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 2)[0]
	succeeds(t, b.disk.RemoveUnderUser(p.Topic.dir))
	b.CheckFiles()
	succeeds(t, b.DeleteTopic("t"))
	if b.health() != "" {
		t.Error(b.health())
	}
	b.topic("t", 1)
}

func TestRefusedDeletionDoesNotMakeMovedPartitionsAgain(t *testing.T) {
	b := onRealDisk(t, t.TempDir())
	topics := filepath.Dir(b.topic("t", 2)[0].Topic.dir)
	succeeds(t, os.Rename(topics, topics+".moved"))
	failsWith(t, errcode.WriteFailed, b.DeleteTopic("t"))
	b.Retain()
	if err := b.send(b.partition("t", 0), 1); err == nil {
		_, end := b.partition("t", 0).Range()
		t.Fatalf("the partition had 10 records, took another, and ends at %d", end)
	}
	b.expectProblem(topics)

	succeeds(t, os.Rename(topics+".moved", topics))
	b.until("the topic is open again", func() bool {
		b.Retain()
		return b.health() == ""
	})
	if _, end := b.partition("t", 0).Range(); end != 10 {
		t.Errorf("the partition ends at %d", end)
	}
}

// Upkeep and the look both come once a second, so for a busy log they often meet.
func TestRemovedSealedSegmentIsNamedWhileACheckpointIsBeingSaved(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	succeeds(t, p.Roll())
	stalled, release := b.disk.StallSyncs()
	defer release()
	b.janitor.Go(b.Upkeep)
	<-stalled
	path := commitlog.SegmentPath(partitionDir(p), 0)
	succeeds(t, b.disk.RemoveUnderUser(path))
	b.CheckFiles()
	b.expectProblem(path)
}

func TestUpkeepNamesTheJournalsRemovedCheckpoint(t *testing.T) {
	b := newBench(t, simfs.New())
	path := filepath.Join(datadir.JournalPath("/data"), commitlog.CheckpointName)
	succeeds(t, b.disk.RemoveUnderUser(path))
	b.Upkeep() // during which a look passes over the journal
	b.expectProblem(path)
}

func TestSegmentThatRetentionRemovesDuringALookIsNoDamage(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	succeeds(t, p.Roll())
	var trimmed atomic.Bool
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.List && op.Path == partitionDir(p) && !trimmed.Swap(true) {
			if err := p.TrimTo(10); err != nil {
				t.Error(err)
			}
		}
		return nil
	})
	b.until("a look has listed the partition", func() bool {
		b.CheckFiles()
		return trimmed.Load()
	})
	b.expectProblem("")
}
