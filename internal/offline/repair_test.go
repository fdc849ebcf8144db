package offline

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

var offsetsLog = commitlog.SegmentPath(filepath.Join(dataDir, datadir.OffsetsName), 0)

func cutTo(n int64) func([]byte) []byte { return func(data []byte) []byte { return data[:n] } }

func whole(gaps ...int64) reading {
	return reading{end: fixtureEnd, committed: 20, gaps: offsets(gaps...)}
}

var harms = []struct {
	name string
	harm func(*fixture)
	says string // in Verify's report
	want reading
}{
	{"a batch in a sealed segment", func(f *fixture) { f.harmBatch(10) }, "offsets 10 to 11", whole(10, 12)},
	{"a batch in the newest segment", func(f *fixture) { f.harmBatch(18) }, "offsets 18 to 19", whole(18, 20)},
	{"the last batch", func(f *fixture) { f.harmBatch(22) }, "offsets 22 to 23", whole(22, 24)},
	{"batches everywhere", func(f *fixture) {
		for _, offset := range []int64{0, 4, 6, 8, 20} {
			f.harmBatch(offset)
		}
	}, "offsets 0 to 1", whole(0, 2, 4, 10, 20, 22)},
	{"the offsets of the batches on both sides of a good one", func(f *fixture) {
		for _, offset := range []int64{12, 8} {
			path, pos, _ := f.batchAt(offset)
			f.flip(path, pos+8, 1)
		}
	}, "offsets 8 to 9", whole(8, 10, 12, 14)},
	{"a sealed header", func(f *fixture) { f.flip(f.segment(8), 20, 1) }, "header is bad", whole()},
	{"the newest header", func(f *fixture) { f.flip(f.segment(16), 0, 1) }, "header is bad", whole()},
	{"a sealed segment cut short", func(f *fixture) {
		path, pos, _ := f.batchAt(12)
		f.edit(path, cutTo(pos+50))
	}, "offsets 12 to 15", whole(12, 16)},
	{"the newest segment cut short", func(f *fixture) {
		path, pos, _ := f.batchAt(20)
		f.edit(path, cutTo(pos))
	}, "offsets 20 to 23", whole(20, 24)},
	{"a sealed segment emptied", func(f *fixture) { f.edit(f.segment(8), cutTo(0)) }, "offsets 8 to 15", whole(8, 16)},
	{"the newest segment emptied", func(f *fixture) { f.edit(f.segment(16), cutTo(0)) }, "offsets 16 to 23", whole(16, 24)},
	{"junk after a sealed segment", func(f *fixture) {
		f.edit(f.segment(0), func(data []byte) []byte { return append(data, "junk"...) })
	}, "bad or missing", whole()},
	{"the oldest segment gone", func(f *fixture) { f.remove(f.segment(0)) }, "offsets 0 to 7", whole(0, 8)},
	{"a middle segment gone", func(f *fixture) { f.remove(f.segment(8)) }, "offsets 8 to 15", whole(8, 16)},
	{"the newest segment gone", func(f *fixture) { f.remove(f.segment(16)) }, "offsets 16 to 23", whole(16, 24)},
	{"every segment gone", func(f *fixture) {
		for _, base := range []int64{0, 8, 16} {
			f.remove(f.segment(base))
		}
	}, "offsets 0 to 15", whole(0, 24)},
	{"the checkpoint gone", func(f *fixture) { f.remove(f.checkpoint()) }, "checkpoint: it is bad", whole()},
	{"the checkpoint and a batch", func(f *fixture) {
		f.edit(f.checkpoint(), cutTo(9))
		f.harmBatch(18)
	}, "offsets 18 to 19", whole(18, 20)},
	{"a commit past the end", func(f *fixture) {
		f.remove(f.checkpoint())
		f.remove(f.segment(16))
	}, "committed past its end, so offsets 16 to 19", reading{end: 20, committed: 20, gaps: offsets(16, 20)}},
	{"the partition gone", func(f *fixture) { f.remove(f.dir) }, "are gone", reading{end: 20, committed: 20, gaps: offsets(0, 20)}},
	{"the format file", func(f *fixture) { f.flip(filepath.Join(dataDir, datadir.FormatName), 15, 2) }, "format: it is bad", whole()},
	{"the settings", func(f *fixture) { f.flip(filepath.Join(f.topic, datadir.SettingsName), 30, 1) }, "settings: it is bad", whole()},
	{"the settings gone, and a batch", func(f *fixture) {
		f.remove(filepath.Join(f.topic, datadir.SettingsName))
		f.harmBatch(2)
	}, "offsets 2 to 3", whole(2, 4)},
	{"the last commit", func(f *fixture) {
		f.flip(offsetsLog, must(f.disk.Size(offsetsLog))-1, 1)
	}, datadir.OffsetsName, reading{end: fixtureEnd, committed: 10}},
	{"all commits gone", func(f *fixture) { f.remove(filepath.Dir(offsetsLog)) }, datadir.OffsetsName, reading{end: fixtureEnd}},
}

