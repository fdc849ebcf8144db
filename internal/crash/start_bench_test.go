package crash

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

const startPartitions = 1000

// noCheckpoints is a disk on which a checkpoint stalls until the load is over, and then
// fails. So nothing is flushed or dropped, and the journal fills to its bound.
type noCheckpoints struct {
	vfs.FS
	loaded chan struct{}
}

func (n noCheckpoints) Edit(path string) (vfs.File, error) {
	if filepath.Base(path) == commitlog.CheckpointName {
		<-n.loaded
		return nil, fs.ErrPermission
	}
	return n.FS.Edit(path)
}

func succeed(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// fillJournal leaves a directory whose journal has two full files of the smallest
// runs that keyed load makes: one record of 100 bytes. It returns how many each partition has.
func fillJournal(b *testing.B, dir string) (records int64) {
	disk := noCheckpoints{vfs.OS, make(chan struct{})}
	running, err := broker.Open(broker.Config{Dir: dir, FS: disk, Logger: slog.New(slog.DiscardHandler)})
	succeed(b, err)
	t, err := running.CreateTopic(topic, settings.Value{Name: settings.Partitions, Value: startPartitions})
	succeed(b, err)
	warmUp, err := running.CreateTopic("warm-up") // takes the first round, which bypasses the journal
	succeed(b, err)
	batch := record.Begin(nil).Append(&record.Record{Value: make([]byte, 100)})
	batch.Seal(0, 0, 1)
	produce := func(partitions []*broker.Partition) {
		var all sync.WaitGroup
		for _, p := range partitions {
			all.Add(1)
			running.Produce(p, batch, broker.NoOldest, func(_ int64, err error) {
				if err != nil {
					b.Error(err)
				}
				all.Done()
			})
		}
		all.Wait()
	}
	produce(warmUp.Partitions())
	const bytesPerRun = 168 // the batch, and its row in the frame's table
	for ; records < int64(2*running.Limits().JournalBytes/startPartitions/bytesPerRun*99/100); records++ {
		produce(t.Partitions())
	}
	close(disk.loaded)
	if err := running.Close(); !errors.Is(err, fs.ErrPermission) {
		b.Fatalf("the stop should have failed to save checkpoints: %v", err)
	}
	return records
}

// copyCut copies a data directory, with only that percentage of each segment's batches.
func copyCut(from, to string, percent int) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		target := filepath.Join(to, strings.TrimPrefix(path, from))
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Mkdir(target, 0o700)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if strings.HasSuffix(path, commitlog.SegmentSuffix) && strings.Contains(path, topic+datadir.TopicSuffix) {
			data = data[:commitlog.SegmentHeaderSize+(len(data)-commitlog.SegmentHeaderSize)*percent/100]
		}
		return vfs.WriteFile(vfs.OS, target, data)
	})
}

// BenchmarkStartAfterPowerCut opens 1,000 partitions and a full journal, with nothing in
// the page cache. The segments have either lost all their batches, or each has a torn tail.
func BenchmarkStartAfterPowerCut(b *testing.B) {
	if err := powercut.Available(); err != nil {
		b.Skip(err)
	}
	source := filepath.Join(b.TempDir(), "data")
	records := fillJournal(b, source)
	for name, percent := range map[string]int{"empty": 0, "torn": 51} {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				disk, err := powercut.New(1 << 30)
				succeed(b, err)
				dir := filepath.Join(disk.Dir(), "data")
				succeed(b, errors.Join(copyCut(source, dir, percent), vfs.OS.SyncDir(disk.Dir()), disk.Cut()))

				b.StartTimer()
				started, err := broker.Open(broker.Config{Dir: dir, Logger: slog.New(slog.DiscardHandler)})
				b.StopTimer()

				succeed(b, err)
				t, err := started.Topic(topic)
				succeed(b, err)
				for _, p := range t.Partitions() {
					if _, end := p.Range(); end != records || len(p.Damage()) > 0 {
						b.Errorf("partition %d has %d records of %d, and the damage %v", p.Index, end, records, p.Damage())
						break
					}
				}
				succeed(b, errors.Join(started.Close(), disk.Close()))
			}
		})
	}
}
