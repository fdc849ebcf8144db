package sim

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// The topic of these tests has segments of three blocks, each of two batches of one record.
const (
	perBlock   = 2
	perSegment = 3 * perBlock
)

// withSealedSegments returns a broker whose topic "t" has so many sealed segments, none compressed yet.
func withSealedSegments(t *testing.T, sealed int, more ...settings.Value) (b *bare, end int64) {
	t.Helper()
	b = openBare(t, simfs.New(), neverTurns)
	b.create("t", 1, append(more, settings.Value{Name: settings.SegmentBytes, Value: 190 << 10})...)
	for range sealed*perSegment + 1 {
		check(t, b.try(b.partition("t", 0), 1, make([]byte, 30<<10)))
	}
	return b, int64(sealed*perSegment + 1)
}

func (b *bare) compress(topic string) {
	b.t.Helper()
	_, err := b.AlterTopic(topic, settings.Value{Name: settings.Compression, Value: settings.Zstd})
	check(b.t, err)
	b.Compress()
}

// crashesOf are a kill, and power cuts that keep different parts of what was not synced.
func crashesOf(disk *simfs.FS) []*simfs.FS {
	return []*simfs.FS{disk.Kill(), disk.PowerCut(0), disk.PowerCut(1), disk.PowerCut(2), disk.PowerCut(3)}
}

func TestCrashAtEachOperationOfCompressing(t *testing.T) {
	b, end := withSealedSegments(t, 2)
	both := false
	for _, state := range watch(b.disk, func() { b.compress("t") }) {
		for _, disk := range crashesOf(state) {
			both = both || len(files(disk, "t", ".log"))+len(files(disk, "t", ".zlog")) > 3
			check(t, verify(t, disk).Err())
			after := openBare(t, disk, neverTurns)
			after.holds("t", 0, end)
			after.compress("t")
			after.holds("t", 0, end)
			after.expectHealthy()
			if left := slices.Concat(files(disk, "t", ".log"), files(disk, "t", ".zlog.new")); len(left) != 1 || len(files(disk, "t", ".zlog")) != 2 {
				t.Fatalf("the files are %v", files(disk, "t", ""))
			}
			after.stop()
		}
	}
	if !both {
		t.Error("no crash left both forms of a segment")
	}
}

// expectNamedLoss checks that a broker, verify and repair all name the file, and lose exactly these offsets.
func expectNamedLoss(t *testing.T, disk *simfs.FS, path string, want []int64, what string) {
	t.Helper()
	named := path
	if len(want) > 0 {
		named = fmt.Sprintf("offsets %d to %d", want[0], want[len(want)-1])
	}
	report := fmt.Sprint(verify(t, disk).Err())
	b := openBare(t, disk.Kill(), neverTurns)
	lost := b.readable(b.partition("t", 0))
	for _, said := range []string{report, b.problems()} {
		if !slices.Equal(lost, want) || !strings.Contains(said, path) || !strings.Contains(said, named) {
			t.Fatalf("%s: lost %v, want %v; the report is %q", what, lost, want, said)
		}
	}
	b.stop()

	_, err := offline.Repair(disk, dataDir, nil)
	check(t, err)
	check(t, verify(t, disk).Err())
	for _, plain := range files(disk, "t", ".log") { // or the topic might now be over its cap
		if size, _ := disk.Size(plain); size > 1000 {
			t.Fatalf("%s: a repair has left %s plain, with %d bytes", what, plain, size)
		}
	}
	b = openBare(t, disk, neverTurns)
	if lost := b.readable(b.partition("t", 0)); !slices.Equal(lost, want) || len(files(disk, "t", ".damaged")) != 1 {
		t.Fatalf("%s: after a repair %v are lost, want %v; the files are %v", what, lost, want, files(disk, "t", ""))
	}
	b.expectHealthy()
	b.stop()
}

// compressedDisk has two compressed segments. It returns the second of them, and its table.
func compressedDisk(t *testing.T) (disk *simfs.FS, path string, table *commitlog.BlockTable) {
	t.Helper()
	b, _ := withSealedSegments(t, 2)
	b.compress("t")
	disk = b.stop()
	path = files(disk, "t", ".zlog")[1]
	data := contents(t, disk, path)
	table, err := commitlog.ReadBlockTable(bytes.NewReader(data), int64(len(data)), perSegment)
	check(t, err)
	if len(table.Blocks) != perSegment/perBlock+1 {
		t.Fatalf("the table is %+v", table)
	}
	return disk, path, table
}

