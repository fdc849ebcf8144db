package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

var first = SegmentPath(dir, 0)

// withTail is a disk on which a stopped log of two records is followed by bytes
// that its checkpoint knows nothing of.
func withTail(t *testing.T, tail ...[]byte) (*rig, *simfs.FS) {
	r := newRig(t)
	r.fill(2, 1)
	disk := r.stop()
	overwrite(t, disk, first, position(2, 1), slices.Concat(tail...))
	return r, disk
}

func stamped(offset int64) []byte {
	b := batch(0, 0, offset, 1)
	b.Stamp(offset, today)
	return b
}

func TestScannerAcceptsOnlyTheNextIntactBatch(t *testing.T) {
	flipped := stamped(1)
	flipped[len(flipped)-1] ^= 1
	for name, second := range map[string][]byte{
		"a flipped bit":     flipped,
		"an earlier offset": stamped(0),
		"a later offset":    stamped(2),
		"half a batch":      stamped(1)[:70],
		"zeros":             make([]byte, 200),
	} {
		data := slices.Concat(stamped(0), second)
		sc := NewScanner(bytes.NewReader(data), Mark{}, Mark{Offset: NoLimit, Pos: int64(len(data))})
		if sc.Next() == nil {
			t.Error("a good batch was refused")
		}
		if sc.Next() != nil {
			t.Errorf("%s: accepted as the next batch", name)
		}
		if want := (Mark{Offset: 1, Pos: int64(len(stamped(0))), Time: today}); sc.At != want {
			t.Errorf("%s: the scanner is at %+v, want %+v, after the last good batch", name, sc.At, want)
		}
		sc.Close()
	}
}

func TestRecoveryKeepsWhatIsWholeAndCutsTheRest(t *testing.T) {
	size := len(stamped(0))
	tails := map[string][]byte{"zeros": make([]byte, 500), "garbage": bytes.Repeat([]byte{0xa5}, 500), "a wrong offset": stamped(9),
		"a later batch without the one before it": slices.Concat(make([]byte, size), stamped(4))}
	for _, n := range []int{1, record.HeaderSize - 1, record.HeaderSize, size - 1} {
		tails[fmt.Sprintf("a batch cut to %d bytes", n)] = stamped(3)[:n]
	}
	for name, tail := range tails {
		r, disk := withTail(t, stamped(2), tail)
		r = r.reopen(disk)
		r.holds(0, 3)
		if got, err := disk.PowerCut(0).Size(first); err != nil || got != position(3, 1) {
			t.Fatalf("%s: after a power cut the file has %d bytes, %v: the cut is not durable", name, got, err)
		}
		r.fill(1, 1)
		r.reopen(disk.PowerCut(0)).holds(0, 4)
	}
}

func TestRecoverySyncsWhatAKillLeftInTheCache(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	r.fill(5, 1)
	r = r.reopen(r.disk.Kill())
	r.holds(0, 5)
	r.reopen(r.disk.PowerCut(0)).holds(0, 5)
}

func TestRecoveryRewritesWhatAFailedSyncMarkedClean(t *testing.T) {
	r := newRig(t)
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			return errors.New("I/O error")
		}
		return nil
	})
	if r.wait(r.start(batch(0, 0, 0, 5), NoOldest)).err == nil {
		t.Fatal("acknowledged")
	}
	r.awaitTurn()
	r = r.reopen(r.disk.Kill())
	r.holds(0, 5)
	r.reopen(r.disk.PowerCut(0)).holds(0, 5)
}

// lacks checks that exactly the offsets from..to are refused as damage, and the rest served.
func (r *rig) lacks(from, to, end int64) {
	r.t.Helper()
	if _, got := r.Range(); got != end {
		r.t.Fatalf("the end is %d, want %d", got, end)
	}
	for offset := range end {
		_, err := r.read(offset, 1<<20)
		d, damaged := errors.AsType[Damage](err)
		if want := from <= offset && offset < to; damaged != want || damaged && (d.From != from || d.To != to) || !damaged && err != nil {
			r.t.Fatalf("offset %d: %v", offset, err)
		}
	}
}

