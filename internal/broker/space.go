package broker

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// A full disk must not stop the consumers and the operator who would empty it.
// Two things keep room for them. Producers are refused below min-free; and in
// case something else fills the disk, there is a reserve (reserve.go).
type space struct {
	credit       atomic.Int64 // bytes that may be produced before the disk is measured again
	refusedUntil atomic.Int64 // monotonic; see noteWrite

	mu   sync.Mutex // guards full
	full bool
}

const maxCredit = 1 << 20

// Free is the room left on the broker's disk.
func (b *Broker) Free() (int64, error) { return b.cfg.FS.Free(b.cfg.Dir) }

// claimSpace returns an error unless a producer may write n bytes.
func (b *Broker) claimSpace(n int) error {
	if b.space.credit.Add(-int64(n)) >= 0 && !b.reserve.IsSpent() {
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
	needed := b.cfg.Limits.MinFree + b.reserve.missing()
	s.credit.Store(min(maxCredit, free-needed))
	if full := free < needed; full != s.full {
		s.full = full
		b.cfg.Logger.Warn("the disk's room has crossed min-free", "full", full, "free", free, "min_free", needed)
	}
	if s.full {
		return errcode.New(errcode.DiskFull, "disk full: %d bytes are free and min-free needs %d; free some space, and writing resumes by itself", free, needed)
	}
	if b.reserve.IsSpent() && b.running() == nil {
		if err := b.logs.InSlot(b.reserve.fill); err != nil {
			return b.diskError(err)
		}
	}
	return nil
}

// noteWrite is told how each produce ended. A disk can refuse a write with room to spare (a
// quota, no inodes), which no measurement shows. The disk then counts as full until a write
// succeeds, or for a minute, in case nobody tries again.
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

// makeReserve is the last step of opening. The broker opens on a full disk too.
func (b *Broker) makeReserve() error {
	b.tendReserve()
	if err := b.measureSpace(); err != nil {
		b.cfg.Logger.Warn("produces will be refused", "error", err)
	}
	return nil
}

// tendReserve keeps the reserve in proportion to the groups' state. It takes back spent room
// without waiting for the disk to have min-free. Otherwise the next program to write would take
// that room.
func (b *Broker) tendReserve() {
	wanted := b.reserve.sizeFor(b.offsets.StateBytes() + b.queueStateBytes())
	if b.running() != nil {
		return
	}
	err := errors.Join(b.reserve.retake(), b.reserve.shrink())
	if missing := b.reserve.missing(); missing > 0 && err == nil {
		var free int64
		if free, err = b.Free(); err == nil && free >= missing+min(wanted, b.cfg.Limits.MinFree) {
			err = b.logs.InSlot(b.reserve.fill)
		}
	}
	switch {
	case errors.Is(err, vfs.ErrUnsure):
		b.stop(err)
	case err != nil && !vfs.IsFull(err):
		b.cfg.Logger.Warn("could not resize the reserve; will try again", "error", err)
	}
}
