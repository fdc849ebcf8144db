package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (b *bare) commit(p *broker.Partition, offset int64) {
	b.t.Helper()
	check(b.t, b.Store(b.t.Context(), ledger.Entry{
		Kind: ledger.EntryCommit, Group: "g", Topic: p.Topic.ID, Partition: p.Index, Commit: ledger.Commit{Offset: offset},
	}))
}

func TestJournalIsReplayedBeforeCommitsAreComparedWithEnds(t *testing.T) {
	for _, commits := range []int{1, 10} { // the tenth is alone, and is synced in its own segment
		b := withJournal(t, neverTurns)
		b.create("t", 2)
		b.put("t", 10)
		for range commits {
			b.commit(b.partition("t", 1), 10)
		}
		expectOnlyInJournal(t, b.disk, "t", 1)
		check(t, verify(t, b.disk.PowerCut(0)).Err())
		b = b.cutPower()
		b.holds("t", 0, 10)
		b.expectHealthy()
		if c, _ := b.Committed("g", b.partition("t", 1)); c.Offset != 10 {
			t.Fatalf("the commit is at %d", c.Offset)
		}
	}
}

// A crashState is a disk, and how many records of each partition had been acknowledged before it changed again.
type crashState struct {
	disk  *simfs.FS
	op    simfs.Op
	acked int64
}

func TestCrashAtEachOperationOfTheJournalsLifeAndOfItsReplay(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 3)
	var mu sync.Mutex
	var states []crashState
	var acked int64
	b.disk.Observe(func(op simfs.Op, after *simfs.FS) {
		mu.Lock()
		defer mu.Unlock()
		states = append(states, crashState{after, op, acked})
	})
	for range 8 {
		b.put("t", 1)
		mu.Lock()
		acked++
		states[len(states)-1].acked = acked
		mu.Unlock()
		b.Upkeep()
	}
	b.stop()
	for _, want := range []simfs.Kind{simfs.Create, simfs.Write, simfs.Sync, simfs.Rename, simfs.SyncDir, simfs.Remove} {
		if !slices.ContainsFunc(states, func(s crashState) bool { return s.op.Kind == want && strings.Contains(s.op.Path, datadir.JournalName) }) {
			t.Fatalf("the journal's life had no %s", want)
		}
	}

	// survives starts a broker, and returns the disk after each operation of that start and of its stop.
	survives := func(disk *simfs.FS, s crashState) []*simfs.FS {
		return watch(disk, func() {
			b := openBare(t, disk, turnsOften)
			for i := range 3 {
				p := b.partition("t", i)
				if _, end := p.Range(); end < s.acked || len(b.readable(p)) > 0 || b.problems() != "" {
					t.Fatalf("after %v, partition %d ends at %d with %d acknowledged: %s", s.op, i, end, s.acked, b.problems())
				}
			}
			b.stop()
		})
	}
	for i, s := range states {
		check(t, verify(t, s.disk.PowerCut(uint64(i))).Err())
		survives(s.disk.Kill(), s)
		survives(s.disk.PowerCut(0), s)
		during := survives(s.disk.PowerCut(uint64(i)), s)
		if i%8 != 0 || testing.Short() && i%32 != 0 {
			continue
		}
		for j, disk := range during {
			survives(disk.PowerCut(uint64(j%3*j)), s)
		}
	}
}

func TestFrameThatIsOnlyInThePageCacheIsSyncedBeforeItIsShown(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	b.put("t", 1)
	failOnce(b.disk, simfs.Sync, datadir.JournalName+"/next") // which also marks its pages clean
	if err := b.try(b.partition("t", 0), 1, nil); !errcode.Is(err, errcode.SyncFailed) {
		t.Fatalf("got %v, want an outcome that is unknown", err)
	}
	<-b.Done()
	if !errors.Is(b.Err(), syscall.EIO) {
		t.Fatalf("the broker stopped with %v", b.Err())
	}
	b = b.restart(refuseWrites(b.disk.Kill(), "t")) // so that only the journal can keep the record
	for range 2 {
		if _, end := b.partition("t", 0).Range(); end != 2 || len(b.readable(b.partition("t", 0))) > 0 {
			t.Fatalf("the partition ends at %d", end)
		}
		b = b.cutPower()
	}
}

