package commitlog

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
)

// Upkeep is the work that no producer waits for: saving checkpoints, and moving
// batches out of the journal so that its files can go.

const (
	// UpkeepEvery is how often the scheduler's owner must call Upkeep.
	UpkeepEvery = time.Second
	// quietAfter is how long a log must go without an append before its journalled batches are
	// flushed. A busy log is flushed only when a file of the journal is sealed.
	quietAfter = 5 * time.Second
	// flushBytes is about how many bytes are flushed at once while a file of the journal is
	// emptied. The journal's own fsyncs, for which producers wait, queue behind those bytes.
	flushBytes = 1 << 20
)

// NeedsUpkeep is signalled when Upkeep should run at once, because a file of the journal is full.
func (s *Scheduler) NeedsUpkeep() <-chan struct{} { return s.journal.full }

// Upkeep does all that is due. It logs what fails, and tries that again the next time.
func (s *Scheduler) Upkeep() {
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	if s.failed.Load() {
		return
	}
	s.journal.inspect() // CheckFiles cannot inspect the journal during an upkeep, and both run once a second
	mayFlush := s.flushRule()
	s.tendLogs(mayFlush)
	err := s.tendJournal(mayFlush)
	if errors.Is(err, vfs.ErrUnsure) {
		s.fail(err)
	} else if err != nil {
		s.env.Logger.Warn("could not empty the journal", "dir", s.journal.dir, "error", err)
	}
}

// flushRule returns a function to call before each flush. The function returns false if the
// batches that are only in the journal might take more than half of the reserve's room. Those
// batches are safe in the journal, and commits need the room.
func (s *Scheduler) flushRule() (mayFlush func() bool) {
	if !s.env.isShortOfRoom() {
		return func() bool { return !s.env.isShortOfRoom() } // the reserve may be spent at any moment
	}
	const blockBytes = 4 << 10
	var needed int64
	for _, l := range s.openLogs() {
		l.mu.Lock()
		if unwritten := l.journalled.Pos - l.written.Pos; unwritten > 0 {
			needed += unwritten + blockBytes
		}
		l.mu.Unlock()
	}
	free, err := s.env.FS.Free(s.journal.dir)
	return func() bool { return err == nil && needed <= free/2 }
}

// tendLogs flushes the logs that have gone quiet, and checkpoints any other log whose segment has been synced.
func (s *Scheduler) tendLogs(mayFlush func() bool) {
	now := s.env.Clock.Mono()
	logs := slices.DeleteFunc(s.sortedLogs(), func(l *Log) bool { return !l.isQuiet(now) && !l.checkpointIsDue() })
	_ = s.InParallel(len(logs), func(i int) error { // each failure is logged
		l := logs[i]
		if mayFlush() && l.isQuiet(now) {
			l.warn("write a segment", l.Flush())
		} else {
			l.tendCheckpoint()
		}
		return nil
	})
}

// tendCheckpoint warns only of the first failure in a row, since a full copy-on-write
// disk refuses every log's checkpoint each second.
func (l *Log) tendCheckpoint() {
	l.mu.Lock()
	known := l.cannotCheckpoint
	l.mu.Unlock()
	if err := l.Checkpoint(); !known {
		l.warn("save a checkpoint", err)
	}
}

// isQuiet reports whether the log has batches to flush, and no reason to wait for more.
func (l *Log) isQuiet(now time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stored != l.synced && (now-l.latest.mono >= quietAfter || l.unwritable != nil)
}

// tendJournal drops each sealed file, once the logs that it covers are flushed. The batches of a
// log that is not open, or cannot be flushed, are first copied to a kept file. That copy never
// uses the reserve's room.
func (s *Scheduler) tendJournal(mayFlush func() bool) error {
	j := s.journal
	j.checkInPlace()      // so that a lost file is flushed in this upkeep
	if s.env.Replicated { // the node drops the files: see NodeJournal
		return j.saveCheckpoint()
	}
	err := errors.Join(j.sealIfIdle(), j.saveCheckpoint())
	for _, f := range j.sealedFiles() {
		s.flush(j.logsIn(f), mayFlush)
		if err == nil && !s.failed.Load() && !s.env.isShortOfRoom() {
			err = j.keepWhatIsNeeded(f)
		}
	}
	if errors.Is(err, vfs.ErrUnsure) || s.failed.Load() {
		return err
	}
	return errors.Join(err, s.env.withReserve(j.dropUnneeded))
}

// flush flushes those of the logs that are open.
func (s *Scheduler) flush(ids []LogID, mayFlush func() bool) {
	atOnce := int64(len(ids)) * flushBytes / int64(s.env.JournalBytes)
	_ = s.inParallel(len(ids), int(max(1, atOnce)), func(i int) error { // the journal keeps what a log could not take
		if l := s.Log(ids[i]); l != nil && mayFlush() {
			l.warn("write a segment", l.Flush())
		}
		return nil
	})
}

func (s *Scheduler) openLogs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.logs))
}

// Forget lets the journal drop the batches of logs that have been deleted for good.
func (s *Scheduler) Forget(deleted func(LogID) bool) { s.journal.forget(deleted) }

// InParallel calls do with each number below n. It runs a few at a time, since a disk serves
// several fsyncs in about the time of one. It returns the first error that is vfs.ErrUnsure, or
// else the first error.
func (s *Scheduler) InParallel(n int, do func(i int) error) error { return s.inParallel(n, n, do) }

func (s *Scheduler) inParallel(n, atOnce int, do func(i int) error) error {
	errs := make([]error, n)
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			errs[i] = do(i)
		}
	}
	if s.env.InOrder {
		atOnce = 1
	}
	var workers sync.WaitGroup
	for range min(n, atOnce, limits.Syncs/2) - 1 {
		workers.Go(work)
	}
	work()
	workers.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return errors.Is(err, vfs.ErrUnsure) }); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}
