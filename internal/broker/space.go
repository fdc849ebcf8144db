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
func (st *Storage) Free() (int64, error) { return st.cfg.FS.Free(st.cfg.Dir) }

// claimSpace returns an error unless a producer may write n bytes.
func (st *Storage) claimSpace(n int) error {
	if st.space.credit.Add(-int64(n)) >= 0 && !st.reserve.IsSpent() {
		return nil
	}
	return st.measureSpace()
}

// measureSpace returns DiskFull while producers are refused.
func (st *Storage) measureSpace() error {
	s := &st.space
	s.mu.Lock()
	defer s.mu.Unlock()
	free, err := st.Free()
	if err != nil {
		return errcode.New(errcode.WriteFailed, "cannot tell how full the disk is: %v", err)
	}
	needed := st.cfg.Limits.MinFree + st.reserve.missing()
	s.credit.Store(min(maxCredit, free-needed))
	if full := free < needed; full != s.full {
		s.full = full
		st.cfg.Logger.Warn("the disk's room has crossed min-free", "full", full, "free", free, "min_free", needed)
	}
	if s.full {
		return errcode.New(errcode.DiskFull, "disk full: %d bytes are free and min-free needs %d; free some space, and writing resumes by itself", free, needed)
	}
	if st.reserve.IsSpent() && st.running() == nil {
		if err := st.logs.InSlot(st.reserve.fill); err != nil {
			return st.diskError(err)
		}
	}
	return nil
}

// claimSpace is the storage's claimSpace, and in a cluster also returns DiskFull while a follower's
// disk is below its own min-free.
func (b *Broker) claimSpace(n int) error {
	if err := b.Storage.claimSpace(n); err != nil || b.leadership == nil || b.followersCredit.Add(-int64(n)) >= 0 {
		return err
	}
	return b.measureFollowers()
}

func (b *Broker) measureFollowers() error {
	if b.leadership == nil {
		return nil
	}
	spare, node := b.leadership.Spare()
	b.followersCredit.Store(min(maxCredit, spare))
	if full := spare < 0; b.followerIsFull.Swap(full) != full {
		b.cfg.Logger.Warn("a follower's disk has crossed min-free", "full", full, "node", node)
	}
	if spare < 0 {
		return errcode.New(errcode.DiskFull, "disk full: node %s is below its min-free; free some space there, and writing resumes by itself", node)
	}
	return nil
}

// noteWrite is told how each produce ended. A disk can refuse a write with room to spare (a
// quota, no inodes), which no measurement shows. The disk then counts as full until a write
// succeeds, or for a minute, in case nobody tries again.
func (st *Storage) noteWrite(err error) {
	until := &st.space.refusedUntil
	if errcode.Is(err, errcode.DiskFull) {
		until.Store(int64(st.cfg.Clock.Mono() + time.Minute))
	} else if err == nil && until.Load() != 0 {
		until.Store(0)
	}
}

// spaceProblem is why the disk counts as full, or nil.
func (st *Storage) spaceProblem() error {
	err := st.measureSpace()
	if err == nil && int64(st.cfg.Clock.Mono()) < st.space.refusedUntil.Load() {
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
	b.resizeReserve(b.reserve.sizeFor(b.offsets.StateBytes() + b.queueStateBytes()))
}

func (st *Storage) resizeReserve(wanted int64) {
	if st.running() != nil {
		return
	}
	err := errors.Join(st.reserve.retake(), st.reserve.shrink())
	if missing := st.reserve.missing(); missing > 0 && err == nil {
		var free int64
		if free, err = st.Free(); err == nil && free >= missing+min(wanted, st.cfg.Limits.MinFree) {
			err = st.logs.InSlot(st.reserve.fill)
		}
	}
	switch {
	case errors.Is(err, vfs.ErrUnsure):
		st.stop(err)
	case err != nil && !vfs.IsFull(err):
		st.cfg.Logger.Warn("could not resize the reserve; will try again", "error", err)
	}
}
