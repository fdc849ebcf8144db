package sim

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func offsets(from, to int64) (all []int64) {
	for offset := from; offset < to; offset++ {
		all = append(all, offset)
	}
	return all
}

func repair(t *testing.T, disk *simfs.FS) *simfs.FS {
	t.Helper()
	_, err := offline.Repair(disk, dataDir, nil)
	check(t, err)
	disk = disk.PowerCut(0)
	check(t, verify(t, disk).Err())
	return disk
}

func TestSegmentIsCutShortOrGoneBetweenJournalledRecords(t *testing.T) {
	for _, checkpointed := range []bool{false, true} {
		b := withJournal(t, neverTurns)
		b.create("t", 2)
		b.put("t", 10)
		p := b.partition("t", 0)
		check(t, b.try(p, 10, make([]byte, 10<<10))) // so heavy that it is synced in the segment
		if checkpointed {
			check(t, p.Checkpoint())
		}
		check(t, b.try(b.partition("t", 1), 10, nil))
		check(t, b.try(p, 10, nil))
		disk := b.disk.PowerCut(0)
		for name, harm := range map[string]func([]byte) []byte{"cut short": func(b []byte) []byte { return b[:len(b)/2] }, "gone": gone} {
			harmed := rewrite(t, disk, segmentOf(disk, "t", 0), harm)
			if err := verify(t, harmed).Err(); err == nil || !strings.Contains(err.Error(), "to 19 are lost") {
				t.Fatalf("%s: verify says %v", name, err)
			}
			for mended, disk := range map[bool]*simfs.FS{false: harmed.Kill(), true: repair(t, harmed)} {
				b = b.restart(disk)
				p := b.partition("t", 0)
				if !mended && !strings.Contains(b.problems(), "to 19 cannot be read") {
					t.Fatalf("%s: health says %q", name, b.problems())
				}
				check(t, b.try(p, 1, nil))
				lost := b.readable(p)
				if _, end := p.Range(); end != 31 || !slices.Equal(lost, offsets(10, 20)) && !slices.Equal(lost, offsets(0, 20)) {
					t.Fatalf("%s: the partition ends at %d, and has lost %v", name, end, lost)
				}
			}
		}
	}
}

// journalledOnly returns a disk on which topic t has three batches of two records
// in each of two partitions, which only the journal holds. Its checkpoint covers them all.
func journalledOnly(t *testing.T) (b *bare, disk *simfs.FS, file string) {
	t.Helper()
	b = withJournal(t, neverTurns)
	b.create("t", 2)
	for range 3 {
		b.put("t", 2)
	}
	b.Upkeep()
	expectOnlyInJournal(t, b.disk, "t", 0)
	disk = b.disk.PowerCut(0)
	return b, disk, journalFiles(disk, commitlog.JournalSuffix)[0]
}

func TestEachFlippedByteOfTheJournalIsNamedWithItsPartition(t *testing.T) {
	b, disk, file := journalledOnly(t)
	frames := framesOf(t, disk, file)
	last := frames[len(frames)-1]
	for at := range last.Pos + last.Size {
		if testing.Short() && at%7 != 0 {
			continue
		}
		harmed := rewrite(t, disk, file, func(data []byte) []byte { data[at] ^= 0x10; return data })
		if err := verify(t, harmed).Err(); err == nil || !strings.Contains(err.Error(), file) {
			t.Fatalf("byte %d: verify says %v", at, err)
		}
		b = b.restart(harmed)
		problems, missing := b.problems(), 0
		for i := range 2 {
			p := b.partition("t", i)
			_, end := p.Range()
			lost := len(b.readable(p)) + int(6-end)
			missing += lost
			named := strings.Contains(problems, fmt.Sprintf(".topic/%d: ", i)) ||
				strings.Contains(problems, fmt.Sprintf("t (partition %d)", i)) || strings.Contains(problems, "t (partitions 0 to 1)")
			if lost > 0 && !named {
				t.Fatalf("byte %d: partition %d has lost %d records, and health says %q", at, i, lost, problems)
			}
		}
		if !strings.Contains(problems, file) || missing > 2 {
			t.Fatalf("byte %d: %d records are missing, and health says %q", at, missing, problems)
		}
	}
}