func TestJournalBringsNothingBack(t *testing.T) {
	capacity := func(n int64) settings.Value { return settings.Value{Name: settings.Capacity, Value: n} }
	b := withJournal(t, neverTurns)
	for _, name := range []string{"other", "deleted", "again", "shrunk", "regrown"} {
		b.create(name, 2)
		b.put(name, 5)
		b.put(name, 5)
	}
	check(t, errors.Join(b.DeleteTopic("deleted"), b.DeleteTopic("again")))
	b.create("again", 2)
	b.put("again", 1)
	for _, change := range []struct {
		topic    string
		capacity int64
	}{{"shrunk", 3}, {"regrown", 3}, {"regrown", 100}} {
		_, err := b.AlterTopic(change.topic, capacity(change.capacity))
		check(t, err)
	}
	expectOnlyInJournal(t, b.disk, "other", 0)
	b = b.cutPower()
	if _, err := b.Topic("deleted"); !errcode.Is(err, errcode.UnknownTopic) {
		t.Fatalf("the deleted topic: %v", err)
	}
	b.holds("other", 0, 10)
	b.holds("again", 0, 1)
	b.holds("shrunk", 7, 10)
	b.holds("regrown", 7, 10)
	b.expectHealthy()
	if left := b.stop().Files(datadir.JournalPath(dataDir)); len(left) != 1 {
		t.Fatalf("after a clean stop the journal should have only its checkpoint: %v", left)
	}
}

func TestTrimOfJournalledRecordsSurvivesAPowerCut(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	b.put("t", 10)
	for i := range 2 {
		check(t, b.partition("t", i).TrimTo(6))
	}
	b.cutPower().holds("t", 6, 10)
}

// turnOver produces to a topic until every file that the journal had is gone.
func (b *bare) turnOver(topic string) (end int64) {
	b.t.Helper()
	before := journalFiles(b.disk, commitlog.JournalSuffix)
	for range 20 {
		b.put(topic, 1)
		b.Upkeep()
	}
	now := journalFiles(b.disk, commitlog.JournalSuffix)
	if len(now) > 2 || slices.ContainsFunc(before, func(name string) bool { return slices.Contains(now, name) }) {
		b.t.Fatalf("the journal is held up: it had %v, and has %v", before, now)
	}
	_, end = b.partition(topic, 0).Range()
	return end
}

func TestUnreadableSettingsNeitherLoseJournalledRecordsNorHoldUpTheJournal(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 2)
	b.create("other", 2)
	b.put("t", 3)
	expectOnlyInJournal(t, b.disk, "t", 0)
	disk, name := b.disk.PowerCut(0), files(b.disk, "t", datadir.SettingsName)[0]
	good := contents(t, disk, name)
	b = b.restart(rewrite(t, disk, name, gone))
	b.turnOver("other")
	b = b.cutPower()
	end := b.turnOver("other")

	check(t, vfs.WriteFile(b.stop(), name, good))
	b = b.restart(b.disk)
	b.holds("t", 0, 3)
	b.holds("other", 0, end)
	b.expectHealthy()
	b.Upkeep()
	if kept := journalFiles(b.disk, commitlog.KeptSuffix); len(kept) > 0 {
		t.Fatalf("%v is no longer needed", kept)
	}
	b.cutPower().holds("t", 0, 3)
}

// refuseWrites fails every write to a topic's segments for lack of space.
func refuseWrites(disk *simfs.FS, topic string) *simfs.FS {
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Write && strings.Contains(op.Path, "-"+topic+datadir.TopicSuffix) && strings.Contains(op.Path, commitlog.SegmentSuffix) {
			return syscall.ENOSPC
		}
		return nil
	})
	return disk
}