func forEachHarm(t *testing.T, test func(t *testing.T, f *fixture, says string, want reading)) {
	clean := newFixture(t)
	for _, h := range harms {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			f := clean.clone()
			h.harm(f)
			test(t, f, h.says, h.want)
		})
	}
}

func TestRepair(t *testing.T) {
	forEachHarm(t, func(t *testing.T, f *fixture, says string, want reading) {
		before := files(f.disk)
		if err := must(Verify(f.disk, dataDir)).Err(); err == nil || !strings.Contains(err.Error(), says) {
			t.Fatalf("Verify says %v, want %q", err, says)
		}
		no := errors.New("no")
		report, err := Repair(f.disk, dataDir, func(*Report) error { return no })
		if !errors.Is(err, no) || !maps.Equal(files(f.disk), before) {
			t.Fatalf("Verify or a refused Repair (%v) changed something", err)
		}
		for _, finding := range report.Damage() {
			if finding.Remedy == "" {
				t.Errorf("no remedy for %v", finding)
			}
		}
		must(Repair(f.disk, dataDir, nil))
		after := files(f.disk)
		if again := must(Repair(f.disk, dataDir, nil)); again.Err() != nil || again.Partitions != 2 || !maps.Equal(files(f.disk), after) {
			t.Fatalf("a second repair found %+v, or changed something", again)
		}
		if n := f.disk.OpenFiles(); n > 0 {
			t.Errorf("%d files are left open", n)
		}
		wantHealthy(t, f.disk.PowerCut(0), want)
	})
}

// A broker goes on over damage, so repair may meet what it has made of it.
func TestRepairAfterABrokerHasRun(t *testing.T) {
	forEachHarm(t, func(t *testing.T, f *fixture, _ string, want reading) {
		read(t, f.disk)
		must(Repair(f.disk, dataDir, nil))
		wantHealthy(t, f.disk, want)
	})
}

// finish checks what an interrupted repair has left: a broker serves no wrong
// record from it and hides no loss, and another repair ends as an unbroken one.
func finish(t *testing.T, disk *simfs.FS, want reading, wantAsides []string) {
	t.Helper()
	if got, _ := read(t, disk.Kill()); got.end > 0 { // without settings there is nothing to read
		lost := slices.Sorted(slices.Values(append(got.gaps, got.damaged...)))
		if got.end != want.end || !slices.Equal(lost, want.gaps) {
			t.Fatalf("a broker reads %+v, want %+v", got, want)
		}
	}
	must(Repair(disk, dataDir, nil))
	if got := asides(disk); !slices.Equal(got, wantAsides) {
		t.Fatalf("set aside %q, want %q", got, wantAsides)
	}
	wantHealthy(t, disk, want)
}

