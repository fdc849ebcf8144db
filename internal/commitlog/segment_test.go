package commitlog

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func (r *rig) files(suffix string) (paths []string) {
	for _, path := range r.disk.Files(dir) {
		if strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
	}
	return paths
}

func TestSegmentTakesWholeBatchesUpToItsSize(t *testing.T) {
	data := slices.Concat(stamped(0), stamped(1), stamped(2))
	size := int64(len(stamped(0)))
	for _, c := range []struct{ holds, limit, takes int64 }{
		{holds: 0, limit: position(9, 1), takes: 3},
		{holds: 0, limit: position(2, 1), takes: 2},
		{holds: 0, limit: position(2, 1) - 1, takes: 1},
		{holds: 0, limit: position(1, 1) - 1, takes: 1},
		{holds: 1, limit: position(2, 1), takes: 1},
		{holds: 2, limit: position(2, 1), takes: 0},
	} {
		a := &activeSegment{segment: &segment{}, end: Mark{Pos: position(c.holds, 1)}}
		topic := settings.Default()
		topic.SegmentBytes = c.limit
		if got := a.fit(data, topic); got != c.takes*size {
			t.Errorf("a segment that has %d bytes of %d takes %d bytes of three batches, want %d", a.end.Pos, c.limit, got, c.takes*size)
		}
	}
}

func TestIndexIsSparse(t *testing.T) {
	index := []Mark{{Pos: 0}}
	for _, pos := range []int64{1, indexEvery - 1, indexEvery, indexEvery + 1, 2*indexEvery - 1, 5 * indexEvery, 5*indexEvery + 1} {
		index = extend(index, Mark{Pos: pos})
	}
	if want := []Mark{{Pos: 0}, {Pos: indexEvery}, {Pos: 5 * indexEvery}}; !slices.Equal(index, want) {
		t.Fatalf("the index is %v, want %v", index, want)
	}
}

func TestEachOffsetIsLocatedInItsSegment(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 4096))
	r.fill(9, 10) // segments at 0, 30 and 60
	for offset := range int64(90) {
		base := offset / 30 * 30
		s, limit, err := r.locate(offset)
		if s == nil {
			t.Fatalf("offset %d is in no segment: %v", offset, err)
		}
		if s.base != base || limit.Offset != base+30 || limit.Pos != position(3, 10) {
			t.Fatalf("offset %d is in segment %d, which ends at %+v; want segment %d, offset %d and position %d",
				offset, s.base, limit, base, base+30, position(3, 10))
		}
	}
}

func TestReadStopsAtTheSyncedEnd(t *testing.T) {
	r := newRig(t, set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	r.fill(2, 1)
	check(t, r.sync(false))
	r.fill(2, 1)
	for offset := range int64(3) {
		if next, err := r.read(offset, 1<<20); next != 2 || err != nil {
			t.Errorf("2 records of 4 are synced, and a read from %d ends at %d, %v", offset, next, err)
		}
	}
	if _, err := r.read(3, 1<<20); !errcode.Is(err, errcode.OutOfRange) {
		t.Errorf("a read past the synced end returned %v, want OutOfRange", err)
	}
}

func TestReadBeforeTheStartIsOutOfRange(t *testing.T) {
	r := newRig(t)
	r.fill(4, 1)
	check(t, r.TrimTo(2))
	if _, err := r.read(1, 1<<20); !errcode.Is(err, errcode.OutOfRange) {
		t.Fatalf("the log starts at 2, and a read of 1 returned %v, want OutOfRange", err)
	}
}

func TestSegmentsRollAtTheirSize(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 4096))
	r.fill(30, 10) // three batches to a segment
	r.fill(1, 100) // and one that is larger than any
	r.fill(1, 1)
	if got := r.files(SegmentSuffix); len(got) != 12 || len(r.files(IndexSuffix)) != 11 {
		t.Fatalf("segments: %v", got)
	}
	if size, err := r.disk.Size(SegmentPath(dir, 30)); err != nil || size != position(3, 10) {
		t.Fatalf("a sealed segment has %d bytes, %v", size, err)
	}
	r = r.reopen(r.disk.PowerCut(0))
	for offset := range int64(401) {
		if next, err := r.read(offset, 1); err != nil || next <= offset {
			t.Fatalf("read at %d: %d, %v", offset, next, err)
		}
	}
	if _, err := r.read(402, 1); !errcode.Is(err, errcode.OutOfRange) {
		t.Fatalf("past the end: %v", err)
	}
}

