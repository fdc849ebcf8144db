package offline

import (
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// compressedExample is the compressed segment of docs/storage.md: one batch, whose value is 1,000 zeros.
func compressedExample() (disk *simfs.FS, path string) {
	disk = simfs.New()
	b := openBroker(disk, new(clock))
	t := must(b.CreateTopic("readings", settings.Value{Name: settings.Compression, Value: settings.Zstd}))
	batch := record.Begin(nil).Append(&record.Record{Value: make([]byte, 1000)})
	batch.Seal(0, 0, 1)
	produce(b, t.Partitions()[0], batch)
	check(t.Partitions()[0].Roll())
	b.Compress()
	check(b.Close())
	return disk, filepath.Join(datadir.TopicPath(dataDir, t.ID, t.Name), "0", "00000000000000000000"+commitlog.CompressedSuffix)
}

func TestDumpOfACompressedSegment(t *testing.T) {
	disk, path := compressedExample()
	f := &fixture{disk: disk}
	shows := func(path, want string) {
		t.Helper()
		if got, err := outline(disk, path, true); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", path, got, err, want)
		}
	}
	check(vfs.WriteFile(disk, "/copy", must(vfs.ReadFile(disk, path))))
	shows("/copy", "segment:0 block:96 batch:32 record:0")
	f.flip(path, 20, 1)
	shows(path, "segment:0 block:96 batch:32 record:0")
	f.flip(path, 100, 1)
	shows(path, "segment:0 block:96 bad:32")
	f.edit(path, func(data []byte) []byte { return data[:len(data)-1] })
	shows(path, "bad:0")
}