func TestRepairInterrupted(t *testing.T) {
	forEachHarm(t, func(t *testing.T, f *fixture, _ string, want reading) {
		var moments []*simfs.FS
		f.disk.Observe(func(_ simfs.Op, after *simfs.FS) { moments = append(moments, after) })
		must(Repair(f.disk, dataDir, nil))
		if len(moments) == 0 {
			t.Fatal("the repair changed nothing")
		}
		wantAsides := asides(f.disk)
		for i, moment := range moments {
			if testing.Short() && i%5 != 0 {
				continue
			}
			for n, disk := range []*simfs.FS{moment.Kill(), moment.PowerCut(0), moment.PowerCut(uint64(i) + 1)} {
				t.Run(fmt.Sprintf("change %d crash %d", i, n), func(t *testing.T) { finish(t, disk, want, wantAsides) })
			}
		}
	})
}

func TestRepairWithEachOperationFailing(t *testing.T) {
	clean := newFixture(t)
	clean.harmBatch(10)
	clean.harmBatch(18)
	clean.remove(clean.segment(0))
	clean.flip(filepath.Join(clean.topic, datadir.SettingsName), 30, 1)
	unbroken := clean.clone().disk
	first := unbroken.Ops()
	must(Repair(unbroken, dataDir, nil))
	total, wantAsides := unbroken.Ops()-first, asides(unbroken)
	for n := range total {
		t.Run(fmt.Sprint("operation ", n), func(t *testing.T) {
			disk, seen := clean.clone().disk, 0
			disk.Intercept(func(simfs.Op) error {
				seen++
				if seen == n+1 {
					return syscall.EIO
				}
				return nil
			})
			_, err := Repair(disk, dataDir, nil)
			disk.Intercept(nil)
			if err == nil { // as when an index could not be saved
				wantHealthy(t, disk.PowerCut(0), whole(0, 8, 10, 12, 18, 20))
			}
			finish(t, disk.PowerCut(uint64(n)), whole(0, 8, 10, 12, 18, 20), wantAsides)
		})
	}
}

// Whichever byte changes, the loss is at most the batch that holds it, and
// Verify names exactly the offsets that the broker cannot serve.
func TestEveryByteFlipped(t *testing.T) {
	clean := newFixture(t)
	for path, data := range files(clean.disk) {
		if !strings.HasPrefix(path, clean.dir) {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			for pos := range int64(len(data)) {
				if testing.Short() && pos%7 != 0 {
					continue
				}
				lost, bits := batchHolding(path, []byte(data), pos), byte(1)<<(pos%8)
				f := clean.clone()
				f.flip(path, pos, bits)
				served, _ := read(t, f.disk.Kill())
				report := must(Repair(f.disk, dataDir, nil))
				var named []int64
				for _, d := range report.Damage() {
					named = append(named, offsets(d.From, d.To)...)
				}
				isSegment := strings.HasSuffix(path, commitlog.SegmentSuffix)
				if want := offsets(lost...); !slices.Equal(named, want) || !slices.Equal(served.damaged, want) || isSegment != (report.Err() != nil) {
					t.Fatalf("byte %d ^ %#x: the broker lost %v, want %v; the report: %v", pos, bits, served.damaged, want, report.Err())
				}
				wantHealthy(t, f.disk, whole(lost...))
			}
		})
	}
}

func batchHolding(path string, data []byte, pos int64) (fromTo []int64) {
	if !strings.HasSuffix(path, commitlog.SegmentSuffix) || pos < commitlog.SegmentHeaderSize {
		return nil
	}
	for at := int64(commitlog.SegmentHeaderSize); ; at += record.Batch(data[at:]).Size() {
		if b := record.Batch(data[at:]); pos < at+b.Size() {
			return []int64{b.Offset(), b.End()}
		}
	}
}