func TestEveryByteOfACompressedSegmentIsFlipped(t *testing.T) {
	disk, path, table := compressedDisk(t)
	step := 1
	if testing.Short() {
		step = 23
	}
	for pos := 0; pos < len(contents(t, disk, path)); pos += step {
		var want []int64 // none, for a byte of either table
		for i, block := range table.Blocks[:len(table.Blocks)-1] {
			if next := table.Blocks[i+1]; int64(pos) >= block.FilePos && int64(pos) < next.FilePos {
				want = offsets(block.Begin.Offset, next.Begin.Offset)
			}
		}
		flipped := rewrite(t, disk, path, func(b []byte) []byte {
			b[pos] ^= 1 << (pos % 8)
			return b
		})
		expectNamedLoss(t, flipped, path, want, fmt.Sprintf("byte %d is flipped", pos))
	}
}

func TestACompressedSegmentIsCutShortOrReplaced(t *testing.T) {
	disk, path, table := compressedDisk(t)
	all := offsets(perSegment, 2*perSegment)
	for what, c := range map[string]struct {
		harm func([]byte) []byte
		want []int64
	}{
		"cut in its second block": {func(b []byte) []byte { return b[:table.Blocks[1].FilePos+5] }, all[perBlock:]},
		"cut in its last table":   {func(b []byte) []byte { return b[:len(b)-9] }, nil},
		"longer":                  {func(b []byte) []byte { return append(b, 0) }, nil},
		"zeroed":                  {func(b []byte) []byte { return make([]byte, len(b)) }, all},
		"another's":               {func([]byte) []byte { return contents(t, disk, files(disk, "t", ".zlog")[0]) }, all},
	} {
		expectNamedLoss(t, rewrite(t, disk, path, c.harm), path, c.want, what)
	}
}

func TestCrashAtEachOperationOfRepairingACompressedSegment(t *testing.T) {
	disk, path, table := compressedDisk(t)
	disk = rewrite(t, disk, path, func(b []byte) []byte {
		b[table.Blocks[1].FilePos]++
		return b
	})
	want := offsets(perSegment+perBlock, perSegment+2*perBlock)
	repair := func(disk *simfs.FS) {
		_, err := offline.Repair(disk, dataDir, nil)
		check(t, err)
	}
	for _, state := range watch(disk, func() { repair(disk) }) {
		for _, crashed := range crashesOf(state) {
			repair(crashed)
			b := openBare(t, crashed, neverTurns)
			if lost := b.readable(b.partition("t", 0)); !slices.Equal(lost, want) {
				t.Fatalf("%v are lost, want %v", lost, want)
			}
			b.expectHealthy()
			b.stop()
		}
	}
}

// Restored plain, the topic would be far over its cap, and most of it would be dropped at once.
// That holds even if compression has since been turned off.
func TestARestoredTopicIsCompressedAndWithinItsCap(t *testing.T) {
	b, end := withSealedSegments(t, 10)
	b.compress("t")
	_, err := b.AlterTopic("t", settings.Value{Name: settings.RetentionBytes, Value: 1 << 20}, settings.Value{Name: settings.Compression})
	check(t, err)
	b.Retain()
	b.holds("t", 0, end)

	var archive bytes.Buffer
	check(t, backup.Write(context.Background(), b.Broker, &archive))
	disk := simfs.New()
	disk.SetCapacity(512 << 10)
	_, err = backup.Restore(context.Background(), disk, dataDir, &archive)
	check(t, err)
	restored := openBare(t, disk.PowerCut(0), neverTurns)
	restored.Retain()
	restored.holds("t", 0, end)
}

func TestCompressionGivesWayWhenTheDiskIsShort(t *testing.T) {
	b, end := withSealedSegments(t, 1)
	b.disk.SetCapacity(b.disk.Used() + 100<<10)
	b.compress("t")
	if found := files(b.disk, "t", ".zlog"); len(found) > 0 {
		t.Fatalf("it has made %v", found)
	}
	b.disk.SetCapacity(roomy)
	b.Compress()
	if len(files(b.disk, "t", ".zlog")) != 1 {
		t.Fatal("it has not gone on")
	}
	b.holds("t", 0, end)
}