func TestJournalledRecordsStayReadableWhileTheirSegmentCannotBeWritten(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 2)
	b.create("other", 2)
	refuseWrites(b.disk, "t")
	b.put("t", 3)
	for range 2 { // while it runs, and again after a replay
		b.turnOver("other")
		b.holds("t", 0, 3)
		if err := b.try(b.partition("t", 0), 1, nil); !errcode.Is(err, errcode.DiskFull) {
			t.Fatalf("a produce got %v", err)
		}
		b = b.restart(refuseWrites(b.disk.PowerCut(0), "t"))
	}
	b.Upkeep()
	b.disk.Intercept(nil)
	b.put("t", 1)
	b.holds("t", 0, 4)
	b.cutPower().holds("t", 0, 4)
}

func TestTopicWhoseSegmentsCannotBeWrittenCanBeDeleted(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 2)
	b.create("other", 2)
	refuseWrites(b.disk, "t")
	b.put("t", 3)
	b.turnOver("other")
	check(t, b.DeleteTopic("t"))
	b.Upkeep()
	if kept := journalFiles(b.disk, commitlog.KeptSuffix); len(kept) > 0 {
		t.Fatalf("%v outlives its topic", kept)
	}
}

func TestFailedDeletionKeepsRecordsThatOnlyTheJournalHolds(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	b.put("t", 3)
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Rename || op.Kind == simfs.Write && strings.HasSuffix(op.Path, commitlog.SegmentSuffix) {
			return syscall.ENOSPC
		}
		return nil
	})
	if err := b.DeleteTopic("t"); !errcode.Is(err, errcode.DiskFull) {
		t.Fatalf("the deletion got %v", err)
	}
	b.holds("t", 0, 3)
}

func TestSegmentThatIsRemovedInUseDoesNotCostItsJournalledRecords(t *testing.T) {
	for _, rolls := range []bool{false, true} {
		b := withJournal(t, turnsOften)
		b.create("t", 2)
		b.create("other", 2)
		b.put("t", 3)
		segment := segmentOf(b.disk, "t", 0)
		check(t, errors.Join(b.disk.RemoveAll(segment), b.disk.SyncDir(filepath.Dir(segment))))
		if rolls && b.partition("t", 0).Roll() == nil {
			t.Fatal("a segment that has no name was sealed")
		}
		b.turnOver("other")
		if err := b.try(b.partition("t", 0), 1, nil); err == nil || !strings.Contains(b.problems(), segment) {
			t.Fatalf("a produce got %v, and health says %q", err, b.problems())
		}
		b.cutPower().holds("t", 0, 3)
	}
}

func TestJournalThatIsRemovedInUseIsFlushedAndMadeAgain(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	b.put("t", 3)
	check(t, errors.Join(b.disk.RemoveAll(datadir.JournalPath(dataDir)), b.disk.SyncDir(dataDir)))
	b.Upkeep()
	b.Upkeep()
	b.put("t", 1)
	b = b.cutPower()
	b.holds("t", 0, 4)
	b.expectHealthy()
}

func TestValueThatHoldsAPieceOfAJournalIsNeverReplayed(t *testing.T) {
	// The piece comes from a copy of this very directory, which went on differently. So
	// it has the topic's identity, and the frames and offsets that are due next.
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	b.put("t", 1)
	disk := b.stop()
	twin := b.restart(disk.Kill())
	for range 4 {
		twin.put("t", 1)
	}
	piece := contents(t, twin.disk, journalFiles(twin.disk, commitlog.JournalSuffix)[0])

	b = b.restart(disk)
	check(t, b.try(b.partition("warm-up", 0), 1, nil))
	check(t, b.try(b.partition("t", 0), 1, piece))
	disk = b.disk.PowerCut(0)
	name := journalFiles(disk, commitlog.JournalSuffix)[0]
	carrier := framesOf(t, disk, name)[0]
	b = b.restart(rewrite(t, disk, name, func(data []byte) []byte { // torn, so that a search for frames goes through it
		clear(data[carrier.Pos:][:20])
		return data
	}))
	b.holds("t", 0, 1)
}

