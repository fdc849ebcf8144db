package vfs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync is fdatasync, which stores the data and the size but not the times. So after an overwrite
// of existing bytes, it needs no commit of the file system's journal.
func (f osFile) Sync() error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var syncErr error
	err = raw.Control(func(fd uintptr) {
		for syncErr = unix.EINTR; errors.Is(syncErr, unix.EINTR); { // a signal, not a failure
			syncErr = unix.Fdatasync(int(fd))
		}
	})
	if err = errors.Join(err, syncErr); err != nil {
		return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
	}
	return nil
}

// available counts in f_frsize. f_bsize is only the best size for a transfer,
// which on virtiofs is 256 times as much.
func available(st *unix.Statfs_t) int64 {
	return int64(st.Bavail) * int64(st.Frsize) //nolint:unconvert // the types differ by processor
}
