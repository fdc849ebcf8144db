//go:build unix

package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func openFile(path string, flag int) (*os.File, error) { return os.OpenFile(path, flag, 0o600) }

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

// OpenDir, like a file's Sync outside Linux, relies on os.File.Sync. On macOS
// that is F_FULLFSYNC, since plain fsync stops at the drive's cache there.
func (osFS) OpenDir(dir string) (Dir, error) { return asDir(os.Open(dir)) }

func (osFS) Free(dir string) (int64, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return available(&st), nil
}

// IsFull reports whether err means that the disk, or a quota, is full.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// isInUse reports whether err means that a name is busy, as a mount point is.
func isInUse(err error) bool { return errors.Is(err, unix.EBUSY) }
