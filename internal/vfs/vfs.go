// Package vfs is the few file operations that Weir uses. All disk access passes
// through it, so that tests can crash, stall or fail each one.
package vfs

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// FS is a file system. Errors match fs.ErrNotExist and fs.ErrExist where they
// apply. No change to a directory is durable until SyncDir.
type FS interface {
	// Create makes an empty file, or empties one, for reading and writing.
	Create(path string) (File, error)
	// Open opens a file for reading.
	Open(path string) (File, error)
	// Edit opens a file for reading and writing.
	Edit(path string) (File, error)
	// Size is a file's length.
	Size(path string) (int64, error)
	// Mkdir makes one directory.
	Mkdir(path string) error
	// List names a directory's entries, sorted.
	List(dir string) ([]string, error)
	// Rename moves a file or directory within its directory, atomically, replacing any file at to.
	Rename(from, to string) error
	// RemoveAll removes a file or a tree, if there is one. Open files stay readable.
	RemoveAll(path string) error
	// OpenDir opens a directory, to sync it later.
	OpenDir(dir string) (Dir, error)
	// SyncDir makes a directory's entries durable, as the function SyncDir does.
	SyncDir(dir string) error
	// Lock takes a lock that ends with the process, or returns ErrLocked.
	Lock(path string) (Lock, error)
	// Free is the number of bytes that can still be written under dir.
	Free(dir string) (int64, error)
}

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// Sync makes the contents and the size durable.
	Sync() error
	// IsAt reports whether path still names this file. It does not once the file is removed, moved or replaced.
	IsAt(path string) (bool, error)
}

// Lock is a lock on a file, held until Close.
type Lock interface {
	io.Closer
	// IsAt is like File.IsAt. Once path names another file or none, the lock keeps nobody out.
	IsAt(path string) (bool, error)
}

// Dir is an open directory.
type Dir interface {
	io.Closer
	// Sync makes the entries durable.
	Sync() error
}

// ErrLocked means that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// ErrUnsure marks a failure after which nobody knows what the disk holds: a failed sync, or a
// failed rename that may have half happened. Linux forgets dirty pages when an fsync fails, so a
// second try would succeed and prove nothing. Whoever gets this error must stop.
var ErrUnsure = errors.New("the state of the disk is unknown")

type unsure struct{ error }

func (e unsure) Unwrap() []error { return []error{e.error, ErrUnsure} }

// Unsure marks err, if it is not nil, as ErrUnsure.
func Unsure(err error) error {
	if err == nil {
		return nil
	}
	return unsure{err}
}

// TempSuffix ends the name of a file or directory that is not yet in place.
const TempSuffix = ".new"

// ReadFile returns the contents of a small file. With ErrUnreadable it still returns
// them, as a Salvager reads them.
func ReadFile(fsys FS, path string) ([]byte, error) { return AppendFile(nil, fsys, path) }

// AppendFile is ReadFile into the room at the end of buf.
func AppendFile(buf []byte, fsys FS, path string) ([]byte, error) {
	f, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(buf)
	salvager := &Salvager{File: f}
	_, err = data.ReadFrom(io.NewSectionReader(salvager, 0, 1<<62))
	return data.Bytes(), cmp.Or(errors.Join(err, f.Close()), salvager.Err())
}

// WriteFile makes a file with durable contents. Its name is not yet durable.
func WriteFile(fsys FS, path string, data []byte) error {
	f, err := fsys.Create(path)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = Unsure(f.Sync())
	}
	return errors.Join(err, f.Close())
}

// Replace durably makes or replaces a file. A crash leaves the old contents or
// the new, never a mixture; an error other than ErrUnsure leaves the old.
func Replace(fsys FS, path string, data []byte) error {
	temp := path + TempSuffix
	err := WriteFile(fsys, temp, data)
	if err == nil {
		err = Publish(fsys, temp, path)
	}
	if err != nil && !errors.Is(err, ErrUnsure) {
		return errors.Join(err, fsys.RemoveAll(temp))
	}
	return err
}

// SyncDir opens a directory and syncs it. A failed sync is ErrUnsure. A failure to open the
// directory, as when descriptors run out, is not ErrUnsure, and the call can be made again.
func SyncDir(fsys FS, dir string) error {
	d, err := fsys.OpenDir(dir)
	if err != nil {
		return err
	}
	return Unsure(errors.Join(d.Sync(), d.Close()))
}

// Publish renames, durably. After an error other than ErrUnsure nothing has changed,
// which is why the directory is opened first.
func Publish(fsys FS, from, to string) error {
	dir, err := fsys.OpenDir(filepath.Dir(to))
	if err != nil {
		return err
	}
	err = PublishIn(fsys, dir, from, to)
	return errors.Join(err, Unsure(dir.Close()))
}

// PublishIn is Publish in a directory that is open already. It needs no descriptor.
func PublishIn(fsys FS, dir Dir, from, to string) error {
	switch err := fsys.Rename(from, to); {
	case err == nil:
		return Unsure(dir.Sync())
	case isRefusal(err):
		return err
	default:
		return Unsure(err)
	}
}

// isRefusal reports whether a rename was turned down before it changed anything. After an I/O
// error, or an error that is not known here, the rename may have half happened.
func isRefusal(err error) bool {
	for _, refusal := range []error{fs.ErrPermission, fs.ErrNotExist, fs.ErrExist, syscall.EROFS} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	return IsFull(err) || isInUse(err)
}

// MkdirAll makes a directory and any missing parents, and makes its name
// durable, whether or not it was there before.
func MkdirAll(fsys FS, dir string) error {
	parent := filepath.Dir(dir)
	err := fsys.Mkdir(dir)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MkdirAll(fsys, parent); err == nil {
			err = fsys.Mkdir(dir)
		}
	}
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	// If we may not read the parent, we did not change it. Nor did we change a parent on a
	// read-only file system, such as squashfs, which cannot sync.
	err = fsys.SyncDir(parent)
	if existed && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)) {
		return nil
	}
	return err
}
