package vfs

import (
	"io/fs"
	"sync/atomic"
)

// A Fence is a file system that can be shut while its paths may lead into someone else's
// directory. A shut fence refuses every change by path. Files that are already open still work.
type Fence struct {
	FS
	reason atomic.Pointer[error]
}

// Shut makes every change fail with reason.
func (f *Fence) Shut(reason error) { f.reason.Store(&reason) }

// Lift undoes Shut.
func (f *Fence) Lift() { f.reason.Store(nil) }

// Err is why the fence is shut, or nil.
func (f *Fence) Err() error {
	if reason := f.reason.Load(); reason != nil {
		return *reason
	}
	return nil
}

// fenced is a fence's refusal. Its text is the reason's. It also matches fs.ErrPermission, which
// tells the caller of a rename that nothing has changed.
type fenced struct{ error }

func (e fenced) Unwrap() []error { return []error{e.error, fs.ErrPermission} }

func (f *Fence) check(op, path string) error {
	if err := f.Err(); err != nil {
		return &fs.PathError{Op: op, Path: path, Err: fenced{err}}
	}
	return nil
}

// Create implements FS.
func (f *Fence) Create(path string) (File, error) {
	if err := f.check("create", path); err != nil {
		return nil, err
	}
	return f.FS.Create(path)
}

// Edit implements FS.
func (f *Fence) Edit(path string) (File, error) {
	if err := f.check("open", path); err != nil {
		return nil, err
	}
	return f.FS.Edit(path)
}

// Mkdir implements FS.
func (f *Fence) Mkdir(path string) error {
	if err := f.check("mkdir", path); err != nil {
		return err
	}
	return f.FS.Mkdir(path)
}

// Rename implements FS.
func (f *Fence) Rename(from, to string) error {
	if err := f.check("rename", from); err != nil {
		return err
	}
	return f.FS.Rename(from, to)
}

// RemoveAll implements FS.
func (f *Fence) RemoveAll(path string) error {
	if err := f.check("remove", path); err != nil {
		return err
	}
	return f.FS.RemoveAll(path)
}