func TestBadBytesAreSetAside(t *testing.T) {
	f := newFixture(t)
	f.harmBatch(10)
	f.harmBatch(22)
	f.remove(f.checkpoint()) // so that the last batch looks like a torn tail
	var want []string
	for _, offset := range []int64{10, 22} {
		path, pos, size := f.batchAt(offset)
		want = append(want, files(f.disk)[path][pos:pos+size])
	}
	slices.Sort(want)
	must(Repair(f.disk, dataDir, nil))
	if got := asides(f.disk); !slices.Equal(got, want) {
		t.Errorf("set aside %q, want %q", got, want)
	}
	wantHealthy(t, f.disk, reading{end: 22, committed: 20, gaps: offsets(10, 12)})
}

func TestSeekByTimeLandsOnAGap(t *testing.T) {
	f := newFixture(t)
	f.harmBatch(6)
	f.harmBatch(10)
	must(Repair(f.disk, dataDir, nil))
	b := openBroker(f.disk, new(clock))
	for _, offset := range []int64{4, 6, 10, 14} {
		appended := newYear + 1000*(offset/2+1)
		if got := must(must(b.Topic("orders")).Partitions()[0].OffsetAt(appended)); got != offset {
			t.Errorf("the time of offset %d leads to %d", offset, got)
		}
	}
	check(b.Close())
	wantHealthy(t, f.disk, whole(6, 8, 10, 12))
}

func TestGapOfMoreOffsetsThanOneBatchCanHold(t *testing.T) {
	f := newFixture(t)
	const far = 5 << 30
	b := openBroker(f.disk, new(clock))
	check(errors.Join(must(b.Topic("orders")).Partitions()[0].ResumeAt(far), b.Close()))
	if d := must(Repair(f.disk, dataDir, nil)).Damage(); len(d) != 1 || d[0].From != fixtureEnd || d[0].To != far {
		t.Errorf("repaired %v", d)
	}
	if report := must(Verify(f.disk, dataDir)); report.Err() != nil || report.Records != fixtureEnd+2 {
		t.Errorf("after the repair: %+v", report)
	}
}

func TestRepairOnAFullDiskLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.harmBatch(10)
	f.disk.SetCapacity(f.disk.Used() + 200)
	if _, err := Repair(f.disk, dataDir, nil); !vfs.IsFull(err) {
		t.Fatalf("got %v, want a full disk", err)
	}
	f.disk.SetCapacity(1 << 30)
	must(Repair(f.disk, dataDir, nil))
	wantHealthy(t, f.disk, whole(10, 12))
}

func TestNewerFilesAreLeftAlone(t *testing.T) {
	clean := newFixture(t)
	for _, path := range []string{
		filepath.Join(dataDir, datadir.FormatName), filepath.Join(clean.topic, datadir.SettingsName), clean.checkpoint(), clean.segment(8),
	} {
		f := clean.clone()
		f.harmBatch(2)
		f.edit(path, func(data []byte) []byte {
			data[15]++
			size := record.Batch(data).Size() // an envelope begins as a batch does
			copy(data, binary.BigEndian.AppendUint32(nil, record.Checksum(0, data[4:size])))
			return data
		})
		before := files(f.disk)
		if _, err := Repair(f.disk, dataDir, nil); !errors.Is(err, envelope.ErrNewer) || !maps.Equal(files(f.disk), before) {
			t.Errorf("%s: got %v, or something changed", path, err)
		}
	}
}

// A wrong length may point anywhere: into a later batch, or at the segment's end.
func TestWrongLengthCostsOnlyItsBatch(t *testing.T) {
	clean := newFixture(t)
	path, pos, _ := clean.batchAt(10)
	for bits := range byte(255) {
		f := clean.clone()
		f.flip(path, pos+7, bits+1)
		if d := must(Repair(f.disk, dataDir, nil)).Damage(); len(d) != 1 || d[0].From != 10 || d[0].To != 12 {
			t.Fatalf("length ^ %#x: %v", bits+1, d)
		}
		wantHealthy(t, f.disk, whole(10, 12))
	}
}
