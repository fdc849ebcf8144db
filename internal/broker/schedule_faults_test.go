package broker

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A scheduledFate is what a client has been told of one scheduled record.
type scheduledFate struct {
	request                int
	due                    time.Duration // since scheduleEpoch
	id                     int64         // 0 until it is acknowledged
	cancelSent, cancelDone bool
}

// A scheduleCrash is the disk after one operation, and what had been promised by then.
type scheduleCrash struct {
	op    simfs.Op
	disk  *simfs.FS
	date  time.Duration
	fates map[string]scheduledFate // by value
}

// scheduleCrashes schedules, cancels, appends and compacts, and keeps every state of the disk.
func scheduleCrashes(t *testing.T) (crashes []scheduleCrash) {
	b := openTimetable(t, simfs.New(), 0, func(c *Config) { c.Limits.SnapshotBytes = 1 })
	_, err := b.CreateTopic("jobs", setting(settings.Durability, settings.Fast), setting(settings.SyncIntervalMs, 60_000))
	succeeds(t, err)
	var mu sync.Mutex
	fates := map[string]scheduledFate{}
	note := func(value string, fate scheduledFate) {
		mu.Lock()
		defer mu.Unlock()
		fates[value] = fate
	}
	b.disk.Observe(func(op simfs.Op, after *simfs.FS) {
		mu.Lock()
		defer mu.Unlock()
		crashes = append(crashes, scheduleCrash{op, after, b.clock.Mono(), maps.Clone(fates)})
	})
	for request := range 9 {
		fate := scheduledFate{request: request, due: b.clock.Mono() + []time.Duration{time.Hour, time.Second, 90 * time.Second}[request%3]}
		var values []string
		for i := range 3 {
			values = append(values, fmt.Sprintf("%d.%d %200s", request, i, ""))
			note(values[i], fate)
		}
		first := b.schedule("jobs", at(fate.due), values...)
		for i, value := range values {
			fate.id = first + int64(i)
			note(value, fate)
		}
		if request%2 == 0 {
			fate.cancelSent = true
			note(values[2], fate)
			fate.cancelDone = b.cancel("jobs", fate.id)
			note(values[2], fate)
		}
		b.pass(time.Minute)
	}
	b.pass(time.Hour)
	succeeds(t, b.Close())
	if !slices.ContainsFunc(crashes, func(c scheduleCrash) bool {
		return c.op.Kind == simfs.Remove && strings.HasPrefix(c.op.Path, scheduledDir)
	}) {
		t.Fatal("the workload never compacted")
	}
	return crashes
}

// check starts a broker on what the crash left.
func (c *scheduleCrash) check(t *testing.T, disk *simfs.FS) error {
	b := openTimetable(t, disk, c.date)
	defer func() { succeeds(t, b.Close()) }()
	b.pass(0)
	p := b.named("jobs").Partitions()[0]
	for _, value := range b.valuesIn(p) {
		if c.fates[value].due > c.date {
			return fmt.Errorf("%.4s is early", value)
		}
	}
	for _, r := range b.waiting("jobs") {
		if id := c.fates[string(r.Value)].id; id != 0 && id != r.ID {
			return fmt.Errorf("%.4s has id %d, and had %d", r.Value, r.ID, id)
		}
	}
	next := b.schedule("jobs", at(100*time.Hour), "new")
	b.pass(10 * time.Hour)
	got := b.valuesIn(p)
	stored := map[int]bool{}
	for _, value := range got {
		stored[c.fates[value].request] = true
	}
	for value, fate := range c.fates {
		switch appeared := slices.Contains(got, value); {
		case fate.id >= next:
			return fmt.Errorf("id %d was given out after %d", next, fate.id)
		case appeared && fate.cancelDone:
			return fmt.Errorf("%.4s was cancelled, and appeared", value)
		case !appeared && !fate.cancelSent && fate.id != 0:
			return fmt.Errorf("%.4s is lost", value)
		case !appeared && !fate.cancelSent && stored[fate.request]:
			return fmt.Errorf("%.4s is missing from a request that was stored", value)
		}
	}
	if problems := b.Problems(); len(problems) > 0 {
		return fmt.Errorf("the broker reports %q", problems)
	}
	return nil
}

