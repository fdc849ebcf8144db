package broker

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// onBothDisks runs a test on a disk that overwrites in place, and on one where that needs room.
func onBothDisks(t *testing.T, test func(t *testing.T, disk *simfs.FS)) {
	t.Helper()
	for name, copyOnWrite := range map[string]bool{"in place": false, "copy on write": true} {
		t.Run(name, func(t *testing.T) {
			disk := simfs.New()
			disk.SetCopyOnWrite(copyOnWrite)
			test(t, disk)
		})
	}
}

// fillDisk has another program take all the room there is.
func (b *bench) fillDisk() { b.disk.SetCapacity(b.disk.Used()) }

// commitAll commits an offset in each of these partitions.
func (b *bench) commitAll(group string, partitions []*Partition, offset int64) error {
	var entries []ledger.Entry
	for _, p := range partitions {
		entries = append(entries, p.entry(ledger.EntryCommit, group, ledger.Commit{Offset: offset}))
	}
	return b.Store(b.t.Context(), entries...)
}

func (b *bench) reserveBytes() int64 { return b.bytesUnder("/data", datadir.ReserveName) }

// commitIntoTheReserve keeps the disk full, and commits until the reserve has been given up.
func (b *bench) commitIntoTheReserve(partitions []*Partition) {
	b.t.Helper()
	for whole := b.reserveBytes(); b.reserveBytes() == whole; {
		b.fillDisk()
		succeeds(b.t, b.commitAll("g", partitions, 1))
		succeeds(b.t, b.Store(b.t.Context())) // which waits for any snapshot
	}
}

// flush lets the logs go quiet, so that the journal's batches are written to their segments.
func (b *timetable) flush() {
	b.clock.elapsed.Add(int64(time.Minute))
	b.Upkeep()
}

func TestRetentionGoesOnWhenAnotherProgramKeepsTheDiskFull(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		b := openTimetable(t, disk, 0)
		partitions := b.topic("t", 19, setting(settings.RetentionMs, time.Hour.Milliseconds()))
		b.flush()
		b.commitIntoTheReserve(partitions)

		// The room that the commits released goes too. A roll now would free nothing.
		for _, elapsed := range []time.Duration{30 * time.Minute, time.Hour} {
			b.fillDisk()
			b.clock.elapsed.Store(int64(elapsed))
			b.Retain()
		}
		for _, p := range partitions {
			if start, _ := p.Range(); start != 10 || p.Bytes() != commitlog.SegmentHeaderSize {
				t.Fatalf("partition %d starts at %d, and has %d bytes", p.Index, start, p.Bytes())
			}
		}
		if got := b.reserveBytes(); got < int64(b.Limits().ReserveBytes) {
			t.Errorf("the reserve has taken back only %d bytes", got)
		}
	})
}

func TestTheLastOfTheReserveIsOnlyLent(t *testing.T) {
	disk := simfs.New()
	disk.SetCopyOnWrite(true)
	b := openTimetable(t, disk, 0)
	p := b.topic("t", 1)[0]
	b.flush()
	for start := range int64(10) {
		b.fillDisk()
		succeeds(t, p.TrimTo(start+1))
	}
}

func TestAFullDiskLetsATopicShrinkAndGo(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		b := newBench(t, disk)
		p := b.topic("t", 1, setting(settings.SegmentBytes, 4<<10))[0]
		for range 30 {
			succeeds(t, b.send(p, 10))
		}
		b.fillDisk()
		_, err := b.AlterTopic("t", setting(settings.RetentionBytes, 16<<10))
		succeeds(t, err)
		if p.Bytes() > 16<<10 {
			t.Errorf("the topic keeps %d bytes", p.Bytes())
		}

		disk.SetCapacity(1 << 30)
		succeeds(t, b.send(p, 10))
		succeeds(t, disk.RemoveAll("/data/"+datadir.ReserveName))
		b.fillDisk()
		succeeds(t, b.DeleteTopic("t"))
		if left := b.topicEntries(); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	})
}

func TestAFullDiskLetsTheBrokerStopAndStart(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		b := newBench(t, disk)
		b.topic("t", 5)
		b.fillDisk()
		killed := disk.Kill()
		b.refuse(syscall.ENOSPC, simfs.Write) // as if each byte that is freed were taken at once
		succeeds(t, b.Close())
		disk.Intercept(nil)
		for _, disk := range []*simfs.FS{disk, killed} {
			if _, end := newBench(t, disk).partition("t", 4).Range(); end != 10 {
				t.Errorf("the partition ends at %d", end)
			}
		}
	})
}

