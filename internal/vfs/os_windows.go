package vfs

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// openFile goes through os.Root, which, unlike os.OpenFile, lets a file be
// deleted while it is open. Retention does that to segments under a reader.
// The file's Sync is FlushFileBuffers.
func openFile(path string, flag int) (*os.File, error) {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	f, err := root.OpenFile(filepath.Base(path), flag, 0o600)
	return f, errors.Join(err, root.Close())
}

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

// OpenDir gets a directory's handle, which needs backup semantics to be
// opened and write access to be flushed.
func (osFS) OpenDir(dir string) (Dir, error) {
	return asDir(os.OpenFile(dir, os.O_RDWR|windows.O_FILE_FLAG_BACKUP_SEMANTICS, 0))
}

func (osFS) Free(dir string) (int64, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, err
	}
	var free uint64
	err = windows.GetDiskFreeSpaceEx(name, &free, nil, nil)
	return int64(free), err
}

// IsFull reports whether err means that the disk is full.
func IsFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL) || errors.Is(err, syscall.ENOSPC)
}

// isInUse reports whether err means that another program has the file open or locked.
func isInUse(err error) bool {
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_LOCK_VIOLATION)
}
