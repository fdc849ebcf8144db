package broker

import (
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// A full disk must not stop the consumers and the operator who would empty it.
// Two things keep room for them. Producers are refused below min-free; and in
// case something else fills the disk, a file of no other use is kept in reserve,
// and given up when a commit or a change to a topic finds no room.
type space struct {
	credit       atomic.Int64 // bytes that may be produced before the disk is measured again
	refusedUntil atomic.Int64 // monotonic; see noteWrite
	spent        atomic.Bool  // the reserve has been given up, and not made again

	mu       sync.Mutex // guards the rest, and the reserve's file
	reserved bool
	full     bool
}

const maxCredit = 1 << 20

// Free is the room left on the broker's disk.
func (b *Broker) Free() (int64, error) { return b.cfg.FS.Free(b.cfg.Dir) }

func (b *Broker) reservePath() string { return filepath.Join(b.cfg.Dir, datadir.ReserveName) }

// claimSpace reports whether a producer may write n bytes.
func (b *Broker) claimSpace(n int) error {
	if b.space.credit.Add(-int64(n)) >= 0 {
		return nil
	}
	return b.measureSpace()
}

// measureSpace returns DiskFull while producers are refused.
func (b *Broker) measureSpace() error {
	s := &b.space
	s.mu.Lock()
	defer s.mu.Unlock()
	free, err := b.Free()
	if err != nil {
		return errcode.New(errcode.WriteFailed, "cannot tell how full the disk is: %v", err)
	}
	needed := b.cfg.Limits.MinFree
	if !s.reserved {
		needed += int64(b.cfg.Limits.ReserveBytes)
	}
	s.credit.Store(min(maxCredit, free-needed))
	if full := free < needed; full != s.full {
		s.full = full
		b.cfg.Logger.Warn("the disk's room has crossed min-free", "full", full, "free", free, "min_free", needed)
	}
	if s.full {
		return errcode.New(errcode.DiskFull, "disk full: %d bytes are free and min-free needs %d; free some space, and writing resumes by itself", free, needed)
	}
	if !s.reserved && b.running() == nil {
		path := b.reservePath()
		err := vfs.WriteFile(b.cfg.FS, path, make([]byte, b.cfg.Limits.ReserveBytes))
		if err == nil {
			err = b.cfg.FS.SyncDir(b.cfg.Dir)
		}
		if err != nil {
			return b.diskError(errors.Join(err, b.cfg.FS.RemoveAll(path)))
		}
		s.reserved = true
		s.spent.Store(false)
	}
	return nil
}

// noteWrite is told how each produce ended. A disk can refuse a write with room
// to spare (a quota, no inodes), which no measurement shows. That counts as full
// until a write succeeds, or for a minute, in case nobody tries again.
func (b *Broker) noteWrite(err error) {
	until := &b.space.refusedUntil
	if errcode.Is(err, errcode.DiskFull) {
		until.Store(int64(b.cfg.Clock.Mono() + time.Minute))
	} else if err == nil && until.Load() != 0 {
		until.Store(0)
	}
}

// spaceProblem is why the disk counts as full, or nil.
func (b *Broker) spaceProblem() error {
	err := b.measureSpace()
	if err == nil && int64(b.cfg.Clock.Mono()) < b.space.refusedUntil.Load() {
		return errors.New("disk full: the last write was refused although min-free is met; check the disk's room, quota and inodes")
	}
	return err
}

// makeReserve is the last step of opening, which works on a full disk too.
func (b *Broker) makeReserve() error {
	size, err := b.cfg.FS.Size(b.reservePath())
	b.space.mu.Lock()
	b.space.reserved = err == nil && size >= int64(b.cfg.Limits.ReserveBytes)
	b.space.spent.Store(!b.space.reserved)
	b.space.mu.Unlock()
	if err := b.measureSpace(); err != nil {
		b.cfg.Logger.Warn("produces will be refused", "error", err)
	}
	return nil
}

// withReserve runs write, and if the disk is full, once more in the reserve's room.
func (b *Broker) withReserve(write func() error) error {
	err := write()
	if errors.Is(err, vfs.ErrUnsure) || !vfs.IsFull(err) && !errcode.Is(err, errcode.DiskFull) {
		return err
	}
	b.space.mu.Lock()
	b.space.reserved = false
	b.space.spent.Store(true)
	b.space.credit.Store(0)
	removeErr := b.cfg.FS.RemoveAll(b.reservePath())
	b.space.mu.Unlock()
	if removeErr != nil {
		return errors.Join(err, removeErr)
	}
	return write()
}