func TestBadBatchInTheJournalsLastFrameKeepsItsOffsets(t *testing.T) {
	b, disk, file := journalledOnly(t)
	b = b.restart(rewrite(t, disk, file, func(data []byte) []byte { return bytes.Replace(data, []byte("t/1@5"), []byte("t/1@?"), 1) }))
	p := b.partition("t", 1)
	if _, end := p.Range(); end != 6 || !slices.Equal(b.readable(p), offsets(4, 6)) {
		t.Fatalf("the partition ends at %d, and has lost %v", end, b.readable(p))
	}
}

func TestFrameThatALaterOneProvesSyncedIsDamageAndTheLastIsTorn(t *testing.T) {
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	before := contents(t, b.disk, datadir.JournalPath(dataDir)+"/"+commitlog.CheckpointName)
	b.put("t", 1)
	b.put("t", 1)
	disk := rewrite(t, b.disk.PowerCut(0), datadir.JournalPath(dataDir)+"/"+commitlog.CheckpointName, func([]byte) []byte { return before })
	file := journalFiles(disk, commitlog.JournalSuffix)[0]
	for value, isDamage := range map[string]bool{"t/0@1": true, "t/1@1": false} {
		b = b.restart(rewrite(t, disk, file, func(data []byte) []byte { return bytes.Replace(data, []byte(value), []byte("?????"), 1) }))
		if problems := b.problems(); (problems != "") != isDamage {
			t.Errorf("with %s bad, health says %q", value, problems)
		}
	}
}

func TestJournalsDamageIsRememberedUntilRepair(t *testing.T) {
	b, disk, file := journalledOnly(t)
	withoutDirectory := disk.Kill()
	check(t, withoutDirectory.RemoveAll(datadir.JournalPath(dataDir)))
	for name, harmed := range map[string]*simfs.FS{
		"cut short":         rewrite(t, disk, file, func(data []byte) []byte { return data[:300] }),
		"gone":              rewrite(t, disk, file, gone),
		"gone with its dir": withoutDirectory,
	} {
		b = b.restart(repair(t, harmed.Kill()))
		b.expectHealthy()
		for range 3 {
			b = b.restart(harmed)
			if problems := b.problems(); !strings.Contains(problems, "t (partitions 0 to 1)") || strings.Count(problems, "\n") > 0 {
				t.Fatalf("%s: health says %q", name, problems)
			}
			b.put("t", 1)
			harmed = b.stop()
		}
		b = b.restart(repair(t, harmed))
		b.expectHealthy()
	}
}

func TestToolsTreatRecordsThatAreOnlyInTheJournalLikeAnyOthers(t *testing.T) {
	b, disk, file := journalledOnly(t)
	if report := verify(t, disk); report.Records != 1+2*6 || len(report.Findings) > 0 {
		t.Fatalf("verify found %+v", report)
	}

	var dumped []string
	check(t, offline.Dump(disk.Kill(), file, true, func(item offline.Item) error {
		for _, f := range item.Fields {
			if value, ok := f.Value.([]byte); ok && f.Name == "value" {
				dumped = append(dumped, string(value))
			}
		}
		return nil
	}))
	if len(dumped) != 12 || dumped[11] != "t/1@5;" {
		t.Fatalf("dump shows %q", dumped)
	}

	var archive bytes.Buffer
	check(t, backup.Write(t.Context(), b.Broker, &archive))
	restored := simfs.New()
	_, err := backup.Restore(t.Context(), restored, dataDir, &archive)
	check(t, err)
	b = b.restart(restored)
	b.holds("t", 0, 6)
	b.expectHealthy()

	// The repair is of something else, and is cut short at each of its operations.
	harmed := rewrite(t, disk, segmentOf(disk, "t", 0), func(data []byte) []byte { data[5] ^= 1; return data })
	for i, state := range watch(harmed, func() { repair(t, harmed) }) {
		b = b.restart(repair(t, state.PowerCut(uint64(i%2*i))))
		b.holds("t", 0, 6)
		b.expectHealthy()
	}
}
