package broker

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// withBadSector returns a copy of the disk on which one sector of a log's newest segment is unreadable.
func withBadSector(t *testing.T, disk *simfs.FS, dir string, pos int64) (harmed *simfs.FS, segment string) {
	t.Helper()
	segments := slices.DeleteFunc(disk.Files(dir), func(path string) bool { return filepath.Ext(path) != commitlog.SegmentSuffix })
	harmed, segment = disk.Kill(), slices.Max(segments)
	succeeds(t, harmed.SetUnreadable(segment, pos, 1))
	return harmed, segment
}

func wantNamed(t *testing.T, problems []string, path string) {
	t.Helper()
	if !strings.Contains(strings.Join(problems, "\n"), path) {
		t.Fatalf("%s is not named in %q", path, problems)
	}
}

func TestUnreadableSectorHoldsUpOneOfASharedGroupsPartitions(t *testing.T) {
	b := newBench(t, simfs.New())
	p := b.topic("jobs", 2)[0]
	succeeds(t, b.send(p, 1))
	succeeds(t, b.disk.SetUnreadable(commitlog.SegmentPath(datadir.PartitionPath(p.Topic.dir, 0), 0), 512, 1))
	succeeds(t, p.Flush())
	w := b.worker("g", "jobs")
	for offset := range int64(10) {
		w.ends(w.takes(offset, 1), dispatch.Done)
	}
	b.until("the damage is named", func() bool { return strings.Contains(b.view("g").Queues[0].Problem, "offsets 0 to 9 cannot be read") })
	succeeds(t, b.Seek(t.Context(), "g", []Move{{p, 0, 10}}))
	w.takes(10, 1)
}

func TestUnreadableSectorOfTheOffsetsCostsOnlyItsCommits(t *testing.T) {
	b := newBench(t, simfs.New())
	b.topic("t", 1)
	m := b.join("g", "t")
	grant := b.grants(m)[0]
	for i := range int64(21) {
		succeeds(t, <-startCommit(m, grant, i/2))
	}
	succeeds(t, b.Close())
	disk, segment := withBadSector(t, b.disk, "/data/"+datadir.OffsetsName, 0)
	b = newBench(t, disk)
	wantNamed(t, b.Problems(), segment)
	if got := b.committed("g", "t"); got != 10 {
		t.Errorf("the group is at %d", got)
	}
}

func TestUnreadableSectorOfTheQueuesRepeatsAndNeverLoses(t *testing.T) {
	b := newBench(t, simfs.New())
	b.jobs("jobs", "", "", "")
	w := b.worker("g", "jobs")
	w.ends(w.takes(0, 1), dispatch.Done)
	succeeds(t, b.Close())
	disk, segment := withBadSector(t, b.disk, queuesDir, 0)
	b = newBench(t, disk)
	wantNamed(t, b.Problems(), segment)
	w = b.worker("g", "jobs")
	for offset := range int64(3) {
		w.ends(w.takes(offset, 1), dispatch.Done)
	}
	b.afterPowerCut().standsAt("g", 3, 0, 0)
}

func TestUnreadableSectorCostsOnlyTheScheduledRecordsOnIt(t *testing.T) {
	b := openTimetable(t, simfs.New(), 0)
	for _, value := range []string{"one", strings.Repeat("x", 1500), "three"} {
		b.schedule("jobs", after(time.Hour), value)
	}
	succeeds(t, b.Close())
	disk, segment := withBadSector(t, b.disk, scheduledDir, 512)
	b = openTimetable(t, disk, 0)
	b.pass(2 * time.Hour)
	b.holds("jobs", "one", "three")
	wantNamed(t, b.Problems(), segment)
}

func TestUnreadableSettingsPutOnlyTheirTopicOutOfService(t *testing.T) {
	b := newBench(t, simfs.New())
	path := filepath.Join(b.topic("t", 1)[0].Topic.dir, datadir.SettingsName)
	b.topic("other", 1)
	succeeds(t, b.disk.SetUnreadable(path, 0, 1))
	b = b.afterPowerCut()
	wantNamed(t, b.Problems(), path)
	_, err := b.Topic("t")
	failsWith(t, errcode.Damaged, err)
	other, err := b.Topic("other")
	succeeds(t, err)
	succeeds(t, b.send(other.Partitions()[0], 1))
}

func TestCheckpointThatBecomesUnreadableInUseIsNamedAndMoved(t *testing.T) {
	for _, length := range []int64{1, 1024} { // one copy, or both
		b := newBench(t, simfs.New())
		dirs := []string{partitionDir(b.topic("t", 1)[0]), datadir.JournalPath("/data")}
		for _, dir := range dirs {
			path := filepath.Join(dir, commitlog.CheckpointName)
			succeeds(t, b.disk.SetUnreadable(path, 0, length))
			b.awaitNamed(path + ": the disk cannot read")
		}
		b.Upkeep()
		newBench(t, b.disk.Kill()).expectProblem("")
	}
}