func TestFailedWriteToTheJournalIsCutOffAndSyncedBeforeAnyoneIsTold(t *testing.T) {
	for _, segmentsFail := range []bool{false, true} {
		b := withJournal(t, neverTurns)
		b.create("t", 2)
		b.put("t", 1)
		var mu sync.Mutex
		var onJournal []simfs.Kind
		b.disk.Intercept(func(op simfs.Op) error {
			inJournal := strings.Contains(op.Path, datadir.JournalName+"/next")
			if inJournal && op.Kind != simfs.Size {
				mu.Lock()
				defer mu.Unlock()
				onJournal = append(onJournal, op.Kind)
			}
			if op.Kind == simfs.Write && (inJournal || segmentsFail && strings.HasSuffix(op.Path, commitlog.SegmentSuffix)) {
				return syscall.ENOSPC
			}
			return nil
		})
		err := b.try(b.partition("t", 0), 1, nil)
		mu.Lock()
		before := slices.Clone(onJournal)
		mu.Unlock()
		if want := []simfs.Kind{simfs.Write, simfs.Truncate, simfs.Sync, simfs.Close}; !slices.Equal(before, want) {
			t.Fatalf("before the answer the journal saw %v, want %v", before, want)
		}
		want := int64(2) // its own segment took it
		if segmentsFail {
			want = 1
		}
		if errcode.Is(err, errcode.DiskFull) != segmentsFail || err != nil && !segmentsFail {
			t.Fatalf("with segments failing: %v, the produce got %v", segmentsFail, err)
		}
		disk := b.disk.Kill()
		for seed := range uint64(10) {
			b = b.restart(disk.PowerCut(seed))
			if _, end := b.partition("t", 0).Range(); end != want || b.problems() != "" {
				t.Fatalf("the partition ends at %d, want %d: %s", end, want, b.problems())
			}
		}
	}
}

func TestLoneOrHeavyLogIsNotWrittenTwice(t *testing.T) {
	b := openBare(t, simfs.New(), neverTurns)
	b.create("t", 2)
	for range 10 {
		check(t, b.try(b.partition("t", 0), 1, nil))
	}
	for i := range 10 {
		check(t, b.try(b.partition("t", i%2), 1, make([]byte, 64<<10)))
	}
	if written := journalFiles(b.disk, commitlog.JournalSuffix); len(written) > 0 {
		t.Fatalf("the journal has %v", written)
	}
}

func TestQuietJournalGivesItsRoomBack(t *testing.T) {
	b := withJournal(t, 8<<20)
	b.create("t", 2)
	for i := range 30 {
		check(t, b.try(b.partition("t", i%2), 1, make([]byte, 50<<10)))
	}
	b.clock.Add(int64(time.Minute))
	b.Upkeep()
	b.Upkeep()
	if left := b.disk.Files(datadir.JournalPath(dataDir)); len(left) != 1 {
		t.Fatalf("the journal should have only its checkpoint: %v", left)
	}
	b.cutPower().holds("t", 0, 15)
}

// While the older file cannot go, a full journal takes no more, and producers go on without it.
func TestJournalNeverHasMoreThanTwoFiles(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 2)
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Open && op.Path == filepath.Join(datadir.JournalPath(dataDir), commitlog.CheckpointName) {
			return syscall.EMFILE
		}
		return nil
	})
	for range 30 {
		b.put("t", 1)
	}
	if held := journalFiles(b.disk, commitlog.JournalSuffix); len(held) != 2 {
		t.Fatalf("the journal has %v", held)
	}
	b.cutPower().holds("t", 0, 30)
}

