package sim

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestPartitionThatCannotSaveItsCheckpointDoesNotFillTheJournal(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 2)
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Open && strings.Contains(op.Path, "-t"+datadir.TopicSuffix) && strings.HasSuffix(op.Path, commitlog.CheckpointName) {
			return syscall.EACCES
		}
		return nil
	})
	for range 40 {
		b.put("t", 1)
		b.Upkeep()
	}
	if kept := journalFiles(b.disk, commitlog.KeptSuffix); len(kept) > 2 {
		t.Fatalf("the journal has grown by %d kept files", len(kept))
	}

	b.disk.Intercept(nil)
	b.Upkeep()
	b.put("t", 1)
	if kept := journalFiles(b.disk, commitlog.KeptSuffix); len(kept) > 0 {
		t.Fatalf("%v is no longer needed", kept)
	}
	if len(journalFiles(b.disk, commitlog.JournalSuffix)) == 0 {
		t.Fatal("the partitions have not gone back to the journal")
	}
	b.cutPower().holds("t", 0, 41)
}

func TestPartitionResumesWhenASegmentThatARollMissedIsMovedBack(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 1)
	b.put("t", 3)
	p, segment := b.partition("t", 0), segmentOf(b.disk, "t", 0)
	check(t, p.Flush())
	check(t, b.disk.Rename(segment, segment+".moved"))
	if p.Roll() == nil || b.try(p, 1, nil) == nil {
		t.Fatal("a segment that has lost its name is still in use")
	}
	check(t, b.disk.Rename(segment+".moved", segment))
	b.Upkeep()
	b.put("t", 1)
	b.cutPower().holds("t", 0, 4)
}

func TestTrimThatSucceedsAtTheSecondTrySurvivesAPowerCut(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 1)
	b.put("t", 10)
	p := b.partition("t", 0)
	refuseWrites(b.disk, "t")
	if p.TrimTo(6) == nil {
		t.Fatal("a start that could not be saved was reported as moved")
	}
	b.disk.Intercept(nil)
	check(t, p.TrimTo(6))
	b.cutPower().holds("t", 6, 10)
}

// spoilLastFrame makes the journal's newest frame unreadable, under a running broker.
func (b *bare) spoilLastFrame() {
	b.t.Helper()
	name := journalFiles(b.disk, commitlog.JournalSuffix)[0]
	frames := framesOf(b.t, b.disk, name)
	file, err := b.disk.Edit(name)
	check(b.t, err)
	_, err = file.WriteAt(bytes.Repeat([]byte{0xff}, 4), frames[len(frames)-1].Pos)
	check(b.t, errors.Join(err, file.Sync(), file.Close()))
}

func TestFrameThatGoesBadBeforeItIsKeptIsNamed(t *testing.T) {
	b := withJournal(t, turnsOften)
	b.create("t", 1)
	b.create("other", 2)
	refuseWrites(b.disk, "t")
	b.put("t", 3)
	b.spoilLastFrame()
	for range 10 {
		b.put("other", 1)
		b.Upkeep()
	}
	b = b.cutPower()
	b.holds("other", 0, 10)
	if problems := b.problems(); !strings.Contains(problems, "t (partition 0)") {
		t.Fatalf("three acknowledged records are gone, and health says %q", problems)
	}
}

func TestFrameThatGoesBadBeforeItIsReplayedKeepsItsOffsets(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 1)
	b.put("t", 3)
	b.spoilLastFrame()
	segment := segmentOf(b.disk, "t", 0)
	// The deletion closes the partition, which cannot write its batch. It then fails, and opens it again.
	b.disk.Intercept(func(op simfs.Op) error {
		writesBatch := op.Kind == simfs.Write && op.Path == segment
		if writesBatch || op.Kind == simfs.Rename && strings.HasSuffix(op.Path, datadir.TopicSuffix) {
			return syscall.ENOSPC
		}
		return nil
	})
	if b.DeleteTopic("t") == nil {
		t.Fatal("the deletion did not fail")
	}
	p := b.partition("t", 0)
	if _, end := p.Range(); end != 3 || !slices.Equal(b.readable(p), offsets(0, 3)) {
		t.Fatalf("the partition ends at %d, and health says %q", end, b.problems())
	}
}
