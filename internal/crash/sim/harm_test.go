package sim

import (
	"errors"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A wrapping disk puts something between the broker and each of its files.
type wrapping struct {
	vfs.FS
	wrap func(vfs.File) vfs.File
}

func (d wrapping) wrapped(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return d.wrap(f), nil
}

func (d wrapping) Create(path string) (vfs.File, error) { return d.wrapped(d.FS.Create(path)) }
func (d wrapping) Open(path string) (vfs.File, error)   { return d.wrapped(d.FS.Open(path)) }
func (d wrapping) Edit(path string) (vfs.File, error)   { return d.wrapped(d.FS.Edit(path)) }

// A blindFile never notices that it has lost its name.
type blindFile struct{ vfs.File }

func (blindFile) IsAt(string) (bool, error) { return true, nil }

// A zeroingFile reads as zeros from an unreadable sector on.
type zeroingFile struct{ vfs.File }

func (f zeroingFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.File.ReadAt(p, off)
	if errors.Is(err, syscall.EIO) {
		clear(p[n:])
		return len(p), nil
	}
	return n, err
}

func TestCatchesHarmThatIsMishandled(t *testing.T) {
	for name, wrap := range map[string]func(vfs.File) vfs.File{
		"blind":   func(f vfs.File) vfs.File { return blindFile{f} },
		"zeroing": func(f vfs.File) vfs.File { return zeroingFile{f} },
	} {
		s := &simulation{Options: Options{Dir: t.TempDir()}, ctx: t.Context(), modes: []int64{settings.Sync}}
		s.mount = func(disk *simfs.FS) vfs.FS { return wrapping{disk, wrap} }
		for s.seed = 1; s.seed < 100 && s.result.Violations.Lost == 0; s.seed++ { // a workload may first fail in another way
			s.failed = false
			s.sweepHarms()
		}
		if s.result.Violations.Lost == 0 {
			t.Errorf("after %d harms, a %s broker has lost nothing: %+v", s.result.Harms, name, s.result.Failures)
		}
	}
}