func TestSegmentDescriptorsAreBounded(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 4096))
	r.fill(3*limits.OpenSegments, 30)
	r.holds(0, 90*limits.OpenSegments)
	check(t, r.Checkpoint())
	if n := r.disk.OpenFiles(); n > limits.OpenSegments+1 {
		t.Fatalf("%d files are open", n)
	}
}

// A closed segment's index becomes room for another's, and no reader may notice.
func TestReadersShareTheCacheWhileItEvicts(t *testing.T) {
	const segments, records = 2 * limits.OpenSegments, 30
	r := newRig(t, set(settings.SegmentBytes, 4096))
	r.fill(segments, records)
	var readers sync.WaitGroup
	for _, stride := range []int64{1, 3, 5, 7} {
		readers.Go(func() {
			for i := range int64(3 * segments) {
				offset := i * stride % segments * records
				if next, err := r.read(offset, 1); err != nil || next != offset+records {
					t.Errorf("read at %d: %d, %v", offset, next, err)
				}
			}
		})
	}
	readers.Wait()
}

type countingFS struct {
	vfs.FS
	read *atomic.Int64
}

type countingFile struct {
	vfs.File
	read *atomic.Int64
}

func (c countingFS) Open(path string) (vfs.File, error) {
	f, err := c.FS.Open(path)
	return countingFile{f, c.read}, err
}

func (c countingFile) ReadAt(p []byte, pos int64) (int, error) {
	n, err := c.File.ReadAt(p, pos)
	c.read.Add(int64(n))
	return n, err
}

func TestIndexMakesAReadCostKilobytes(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 2<<20))
	r.fill(500, 100)
	r = r.reopen(r.stop())
	var read atomic.Int64
	r.env.FS = countingFS{r.disk, &read}
	if next, err := r.read(30_000, 1); err != nil || next != 30_100 {
		t.Fatalf("read to %d, %v", next, err)
	}
	t.Logf("read %d bytes", read.Load())
	if n := read.Load(); n == 0 || n > 140<<10 {
		t.Fatalf("read %d bytes of a 2 MiB segment", n)
	}
}

func TestIndexIsRebuilt(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 128<<10))
	r.fill(40, 100)
	clean, path := r.stop(), IndexPath(SegmentPath(dir, 0))
	want, err := vfs.ReadFile(clean, path)
	check(t, err)
	another, err := vfs.ReadFile(clean, r.files(IndexSuffix)[1])
	check(t, err)
	for name, harm := range map[string]func(*simfs.FS){
		"missing":   func(disk *simfs.FS) { check(t, disk.RemoveAll(path)) },
		"empty":     func(disk *simfs.FS) { check(t, vfs.WriteFile(disk, path, nil)) },
		"scrambled": func(disk *simfs.FS) { overwrite(t, disk, path, 50, []byte("x")) },
		"another's": func(disk *simfs.FS) { check(t, vfs.WriteFile(disk, path, another)) },
	} {
		disk := clean.Kill()
		harm(disk)
		r.reopen(disk).holds(0, 4000)
		if got, err := vfs.ReadFile(disk, path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: not rebuilt: %v", name, err)
		}
	}
}

func TestIndexFindsTimes(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 100<<10))
	for range 50 {
		r.fill(1, 100)
		r.clock.pass(time.Second)
	}
	r.clock.wall.Store(0) // append time does not follow the clock back
	r.fill(1, 100)
	r = r.reopen(r.stop())
	for ms := int64(-500); ms <= 49_000; ms += 500 {
		want := (ms + 999) / 1000 * 100
		if got, err := r.OffsetAt(today + ms); err != nil || got != want {
			t.Fatalf("at %d ms: offset %d, %v; want %d", ms, got, err, want)
		}
	}
	if got, err := r.OffsetAt(today + 49_001); err != nil || got != 5100 {
		t.Errorf("after the last record: %d, %v", got, err)
	}
	if got, err := r.TimeAt(5050); err != nil || got != today+49_000 {
		t.Errorf("the last record's time: %d, %v", got, err)
	}
}

func TestZerosAreLaidAheadInEverySegment(t *testing.T) {
	r := newRig(t, set(settings.SegmentBytes, 64<<10))
	for _, base := range []int64{0, 100} {
		r.fill(100, 1)
		size, err := r.disk.Size(SegmentPath(dir, base))
		check(t, err)
		if size <= position(100, 1) {
			t.Errorf("segment %d has %d bytes, and so no zeros after its batches", base, size)
		}
		check(t, r.Roll())
	}
}