func TestBusyPartitionsStayWithinTheBounds(t *testing.T) {
	// These are the manual's figures and not those in package limits, so that raising one there fails here.
	const statedSyncs, spareDescriptors = 16, 256
	partitions := 1000
	if testing.Short() {
		partitions = 200
	}
	b := withJournal(t, 64<<10)
	b.create("t", int64(partitions))
	found, err := b.Topic("t")
	check(t, err)
	goroutines, descriptors := runtime.NumGoroutine(), b.disk.OpenFiles()
	b.disk.SetDescriptors(partitions + spareDescriptors)

	// Each fsync yields for a while, so that as many are under way as the broker allows.
	var mu sync.Mutex
	var syncing, mostSyncing, mostGoroutines, mostDescriptors int
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind != simfs.Sync && op.Kind != simfs.SyncDir {
			return nil
		}
		note := func(change int) {
			mu.Lock()
			defer mu.Unlock()
			syncing += change
			mostSyncing = max(mostSyncing, syncing)
			mostGoroutines, mostDescriptors = max(mostGoroutines, runtime.NumGoroutine()), max(mostDescriptors, b.disk.OpenFiles())
		}
		note(1)
		for range 50 {
			runtime.Gosched()
		}
		note(-1)
		return nil
	})
	produce := func(padding int) {
		var all sync.WaitGroup
		for _, p := range found.Partitions() {
			all.Add(1)
			b.start(p, 1, bytes.Repeat([]byte{1}, padding), func(err error) {
				if err != nil {
					t.Error(err)
				}
				all.Done()
			})
		}
		all.Wait()
	}
	produce(10)
	produce(10)
	b.Upkeep()
	produce(64 << 10) // each syncs its own segment, and then saves a checkpoint
	b.Upkeep()
	b.disk.Intercept(nil)
	mu.Lock()
	defer mu.Unlock()
	if mostSyncing > statedSyncs || mostSyncing < 2 || mostGoroutines > goroutines+3*statedSyncs || mostDescriptors > descriptors+statedSyncs {
		t.Errorf("%d fsyncs at once, %d more goroutines and %d more descriptors", mostSyncing, mostGoroutines-goroutines, mostDescriptors-descriptors)
	}
}

func TestAllThatArrivesDuringAnFsyncSharesTheNext(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 50)
	b.put("t", 1)
	found, err := b.Topic("t")
	check(t, err)
	stalled, release := b.disk.StallSyncs()
	defer release()
	answers := make(chan error, 50)
	for i, p := range found.Partitions() {
		b.start(p, 1, nil, func(err error) { answers <- err })
		if i == 0 {
			<-stalled
		}
	}
	if _, end := found.Partitions()[0].Range(); end != 1 || len(answers) > 0 {
		t.Fatal("a batch is visible or acknowledged before its fsync")
	}
	release()
	for range 50 {
		check(t, <-answers)
	}
	frames := framesOf(t, b.disk, journalFiles(b.disk, commitlog.JournalSuffix)[0])
	if n := len(frames) - 50; n != 2 {
		t.Fatalf("%d frames, want one for the first batch and one for the rest", n)
	}
}

// A batch moves from memory to its segment, which then rolls, at any point of a read.
func TestConsumersKeepUpWhileTheJournalTurnsAndSegmentsRoll(t *testing.T) {
	const batches = 300
	b := withJournal(t, 8<<10)
	b.create("t", 6, settings.Value{Name: settings.SegmentBytes, Value: 16 << 10})
	found, err := b.Topic("t")
	check(t, err)
	var all sync.WaitGroup
	for _, p := range found.Partitions() {
		all.Go(func() {
			for i := range batches {
				if err := b.try(p, 1, make([]byte, i*37%900)); err != nil {
					t.Error(err)
				}
			}
		})
		all.Go(func() {
			if err := follow(t.Context(), p, batches); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	b.expectHealthy()
	b.cutPower().holds("t", 0, batches)
}

// follow reads a partition's one-record batches as they become visible, and checks each.
func follow(ctx context.Context, p *broker.Partition, end int64) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	news := make(chan struct{}, 1)
	p.Watch(news)
	defer p.Unwatch(news)
	for offset := int64(0); offset < end; {
		span, err := p.Read(offset, 4<<10)
		if err != nil {
			return err
		}
		if span == nil {
			select {
			case <-news:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		runtime.Gosched() // so that the batches can move between being found and being copied
		data, err := span.AppendTo(nil)
		span.Close()
		for ; err == nil && len(data) > 0; offset++ {
			var batch record.Batch
			if batch, data, err = record.Split(data); err == nil && !bytes.Contains(batch, []byte(label(p, offset))) {
				err = fmt.Errorf("%s holds another record", label(p, offset))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
