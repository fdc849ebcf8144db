package offline

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/vfs"
)

// outline is each item's kind and first field.
func outline(fsys vfs.FS, path string, records bool) (string, error) {
	var words []string
	err := Dump(fsys, path, records, func(item Item) error {
		words = append(words, fmt.Sprint(item.Kind, ":", item.Fields[0].Value))
		return nil
	})
	return strings.Join(words, " "), err
}

func TestDump(t *testing.T) {
	f := newFixture(t)
	f.harmBatch(2)
	must(Repair(f.disk, dataDir, nil))
	f.harmBatch(10)
	f.flip(f.segment(8), 0, 1)
	f.flip(f.checkpoint(), 20, 1)
	f.edit(f.segment(16), func(data []byte) []byte { return append(data, make([]byte, 100)...) })
	check(vfs.WriteFile(f.disk, "/copy", must(vfs.ReadFile(f.disk, f.segment(16)))))
	for _, c := range []struct {
		path    string
		records bool
		want    string
	}{
		{f.segment(0), true, "segment:0 batch:32 record:0 record:1 gap:92 batch:134 record:4 record:5 batch:194 record:6 record:7"},
		{f.segment(8), false, "bad:0 batch:32 bad:92 batch:154 batch:216"},
		{"/copy", false, "segment:16 batch:32 batch:94 batch:156 batch:218 zeros:280"},
		{offsetsLog, true, "segment:0 batch:32 commit:0 batch:113 commit:1"},
		{commitlog.IndexPath(f.segment(8)), false, "index:278 mark:32"},
		{f.checkpoint(), false, "bad:0 checkpoint:1"},
		{filepath.Join(f.topic, datadir.SettingsName), false, "settings:2"},
		{filepath.Join(dataDir, datadir.FormatName), false, "format:2"},
	} {
		if got, err := outline(f.disk, c.path, c.records); got != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", c.path, got, err, c.want)
		}
	}
}

func TestDumpRefusals(t *testing.T) {
	f := newFixture(t)
	for path, want := range map[string]string{f.dir: "is a directory", filepath.Join(dataDir, datadir.LockName): "not a segment"} {
		if _, err := outline(f.disk, path, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	b := openBroker(f.disk, new(clock))
	if _, err := outline(f.disk, f.segment(0), false); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("under a running broker: %v", err)
	}
	check(b.Close())
}

// FuzzSegment puts any bytes in a sealed segment. They can always be listed, and
// one repair is always enough.
func FuzzSegment(f *testing.F) {
	clean, topic := exampleDir()
	path := commitlog.SegmentPath(filepath.Join(topic, "0"), 0)
	good := must(vfs.ReadFile(clean, path))
	for _, seed := range [][]byte{good, good[:50], good[10:], append(good[:40:40], good[32:]...), nil} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		disk := clean.Kill()
		check(vfs.Replace(disk, path, data))
		must(outline(disk, path, true))
		must(Repair(disk, dataDir, nil))
		if err := must(Verify(disk, dataDir)).Err(); err != nil {
			t.Fatal(err)
		}
	})
}
