package sim

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestClientsAndBackupsGetAllButAnUnreadableSector(t *testing.T) {
	r := newRig(t)
	r.create("t")
	r.create("other")
	values, other := r.produce("t", numbered("v", 9, 1200)...), r.produce("other", "intact")
	segment := files(r.disk, "t", commitlog.SegmentSuffix)[1]
	check(t, r.disk.SetUnreadable(segment, 1800, 1)) // in the batch at offset 4

	var got []string
	err := r.Consume(r.ctx, "g", []string{"t"}, func(_ context.Context, m weir.Message) error {
		got = append(got, string(m.Value))
		return nil
	}, weir.UntilEnd())
	if !errors.Is(err, weir.ErrDamaged) || !strings.Contains(err.Error(), "offsets 4 to 4") || !strings.Contains(r.problems(), segment) {
		t.Fatalf("a group got %v, and health says %q", err, r.problems())
	}
	same(t, got, values[:4])
	same(t, r.consume("g", "other"), other)

	var archive bytes.Buffer
	if err := backup.Write(r.ctx, r.broker, &archive); !errcode.Is(err, errcode.Damaged) {
		t.Fatalf("a backup got %v", err)
	}
	restored := simfs.New()
	_, err = backup.Restore(r.ctx, restored, dataDir, &archive)
	check(t, err)
	for _, disk := range []*simfs.FS{r.disk.Kill(), restored} {
		r.restart(disk)
		got, err = r.read("t", weir.FromOffset(5))
		check(t, err)
		same(t, got, values[5:])
		r.expect("other", other...)
	}
}

func TestUnreadableSectorOfTheJournalIsNeverATornFrame(t *testing.T) {
	const rounds = 12
	b := withJournal(t, neverTurns)
	b.create("t", 2)
	for range rounds {
		b.put("t", 3)
	}
	crashed := b.disk.PowerCut(0)
	expectOnlyInJournal(t, crashed, "t", 0)
	name := journalFiles(crashed, commitlog.JournalSuffix)[0]
	frames := framesOf(t, crashed, name)
	last := frames[len(frames)-1]
	for pos := int64(0); pos < last.Pos+last.Size; pos += 512 {
		disk := crashed.Kill()
		check(t, disk.SetUnreadable(name, pos, 1))
		if verify(t, disk).Err() == nil {
			t.Fatalf("verify finds nothing wrong with the sector at %d", pos)
		}
		touched := slices.DeleteFunc(slices.Clone(frames), func(f commitlog.Frame) bool { return f.Pos >= pos+512 || f.Pos+f.Size <= pos })
		if pos == 0 { // it has both copies of the tag, without which no frame can be believed
			touched = frames
		}
		for start := range 2 {
			b = b.restart(disk)
			lost := 0
			for i := range 2 {
				_, end := b.partition("t", i).Range()
				lost += len(b.readable(b.partition("t", i))) + 3*rounds - int(end)
			}
			if lost > 3*len(touched) || !strings.Contains(b.problems(), name) {
				t.Fatalf("sector at %d, start %d: %d records are lost, and health says %q", pos, start, lost, b.problems())
			}
			disk = b.stop()
		}
		_, err := offline.Repair(disk, dataDir, nil)
		check(t, err)
		check(t, verify(t, disk).Err())
	}
}