func TestScheduledRecordsSurviveACrashAtEveryOperation(t *testing.T) {
	crashes := scheduleCrashes(t)
	for i, c := range crashes {
		disks := []*simfs.FS{c.disk.PowerCut(0), c.disk.PowerCut(uint64(i) + 1), c.disk.Kill()}
		if testing.Short() {
			disks = disks[i%3:][:1]
		}
		for _, disk := range disks {
			if err := c.check(t, disk); err != nil {
				t.Fatalf("after %v: %v", c.op, err)
			}
		}
	}
	t.Logf("crashed after each of %d operations", len(crashes))
}

// harm flips a byte of a scheduled record's value, in place.
func (b *timetable) harm(value string) (path string) {
	b.t.Helper()
	path = commitlog.SegmentPath(scheduledDir, 0)
	data, err := vfs.ReadFile(b.disk, path)
	succeeds(b.t, err)
	f, err := b.disk.Edit(path)
	succeeds(b.t, err)
	_, err = f.WriteAt([]byte{'!'}, int64(bytes.Index(data, []byte(value))))
	succeeds(b.t, err)
	succeeds(b.t, f.Close())
	return path
}

func TestDamageCostsOnlyTheScheduledRecordsInIt(t *testing.T) {
	for _, meets := range []string{"start", "append", "listing", "compaction"} {
		t.Run(meets, func(t *testing.T) {
			b := openTimetable(t, simfs.New(), 0)
			for _, value := range []string{"one", "two", "three"} {
				b.schedule("jobs", after(time.Hour), value)
			}
			if meets == "start" {
				succeeds(t, b.Close())
			}
			path := b.harm("two")
			switch meets {
			case "start":
				b = openTimetable(t, b.disk.Kill(), 0)
			case "listing":
				if got := b.waiting("jobs"); len(got) != 2 {
					t.Fatalf("listed %+v", got)
				}
			case "compaction":
				b.schedule("other", When{}, strings.Repeat("x", 10_000))
				b.pass(0)
				if slices.Contains(b.disk.Files(scheduledDir), path) {
					t.Fatal("the log was not compacted")
				}
			}
			b.pass(2 * time.Hour)
			b.holds("jobs", "one", "three")
			if problems := b.Problems(); len(problems) != 1 || !strings.Contains(problems[0], path) || b.ScheduledCount(b.named("jobs")) != 0 {
				t.Fatalf("the problems are %q, and %d records wait", problems, b.ScheduledCount(b.named("jobs")))
			}
		})
	}
}

func TestAFullDiskDelaysScheduledRecordsAndLetsThemBeCancelled(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	id := b.schedule("jobs", after(time.Hour), "a", "b", "c")
	succeeds(t, b.Close()) // which cuts off the zeros ahead, so that the next write needs room
	disk := b.disk.Kill()
	b = openTimetable(t, disk, 0)
	disk.SetCapacity(disk.Used())
	failsWith(t, errcode.DiskFull, b.measureSpace())

	_, err := b.try("jobs", after(time.Hour), "refused")
	failsWith(t, errcode.DiskFull, err)
	b.pass(2 * time.Hour)
	b.holds("jobs")
	if !b.cancel("jobs", id+1) {
		t.Fatal("a record that is held up cannot be cancelled")
	}
	disk.SetCapacity(1 << 30)
	b.pass(0)
	b.holds("jobs", "a", "c")
}

func TestARecordThatCannotBeMarkedIsAppendedOnce(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	id := b.schedule("jobs", after(time.Hour), "a")
	b.disk.Intercept(func(op simfs.Op) error {
		inLog := strings.HasPrefix(op.Path, scheduledDir) && strings.HasSuffix(op.Path, commitlog.SegmentSuffix)
		if op.Kind == simfs.Write && (inLog || strings.HasPrefix(op.Path, "/data/"+datadir.JournalName)) {
			return syscall.ENOSPC
		}
		return nil
	})
	b.clock.elapsed.Add(int64(2 * time.Hour))
	for range 3 {
		failsWith(t, errcode.DiskFull, b.AppendDue())
	}
	if b.cancel("jobs", id) {
		t.Fatal("cancelled a record that is in its topic")
	}
	b.disk.Intercept(func(simfs.Op) error { return nil })
	b.pass(0)
	b = openTimetable(t, b.disk.PowerCut(0), 2*time.Hour)
	b.pass(0)
	b.holds("jobs", "a")
}