func TestRecoveryReportsDamageBelowTheCheckpoint(t *testing.T) {
	r := newRig(t)
	r.fill(4, 2)
	clean := r.stop()
	data, err := vfs.ReadFile(clean, first)
	check(t, err)
	for pos := int64(SegmentHeaderSize); pos < int64(len(data)); pos++ {
		disk, lost := clean.Kill(), (pos-SegmentHeaderSize)/(position(1, 2)-SegmentHeaderSize)*2
		overwrite(t, disk, first, pos, []byte{data[pos] ^ 1<<(pos%8)})
		damaged := r.reopen(disk)
		if d := damaged.Damage(); len(d) == 0 || d[0].File != first {
			t.Fatalf("byte %d: opening reported %v", pos, d)
		}
		damaged.fill(1, 1)
		damaged.lacks(lost, lost+2, 9)
	}
}

func TestRecoveryWithASegmentCutShortOrGone(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 4096))
	r.fill(12, 10) // segments at 0, 30, 60 and 90
	clean := r.stop()
	for _, base := range []int64{0, 30, 90} {
		gone := clean.Kill()
		check(t, gone.RemoveAll(SegmentPath(dir, base)))
		opened := r.reopen(gone)
		opened.fill(1, 1)
		opened.lacks(base, base+30, 121)

		short := clean.Kill()
		f, err := short.Edit(SegmentPath(dir, base))
		check(t, err)
		check(t, errors.Join(f.Truncate(position(1, 10)+50), f.Close()))
		opened = r.reopen(short)
		opened.fill(1, 1)
		opened.lacks(base+10, base+30, 121)
	}
}

func TestSeekByTimeStopsAtDamage(t *testing.T) {
	r := newRig(t)
	for range 4 { // each is long enough for a mark in the index
		r.fill(1, 400)
		r.clock.pass(time.Minute)
	}
	disk := r.stop()
	overwrite(t, disk, first, position(1, 400)+200, []byte("x"))
	if got, err := r.reopen(disk).OffsetAt(today + 60_000); got != 400 || err != nil {
		t.Fatalf("got %d, %v; want the first of the damaged offsets, 400", got, err)
	}
}

func TestRecoveryWithABadCheckpoint(t *testing.T) {
	r := newRig(t)
	r.fill(3, 1)
	clean, path := r.stop(), filepath.Join(dir, CheckpointName)
	for _, pos := range []int64{20, secondCopy + 20} { // the other copy will do
		disk := clean.Kill()
		overwrite(t, disk, path, pos, []byte{0xff})
		r.reopen(disk).holds(0, 3)
	}
	check(t, clean.RemoveAll(path))
	overwrite(t, clean, first, position(1, 1)+60, []byte{0xff})
	r = r.reopen(clean)
	if d := r.Damage(); len(d) != 2 {
		t.Fatalf("damage: %v", d)
	}
	r.lacks(1, 2, 3)
}

func TestResumeAtACommitPastTheEnd(t *testing.T) {
	r := newRig(t)
	r.fill(2, 1)
	check(t, r.ResumeAt(5))
	r.fill(1, 1)
	r.lacks(2, 5, 6)
	r.reopen(r.disk.PowerCut(0)).lacks(2, 5, 6)
}

// FuzzScanner checks that a scan of any bytes ends, and yields only whole batches in order.
func FuzzScanner(f *testing.F) {
	f.Add(slices.Concat(stamped(0), []byte("junk"), stamped(2), stamped(3)))
	f.Fuzz(func(t *testing.T, data []byte) {
		sc := NewScanner(bytes.NewReader(data), Mark{}, Mark{Offset: NoLimit, Pos: int64(len(data))})
		defer sc.Close()
		for steps := 0; !sc.Done(); steps++ {
			at := sc.At
			if sc.Next() == nil {
				sc.Resync()
			} else if _, _, err := record.Split(data[at.Pos:]); err != nil {
				t.Fatal(err)
			}
			if sc.At.Pos < at.Pos || sc.At.Offset < at.Offset || steps > len(data) {
				t.Fatalf("from %+v to %+v, after %d steps", at, sc.At, steps)
			}
		}
	})
}

