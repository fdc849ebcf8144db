package broker

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// The reserve is a file that only holds disk space. When something else has filled the disk, the
// broker gives up that space, in two parts:
//
//	| last part | for entries: commits, outcomes and cancels |
//
// An internal log grows to twice its state and then restates it, so the part for entries grows
// with that state. The last part is only for a write that frees space or starts the broker. A
// program that goes on writing soon takes the room that commits have released, and on a
// copy-on-write disk retention cannot even begin without some room. So the last part is only
// lent, and taken back as soon as the write is done.
type reserve struct {
	fsys vfs.FS
	path string
	base int64 // the file's size while the groups have little state

	wanted atomic.Int64
	spent  atomic.Bool // some of the file has been given up, and not made again

	mu        sync.Mutex   // held to change the file; guards borrowers and existed
	borrowers int          // writes that are running in the last part's room
	existed   bool         // a loan has found the file; a directory that is still being made must not get one
	held      atomic.Int64 // the file's size; changes under mu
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

// IsSpent reports whether the disk's free room may be room that the reserve gave up.
func (r *reserve) IsSpent() bool { return r.spent.Load() }

func (r *reserve) missing() int64 { return max(0, r.wanted.Load()-r.held.Load()) }

// sizeFor sets the size that the file should have, given the size of the groups' state, and
// returns it. A cycle of the logs takes twice the state; the rest lets the state grow. The size
// moves in steps, so that the file is seldom written.
func (r *reserve) sizeFor(state int64) int64 {
	step := max(1, r.base/4)
	wanted := r.base + 3*state/step*step
	r.wanted.Store(wanted)
	return wanted
}

func (r *reserve) lastPart() int64 { return r.base / 8 }

func wantsRoom(err error) bool {
	return !errors.Is(err, vfs.ErrUnsure) && (vfs.IsFull(err) || errcode.Is(err, errcode.DiskFull))
}

// SpendOnEntries runs write. If the disk is full, it gives up all of the reserve except the last
// part, and runs write again.
func (r *reserve) SpendOnEntries(write func() error) error {
	err := write()
	if !wantsRoom(err) {
		return err
	}
	r.mu.Lock()
	r.spent.Store(true)
	hadMore := r.held.Load() > r.lastPart()
	cutErr := r.cutTo(r.lastPart())
	r.mu.Unlock()
	if cutErr == nil {
		err = write()
	}
	// Truncating needs a descriptor, and on btrfs it frees nothing if the file lies in one extent.
	if cutErr != nil || hadMore && wantsRoom(err) {
		return r.lend(write)
	}
	return err
}

// Spend is like SpendOnEntries. If that frees too little, Spend removes the whole file and runs write again.
func (r *reserve) Spend(write func() error) error {
	if err := r.SpendOnEntries(write); !wantsRoom(err) {
		return err
	}
	return r.lend(write)
}

// lend removes the file while write runs. Removing it frees an inode too.
func (r *reserve) lend(write func() error) error {
	r.mu.Lock()
	r.borrowers++
	r.spent.Store(true)
	r.existed = r.existed || r.held.Load() > 0
	existed := r.existed
	err := r.cutTo(0)
	r.mu.Unlock()
	if err == nil {
		err = write()
	}
	r.mu.Lock()
	r.borrowers--
	r.mu.Unlock()
	if existed {
		_ = r.retake() // the write's outcome stands; the broker retakes the room again within a second, and reports a failure then
	}
	return err
}

// retake takes as much of the last part's room as there is. It does not ask how much
// is free, since btrfs counts a removed file's room only after a while.
func (r *reserve) retake() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.borrowers > 0 || r.held.Load() >= r.lastPart() {
		return nil
	}
	f, err := r.open()
	if err != nil {
		return err
	}
	return errors.Join(r.extend(f, r.lastPart()), f.Close())
}

// shrink gives back room that the groups' state has not needed for a long time.
func (r *reserve) shrink() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if wanted := r.wanted.Load(); r.held.Load() > 2*wanted {
		return r.cutTo(wanted)
	}
	return nil
}

// cutTo truncates the file, or removes it if size is 0. The caller holds mu.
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

// fill brings the file to the size that is wanted. During a loan the disk counts as full, however
// much it says is free, because the borrower needs the room or the inode that fill would take.
func (r *reserve) fill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.borrowers > 0 {
		return &fs.PathError{Op: "write", Path: r.path, Err: syscall.ENOSPC}
	}
	f, err := r.open()
	if err != nil {
		return err
	}
	// Each part is synced by itself, so that it gets extents of its own.
	for _, size := range []int64{r.lastPart(), r.wanted.Load()} {
		held := r.held.Load()
		if err := r.extend(f, size); err != nil {
			r.held.Store(held)
			return errors.Join(err, f.Truncate(held), f.Close())
		}
		if err := f.Sync(); err != nil {
			return errors.Join(vfs.Unsure(err), f.Close())
		}
	}
	r.spent.Store(false)
	return errors.Join(f.Close(), r.fsys.SyncDir(filepath.Dir(r.path)))
}

// open opens the file. The caller holds mu.
func (r *reserve) open() (vfs.File, error) {
	f, err := r.fsys.Edit(r.path)
	if errors.Is(err, fs.ErrNotExist) {
		r.held.Store(0)
		return r.fsys.Create(r.path)
	}
	return f, err
}

// extend grows the file to size. It writes random bytes, since zeros take no room on a disk that
// compresses. The caller holds mu.
func (r *reserve) extend(f vfs.File, size int64) error {
	held := r.held.Load()
	n, err := io.CopyN(io.NewOffsetWriter(f, held), rand.Reader, max(0, size-held))
	r.held.Store(held + n)
	return err
}
