package sim

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A timid disk takes a directory that cannot be opened for a failed sync.
type timid struct{ vfs.FS }

func (d timid) OpenDir(dir string) (vfs.Dir, error) {
	opened, err := d.FS.OpenDir(dir)
	return opened, vfs.Unsure(err)
}

// A miser never gives up the reserve, though it says that it has.
type miser struct{ vfs.FS }

type uncutFile struct{ vfs.File }

func (uncutFile) Truncate(int64) error { return nil }

func (d miser) Edit(path string) (vfs.File, error) {
	f, err := d.FS.Edit(path)
	if err == nil && filepath.Base(path) == datadir.ReserveName {
		f = uncutFile{f}
	}
	return f, err
}

func (d miser) RemoveAll(path string) error {
	if filepath.Base(path) == datadir.ReserveName {
		return nil
	}
	return d.FS.RemoveAll(path)
}

// A hoarder keeps a topic that was never finished, though it says that it has removed it.
type hoarder struct{ vfs.FS }

func (d hoarder) RemoveAll(path string) error {
	if filepath.Base(filepath.Dir(path)) == datadir.TopicsName && strings.HasSuffix(path, vfs.TempSuffix) {
		return nil
	}
	return d.FS.RemoveAll(path)
}

func TestCatchesAShortageThatIsMishandled(t *testing.T) {
	for want, mount := range map[string]func(*simfs.FS) vfs.FS{
		"a shortage has stopped the broker": func(disk *simfs.FS) vfs.FS { return timid{disk} },
		"the reserve is":                    func(disk *simfs.FS) vfs.FS { return miser{disk} },
		"topics, and the disk has":          func(disk *simfs.FS) vfs.FS { return hoarder{disk} },
	} {
		s := &simulation{Options: Options{Dir: t.TempDir()}, ctx: t.Context(), mount: mount, modes: []int64{settings.Sync}, seed: 1}
		s.sweepShortages()
		if failures := s.result.Failures; len(failures) == 0 || !strings.Contains(strings.Join(failures[0].Problems, "\n"), want) {
			t.Errorf("after %d shortages, got %+v; want %q", s.result.Shortages, failures, want)
		}
	}
}