// flakyDisk fails the first read of the first segment that begins at or after limit.
type flakyDisk struct {
	vfs.FS
	limit int64
}

type flakyFile struct {
	vfs.File
	limit  int64
	failed bool
}

var errFlaky = errors.New("I/O error")

func (d flakyDisk) Open(path string) (vfs.File, error) {
	f, err := d.FS.Open(path)
	if err != nil || path != first {
		return f, err
	}
	return &flakyFile{File: f, limit: d.limit}, nil
}

func (f *flakyFile) ReadAt(p []byte, pos int64) (int, error) {
	if !f.failed && pos >= f.limit {
		f.failed = true
		return 0, errFlaky
	}
	return f.File.ReadAt(p, pos)
}

// tryOpen recovers the log on another disk, closes it, and returns what it logged.
func (r *rig) tryOpen(disk vfs.FS) (string, error) {
	var logged bytes.Buffer
	l, err := openAlone(&Env{
		FS: disk, Logger: slog.New(slog.NewTextHandler(&logged, nil)), Clock: r.clock, UnsyncedBytes: 1 << 20,
		OnSync: func(time.Duration) {}, OnFail: func(error) {},
	}, dir, r.settings)
	if err == nil {
		err = closeAlone(l)
	}
	return logged.String(), err
}

func TestRecoveryDoesNotTakeAFailedReadForATornTail(t *testing.T) {
	r, disk := withTail(t, stamped(2))
	if _, err := r.tryOpen(flakyDisk{disk, position(2, 1)}); !errors.Is(err, errFlaky) {
		t.Fatalf("opening returned %v, want the error of the read", err)
	}
	r.reopen(disk).holds(0, 3)
}

func TestRecoveryDoesNotServeATailThatChangedAfterTheSurvey(t *testing.T) {
	r, disk := withTail(t, stamped(2))
	evicting := evictingDisk{disk, func() { overwrite(t, disk, first, position(2, 1), noHeader) }}
	if _, err := r.tryOpen(evicting); err == nil || !strings.Contains(err.Error(), "changed while") {
		t.Fatalf("opening returned %v", err)
	}
	r.reopen(disk).holds(0, 2)
}

// evictingDisk calls evict just before the first segment is opened for writing.
type evictingDisk struct {
	vfs.FS
	evict func()
}

func (d evictingDisk) Edit(path string) (vfs.File, error) {
	if path == first {
		d.evict()
	}
	return d.FS.Edit(path)
}

func TestRecoveryIsUnsureAfterAFailedSync(t *testing.T) {
	r, disk := withTail(t, stamped(2))
	disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.Sync {
			return errFlaky
		}
		return nil
	})
	if _, err := r.tryOpen(disk); !errors.Is(err, vfs.ErrUnsure) {
		t.Fatalf("opening returned %v, want vfs.ErrUnsure", err)
	}
}

func TestRecoverySaysWhatItCuts(t *testing.T) {
	r, disk := withTail(t, []byte("torn"))
	logged, err := r.tryOpen(disk)
	check(t, err)
	if !strings.Contains(logged, "bytes=4 offset=2") {
		t.Fatalf("the log does not report the cut: %q", logged)
	}
}

func TestRecoveryIndexesTheTail(t *testing.T) {
	var tail [][]byte
	for offset := int64(2); position(offset, 1) < 3*indexEvery; offset++ {
		tail = append(tail, stamped(offset))
	}
	r, disk := withTail(t, tail...)
	r = r.reopen(disk)
	if index := r.active.index; len(index) < 3 {
		t.Fatalf("the tail is three times indexEvery, and the index is only %v", index)
	}
	r.holds(0, int64(2+len(tail)))
}

func TestRecoveryReportsDamageBeforeItChangesAnything(t *testing.T) {
	r := newRig(t)
	r.fill(2, 1)
	disk := r.stop()
	check(t, disk.RemoveAll(first))
	disk.SetCapacity(disk.Used())
	if logged, err := r.tryOpen(disk); !vfs.IsFull(err) || !strings.Contains(logged, "it is gone") {
		t.Fatalf("opening returned %v, and logged %q", err, logged)
	}
}
