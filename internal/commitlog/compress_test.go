package commitlog

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func compressing(t testing.TB, segmentBytes int64) *rig {
	return newRig(t, set(settings.Compression, settings.Zstd), set(settings.SegmentBytes, segmentBytes))
}

func goOn(int64) error { return nil }

// compressAll returns how many segments it tried.
func (r *rig) compressAll() (tried int) {
	r.t.Helper()
	for c := new(Compressor); ; tried++ {
		found, err := r.CompressNext(c, goOn)
		check(r.t, err)
		if !found {
			return tried
		}
	}
}

func (r *rig) filesEnding(suffix string) []string {
	return slices.DeleteFunc(r.disk.Files(dir), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

func (r *rig) wantFiles(suffix string, want int) {
	r.t.Helper()
	if got := r.filesEnding(suffix); len(got) != want {
		r.t.Fatalf("the %s files are %v, want %d", suffix, got, want)
	}
}

// spans reads the whole log, so many bytes at a time.
func (r *rig) spans(maxBytes int64) (data []byte) {
	r.t.Helper()
	for offset, end := r.Range(); offset < end; {
		span, err := r.Read(offset, maxBytes)
		check(r.t, err)
		before := len(data)
		data, err = span.AppendTo(data)
		check(r.t, err)
		if size := int64(len(data) - before); size != span.Size() || size > max(maxBytes, record.Batch(data[before:]).Size()) {
			r.t.Fatalf("a read of at most %d bytes at %d gave %d, and claimed %d", maxBytes, offset, size, span.Size())
		}
		offset = span.To.Offset
		span.Close()
	}
	return data
}

func TestACompressedLogServesTheSameBytes(t *testing.T) {
	r := compressing(t, 512<<10)
	random := rand.New(rand.NewPCG(1, 1))
	var times []int64
	for range 300 {
		r.fill(1, []int{1, 1, 1, 7, 7, 90, 648, 649, 1500}[random.IntN(9)]) // 648 records just fit in a block
		times = append(times, r.clock.Wall())
		r.clock.pass(time.Second)
	}
	offsetsAt := func(r *rig) (offsets []int64) {
		for _, at := range times {
			offset, err := r.OffsetAt(at)
			check(t, err)
			offsets = append(offsets, offset)
		}
		return offsets
	}
	want, wantOffsets, plainBytes := r.spans(1<<20), offsetsAt(r), r.Bytes()
	sealed := r.compressAll()
	r.wantFiles(CompressedSuffix, sealed)
	r.wantFiles(SegmentSuffix, 1)
	r.wantFiles(IndexSuffix, 0)

	for _, r := range []*rig{r, r.reopen(r.disk.PowerCut(0))} {
		for _, maxBytes := range []int64{1, 5000, 70_000, 300_000, NoLimit} {
			if !bytes.Equal(r.spans(maxBytes), want) {
				t.Fatalf("reads of %d bytes differ from the plain log", maxBytes)
			}
		}
		_, end := r.Range()
		for range 200 {
			_, err := r.read(random.Int64N(end), random.Int64N(200_000))
			check(t, err)
		}
		if !slices.Equal(offsetsAt(r), wantOffsets) {
			t.Error("a search by time finds other offsets")
		}
		if r.Bytes() > plainBytes/4 {
			t.Errorf("%d bytes have become %d", plainBytes, r.Bytes())
		}
		r.holds(0, end)
	}
}

// watchedFile notes the position of each read.
type watchedFile struct {
	vfs.File
	reads []int64
}

func (f *watchedFile) ReadAt(p []byte, pos int64) (int, error) {
	f.reads = append(f.reads, pos)
	return f.File.ReadAt(p, pos)
}

func TestAReadFromTheMiddleTouchesOneBlock(t *testing.T) {
	r := compressing(t, 1<<20)
	r.fill(1100, 10)
	r.compressAll()
	_, err := r.read(0, 1) // which opens the file, and reads its table
	check(t, err)
	s := r.segments[0]
	watched := &watchedFile{File: s.file}
	s.file = watched
	_, err = r.read(5000, 4<<10)
	check(t, err)
	if len(s.table.Blocks) < 10 || len(watched.reads) != 1 {
		t.Fatalf("of %d blocks, those at %v were read", len(s.table.Blocks), watched.reads)
	}
}

func TestDamageInALargeBatchCostsThatBatch(t *testing.T) {
	r := compressing(t, 1<<20)
	r.fill(4, 3000)
	r.compressAll()
	_, err := r.read(0, 1)
	check(t, err)
	s := r.segments[0]
	insideSecond := s.table.holding(position(1, 3000)) + 2
	overwrite(t, r.disk, s.path, s.table.Blocks[insideSecond].FilePos+20, []byte("harm"))
	if next, err := r.read(0, 1<<20); next != 3000 || err != nil {
		t.Fatalf("a read from the start ends at %d: %v", next, err)
	}
	_, err = r.read(4000, 1<<20)
	if d, _ := errors.AsType[Damage](err); d.From != 3000 || d.To != 6000 {
		t.Fatalf("a read of the damaged batch: %v", err)
	}
	_, err = r.read(6000, 1<<20)
	check(t, err)
}

func TestSegmentsThatAreLeftPlain(t *testing.T) {
	t.Run("damaged", func(t *testing.T) {
		r := compressing(t, 4<<10)
		r.fill(9, 10)
		overwrite(t, r.disk, SegmentPath(dir, 0), position(1, 10)+50, []byte("x"))
		before, err := vfs.ReadFile(r.disk, SegmentPath(dir, 0))
		check(t, err)
		r.compressAll()
		after, err := vfs.ReadFile(r.disk, SegmentPath(dir, 0))
		check(t, err)
		if d := r.Damage(); !bytes.Equal(before, after) || len(d) != 1 || d[0].From != 10 || d[0].To != 20 {
			t.Fatalf("the damage is %v, and the segment has changed: %v", d, !bytes.Equal(before, after))
		}
		r.wantFiles(CompressedSuffix, 1)
		r.wantFiles(vfs.TempSuffix, 0)
	})
	t.Run("random", func(t *testing.T) {
		r := compressing(t, 4<<10)
		for range 3 {
			value := make([]byte, 3000)
			_, _ = rand.NewChaCha8([32]byte{}).Read(value) // it never fails
			b := record.Begin(nil).Append(&record.Record{Value: value})
			b.Seal(0, 0, 1)
			check(t, r.wait(r.start(b, NoOldest)).err)
		}
		if first, second := r.compressAll(), r.compressAll(); first != 2 || second != 0 {
			t.Fatalf("%d segments were tried, and then %d", first, second)
		}
		r.wantFiles(SegmentSuffix, 3)
		r.wantFiles(vfs.TempSuffix, 0)
	})
}

func TestCompressionThatFailsOrGivesWayIsTriedAgain(t *testing.T) {
	r := compressing(t, 4<<10)
	r.fill(4, 10)
	calls := 0
	_, err := r.CompressNext(new(Compressor), func(int64) error {
		calls++
		if calls == 3 {
			return ErrGiveWay
		}
		return nil
	})
	if !errors.Is(err, ErrGiveWay) {
		t.Fatal(err)
	}
	r.wantFiles(vfs.TempSuffix, 0)

	r.disk.SetCapacity(r.disk.Used() + 10)
	if _, err := r.CompressNext(new(Compressor), goOn); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	r.wantFiles(vfs.TempSuffix, 0)
	r.disk.SetCapacity(1 << 30)
	if r.compressAll() != 0 {
		t.Error("it was tried again at once")
	}
	r.clock.pass(compressRetry)
	r.compressAll()
	r.wantFiles(CompressedSuffix, 1)
	r.holds(0, 40)
}

func TestRetentionDuringCompressionLeavesNoFile(t *testing.T) {
	for _, kind := range []simfs.Kind{simfs.Create, simfs.Sync, simfs.Rename} {
		r := compressing(t, 4<<10)
		r.fill(4, 10)
		r.disk.Intercept(func(op simfs.Op) error {
			if op.Kind == kind && strings.Contains(op.Path, CompressedSuffix) {
				return r.TrimTo(30)
			}
			return nil
		})
		r.compressAll()
		if files := r.disk.Files(dir); len(files) != 2 {
			t.Errorf("retention at a %s leaves %v", kind, files)
		}
		r.holds(30, 40)
	}
}

func TestCompressionLeavesAReplacedDirectoryAlone(t *testing.T) {
	r := compressing(t, 4<<10)
	r.fill(4, 10)
	check(t, r.Checkpoint())
	check(t, r.disk.Rename(dir, "/aside"))
	check(t, Create(r.disk, dir)) // another broker's, with a segment of the same name
	r.compressAll()
	r.wantFiles(CompressedSuffix, 0)
	r.wantFiles(SegmentSuffix, 1)

	check(t, r.disk.RemoveAll(dir))
	check(t, r.disk.Rename("/aside", dir))
	r.scheduler.CheckFiles()
	r.compressAll()
	r.wantFiles(CompressedSuffix, 1)
	r.holds(0, 40)
}

// collector is an Exporter that runs a function when the export begins.
type collector struct {
	bytes.Buffer
	begun func()
}

func (c *collector) Start(int64) error {
	c.begun()
	return nil
}

func (c *collector) Run(_, _ int64, write func(io.Writer) error) error { return write(c) }

func TestAnExportIsWholeWhenItsSegmentsAreCompressedMeanwhile(t *testing.T) {
	r := compressing(t, 4<<10)
	r.fill(3*(exportAhead+5)+1, 10)
	want := r.spans(1 << 20)
	to := &collector{begun: func() {
		r.fill(4, 10) // so that what was the active segment grows, and is compressed too
		r.compressAll()
	}}
	damage, err := r.Export(to)
	if err != nil || len(damage) > 0 || !bytes.Equal(to.Bytes(), want) {
		t.Fatalf("exported %d bytes of %d, with damage %v: %v", to.Len(), len(want), damage, err)
	}
}

func TestALookForRemovedFilesDuringCompressionFindsNone(t *testing.T) {
	r := compressing(t, 4<<10)
	r.fill(4, 10)
	r.disk.Intercept(func(op simfs.Op) error {
		if op.Kind == simfs.List {
			r.compressAll()
		}
		return nil
	})
	r.inspectSealed()
	r.disk.Intercept(nil)
	r.wantFiles(CompressedSuffix, 1)
	r.holds(0, 40)
}

func TestNoOffsetIsReusedWhenOnlyCompressedSegmentsAreLeft(t *testing.T) {
	r := compressing(t, 4<<10)
	r.fill(7, 10)
	r.compressAll()
	disk := r.stop()
	check(t, disk.RemoveAll(SegmentPath(dir, 60)))
	check(t, disk.RemoveAll(dir+"/"+CheckpointName))
	r = r.reopen(disk)
	unsized := slices.ContainsFunc(r.Damage(), func(d Damage) bool { return d.Unsized })
	if start, end := r.Range(); start != 0 || end != 60 || !unsized {
		t.Fatalf("the log has %d to %d, with the damage %v", start, end, r.Damage())
	}
	r.fill(1, 10)
	if got := len(r.spans(1 << 20)); int64(got) != position(7, 10)-SegmentHeaderSize {
		t.Fatalf("the log has %d bytes of batches", got)
	}
}

func TestALargeActiveSegmentIsSealedOnceItsTopicHasCompression(t *testing.T) {
	r := newRig(t)
	r.fill(70, 1000)
	s := r.settings
	s.Compression = settings.Zstd
	r.Configure(s)
	check(t, r.RollToCompress(goOn))
	r.compressAll()
	r.fill(70, 1000)
	r.compressAll()
	r.wantFiles(CompressedSuffix, 2)
	if size, _ := r.disk.Size(r.NewestSegmentPath()); size >= 8<<20 {
		t.Errorf("the plain segment has %d bytes", size)
	}
	r.holds(0, 140_000)
}

func FuzzCompressedSegment(f *testing.F) {
	r := compressing(f, 4<<10)
	r.fill(4, 10)
	r.compressAll()
	file, err := vfs.ReadFile(r.disk, r.filesEnding(CompressedSuffix)[0])
	check(f, err)
	table := tableBytes(2)
	f.Add(file[16:table], file[table:])
	f.Fuzz(func(t *testing.T, entries, rest []byte) {
		file := append(envelope.Seal(compressedMagic, entries), rest...) // or no table would pass its checksum
		table, err := ReadBlockTable(bytes.NewReader(file), int64(len(file)), AnyBase)
		check(t, err)
		sc := table.NewScanner(bytes.NewReader(file), NoLimit)
		defer sc.Close()
		for !sc.Done() {
			at := sc.At
			if sc.Next() == nil {
				_, err = skipDamage("fuzz", sc)
				check(t, err)
			}
			if sc.At.Pos <= at.Pos {
				t.Fatalf("the scan went from %v to %v", at, sc.At)
			}
		}
	})
}
