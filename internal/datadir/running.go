package datadir

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/vfs"
)

// runningName is an empty file that is there from a broker's start until its clean stop.
const runningName = "running"

// MarkRunning makes the file runningName, and reports whether the last broker left it behind.
func MarkRunning(fsys vfs.FS, dir string) (leftBehind bool, err error) {
	path := filepath.Join(dir, runningName)
	if _, err := fsys.Size(path); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	f, err := fsys.Create(path)
	if err != nil {
		return false, err
	}
	return false, errors.Join(f.Close(), fsys.SyncDir(dir))
}

// MarkStopped removes the file runningName.
func MarkStopped(fsys vfs.FS, dir string) error {
	if err := fsys.RemoveAll(filepath.Join(dir, runningName)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}