func TestAFullDiskLetsTheJournalGo(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		b := openTimetable(t, disk, 0, func(c *Config) { c.Limits.JournalBytes = 4 << 10 })
		b.topic("t", 5)
		b.fillDisk()
		succeeds(t, b.DeleteTopic("t"))
		b.fillDisk()
		b.Upkeep()
		if files := disk.Files(datadir.JournalPath("/data")); len(files) != 1 {
			t.Errorf("the journal has %v", files)
		}
	})
}

func TestTheJournalIsNotEmptiedIntoTheReserve(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		b := openTimetable(t, disk, 0, func(c *Config) { c.Limits.ReserveBytes = 18 << 10 })
		partitions := b.topic("t", 19) // whose records are larger than the reserve
		b.commitIntoTheReserve(partitions)
		b.flush()
		for offset := range int64(15) {
			succeeds(t, b.commitAll("g", partitions[:5], offset))
		}
		disk.SetCapacity(1 << 30)
		b.flush()
		if size := b.bytesUnder("/data/topics", commitlog.SegmentSuffix); size < 19*1000 {
			t.Errorf("with room again, the segments have only %d bytes", size)
		}
	})
}

func TestACutThatNeedsRoomGetsTheReserve(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("t", 1)[0]
	var refused atomic.Bool
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Truncate && !refused.Swap(true) {
			return syscall.ENOSPC
		}
		return nil
	})
	succeeds(t, p.Roll())
	if !refused.Load() || b.Err() != nil {
		t.Errorf("refused is %v, and the broker has stopped with %v", refused.Load(), b.Err())
	}
}

func TestTheReserveKeepsUpWithManyGroups(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		b := openTimetable(t, disk, 0, func(c *Config) { c.Limits = limits.Limits{} })
		partitions := b.topic("t", 100)
		group := func(i int) string { return fmt.Sprintf("a-group-with-a-usual-name-%d", i) }
		for i := range 100 {
			succeeds(t, b.commitAll(group(i), partitions, 0))
		}
		b.Retain()
		grown := b.reserveBytes()
		b.fillDisk()
		for offset := range int64(6) { // which takes the log through more than two snapshots
			for i := range 100 {
				succeeds(t, b.commitAll(group(i), partitions, offset))
			}
		}
		for i := range 99 {
			succeeds(t, b.DeleteGroup(t.Context(), group(i)))
		}
		if got := openBench(t, Config{Dir: "/data", FS: disk.PowerCut(0), Logger: b.cfg.Logger}, nil).committed(group(99), "t"); got != 5 {
			t.Errorf("after a power cut the last group is at %d", got)
		}

		disk.SetCapacity(1 << 30)
		b.Retain()
		if now := b.reserveBytes(); now != 1<<20 || grown > 4<<20 {
			t.Errorf("the reserve grew to %d bytes, and with one group has %d", grown, now)
		}
	})
}

func TestTheReserveKeepsUpWithManyJobs(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk *simfs.FS) {
		const jobs = 1000
		b := openTimetable(t, disk, 0)
		b.jobs("jobs", make([]string, jobs)...)
		worker := b.worker("g", "jobs")
		for offset := range int64(jobs / 2) {
			worker.ends(worker.takes(offset, 1), dispatch.FailedUntil)
		}
		b.Retain()
		b.fillDisk()
		for offset := int64(jobs / 2); offset < jobs; offset++ {
			worker.ends(worker.takes(offset, 1), dispatch.Done)
		}
		if got := len(b.pending("g")); got != jobs/2 {
			t.Errorf("%d jobs are pending", got)
		}
	})
}

func TestScheduledRecordsAreNotCopiedIntoTheReserve(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	partitions := b.topic("t", 10)
	values := slices.Repeat([]string{strings.Repeat("x", 1000)}, 20)
	b.schedule("t", after(time.Hour), values[:5]...)
	b.schedule("gone", after(time.Hour), values...)
	b.flush()
	b.commitIntoTheReserve(partitions)
	succeeds(t, b.DeleteTopic("gone")) // which leaves the log in need of compaction
	failsWith(t, errcode.DiskFull, b.AppendDue())

	b.disk.SetCapacity(1 << 30)
	b.Retain()
	succeeds(t, b.AppendDue())
	if size := b.bytesUnder(scheduledDir, ".log"); size > 10<<10 || len(b.waiting("t")) != 5 {
		t.Errorf("%d records wait, in %d bytes", len(b.waiting("t")), size)
	}
}
