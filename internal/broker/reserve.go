package broker

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// The reserve is a file of no other use. It is given up when something else has
// filled the disk, in two parts:
//
//	| last part | for entries: commits, outcomes and cancels |
//
// An internal log grows to twice its state and then restates it, so the part for
// entries grows with that state. The last part is only for what frees space or starts
// the broker. A program that goes on writing soon takes the room that commits have
// released, and on a copy-on-write disk retention cannot even begin without some.
type reserve struct {
	fsys vfs.FS
	path string
	base int64 // its size while the groups have little state

	wanted atomic.Int64
	spent  atomic.Bool // some of it has been given up, and not made again

	mu   sync.Mutex   // held to change the file
	held atomic.Int64 // the file's size; changes under mu
}

func newReserve(fsys vfs.FS, dir string, base int64) *reserve {
	r := &reserve{fsys: fsys, path: filepath.Join(dir, datadir.ReserveName), base: base}
	r.wanted.Store(base)
	return r
}

// find takes over the file that an earlier run left, if there is one.
func (r *reserve) find() {
	size, err := r.fsys.Size(r.path)
	if err == nil {
		r.held.Store(size)
	}
	r.spent.Store(r.held.Load() < r.base)
}

// IsSpent reports whether the disk's room may be the reserve's.
func (r *reserve) IsSpent() bool { return r.spent.Load() }

func (r *reserve) missing() int64 { return max(0, r.wanted.Load()-r.held.Load()) }

// sizeFor sets the size that the file should have, given that of the groups' state, and
// returns it. A cycle of the logs takes twice the state; the rest lets the state grow.
// The size moves in steps, so that the file is seldom written.
func (r *reserve) sizeFor(state int64) int64 {
	step := max(1, r.base/4)
	wanted := r.base + 3*state/step*step
	r.wanted.Store(wanted)
	return wanted
}

// SpendOnEntries runs write, and if the disk is full, once more in all but the last part's room.
func (r *reserve) SpendOnEntries(write func() error) error {
	return r.retry(write(), r.base/8, write)
}

// Spend is SpendOnEntries, and if that is not enough, runs write a third time with the file gone.
func (r *reserve) Spend(write func() error) error {
	return r.retry(r.SpendOnEntries(write), 0, write)
}

// retry follows a write that ended with err. If that was for lack of room, it keeps
// only so many bytes and runs the write again.
func (r *reserve) retry(err error, keep int64, write func() error) error {
	if errors.Is(err, vfs.ErrUnsure) || !vfs.IsFull(err) && !errcode.Is(err, errcode.DiskFull) {
		return err
	}
	r.mu.Lock()
	r.spent.Store(true)
	cutErr := r.cutTo(keep)
	if cutErr != nil { // a removal needs neither room nor a descriptor
		cutErr = r.cutTo(0)
	}
	r.mu.Unlock()
	if cutErr != nil {
		return errors.Join(err, cutErr)
	}
	return write()
}

// shrink gives back what the groups' state has long ceased to need.
func (r *reserve) shrink() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wanted := r.wanted.Load(); r.held.Load() > 2*wanted {
		return r.cutTo(wanted)
	}
	return nil
}

// cutTo needs mu. At 0 it removes the file, which frees an inode too.
func (r *reserve) cutTo(size int64) (err error) {
	switch {
	case size == 0:
		err = r.fsys.RemoveAll(r.path)
	case size >= r.held.Load():
		return nil
	default:
		var f vfs.File
		if f, err = r.fsys.Edit(r.path); err == nil {
			err = errors.Join(f.Truncate(size), f.Close())
		}
	}
	if err == nil {
		r.held.Store(size)
	}
	return err
}

// fill brings the file to the size that is wanted.
func (r *reserve) fill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, wanted := r.held.Load(), r.wanted.Load()
	f, err := r.fsys.Edit(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		held = 0
		r.held.Store(0)
		f, err = r.fsys.Create(r.path)
	}
	if err != nil {
		return err
	}
	// The bytes are random, since zeros take no room on a disk that compresses.
	if _, err := io.CopyN(io.NewOffsetWriter(f, held), rand.Reader, max(0, wanted-held)); err != nil {
		return errors.Join(err, f.Truncate(held), f.Close())
	}
	r.held.Store(max(held, wanted))
	r.spent.Store(false)
	if err := errors.Join(vfs.Unsure(f.Sync()), f.Close()); err != nil || held > 0 {
		return err
	}
	return r.fsys.SyncDir(filepath.Dir(r.path))
}
