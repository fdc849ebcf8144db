package vfs

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/gofrs/flock"
)

// OS is the real file system. The files and directories that it makes are private to their owner.
var OS FS = osFS{}

type osFS struct{}

type osFile struct {
	*os.File
	identity *atomic.Pointer[os.FileInfo] // from the first Stat, since IsAt is called every second
}

func open(path string, flag int) (File, error) {
	f, err := openFile(path, flag)
	if err != nil {
		return nil, err
	}
	return osFile{f, new(atomic.Pointer[os.FileInfo])}, nil
}

func asDir(f *os.File, err error) (Dir, error) {
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (o osFS) SyncDir(dir string) error { return SyncDir(o, dir) }

func (osFS) Create(path string) (File, error) { return open(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC) }
func (osFS) Open(path string) (File, error)   { return open(path, os.O_RDONLY) }
func (osFS) Edit(path string) (File, error)   { return open(path, os.O_RDWR) }
func (osFS) Mkdir(path string) error          { return os.Mkdir(path, 0o700) }
func (osFS) RemoveAll(path string) error      { return os.RemoveAll(path) }

func (f osFile) IsAt(path string) (bool, error) { return isAt(f.firstStat, path) }

func (f osFile) firstStat() (os.FileInfo, error) {
	if info := f.identity.Load(); info != nil {
		return *info, nil
	}
	info, err := f.Stat()
	if err == nil {
		f.identity.Store(&info)
	}
	return info, err
}

func isAt(statOpened func() (os.FileInfo, error), path string) (bool, error) {
	named, err := os.Stat(path)
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	opened, err := statOpened()
	return err == nil && os.SameFile(named, opened), err
}

func (osFS) Size(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

// Lock uses flock(2), or LockFileEx on Windows. The kernel drops either when
// the process dies, so no lock is ever stale.
func (osFS) Lock(path string) (Lock, error) {
	lock := flock.New(path, flock.SetPermissions(0o600))
	ok, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !ok {
		return nil, ErrLocked
	}
	return osLock{lock}, nil
}

type osLock struct{ *flock.Flock }

func (l osLock) IsAt(path string) (bool, error) { return isAt(l.Stat, path) }
