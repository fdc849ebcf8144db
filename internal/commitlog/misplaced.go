package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs"
)

// A file that another program has removed, moved or replaced can still be written and synced,
// without an error, but what is written is lost. Checking the file before each acknowledgement
// would slow every produce. So CheckFiles looks once a second, at each file that batches go to:
//
//	an active segment          its log refuses appends until the file is back
//	the journal's active file  it is sealed, and its logs are flushed
//
// The loss of any other file costs no later batch, so the logs take turns to check those files:
//
//	a checkpoint               it is written again
//	a sealed segment           its offsets are damage
//
// CheckFiles waits for no fsync, so it goes on while Upkeep is slow or stuck.

const (
	misplacedWhat  = "it was removed or replaced while in use"
	mendedWhat     = misplacedWhat + ", and the broker has written its contents again"
	unreadableWhat = "the disk cannot read some of it, and the broker writes it again elsewhere"
)

// InspectedPerCheck is how many logs have their turn in one CheckFiles.
const InspectedPerCheck = 100

var errMisplaced = errors.New("the segment was removed or replaced while in use")

// CheckFiles looks for files that have lost their names. The scheduler's owner calls it every
// UpkeepEvery, one call at a time. If a check fails, the next call tries it again.
func (s *Scheduler) CheckFiles() {
	logs := s.openLogs()
	anyInPlace := false
	for _, l := range logs {
		if l.checkInPlace(l.activeSegment()) == nil {
			anyInPlace = true
		}
	}
	if !anyInPlace { // the whole directory has gone, and may come back unharmed
		return
	}
	if len(s.uninspected) == 0 {
		s.uninspected = logs
	}
	for range min(len(s.uninspected), InspectedPerCheck) {
		s.uninspected[0].inspect()
		s.uninspected = s.uninspected[1:]
	}
	s.journal.checkInPlace()
	if s.upkeepMu.TryLock() {
		defer s.upkeepMu.Unlock()
		s.journal.inspect()
	}
}

// AnyInPlace reports whether some log's active segment still has its name. If so, the
// directory that holds the logs is the one in which they were opened.
func (s *Scheduler) AnyInPlace() bool {
	return slices.ContainsFunc(s.openLogs(), func(l *Log) bool { return l.checkInPlace(l.activeSegment()) == nil })
}

// Abandon fails every log, so that nothing more touches files that another process now uses.
func (s *Scheduler) Abandon(cause error) {
	s.fail(cause)
	for _, l := range s.openLogs() {
		l.fail(vfs.Unsure(cause))
	}
}

// NewestSegmentPath names the file that the log writes to, or wrote to last if it is closed.
func (l *Log) NewestSegmentPath() string { return l.activeSegment().path }

func (l *Log) activeSegment() *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.active.segment
}

// checkInPlace confirms that an active segment's path still names its file.
func (l *Log) checkInPlace(s *segment) error {
	if err := l.env.cache.acquire(l.env.FS, s); err != nil {
		return err
	}
	inPlace, err := s.file.IsAt(s.path)
	if err = errors.Join(err, l.env.cache.release(s)); err != nil {
		return err
	}
	changed := l.setInPlace(s, inPlace)
	if inPlace {
		if changed {
			l.env.Logger.Info("a segment is back in its place, and is written to again", "file", s.path)
		}
		return nil
	}
	if changed {
		l.env.Logger.Error(l.misplacedSegment(s).Error())
	}
	if changed && l.env.Replicated { // the other nodes serve meanwhile, and the next start pulls the records
		l.scheduler.fail(fmt.Errorf("%s: %w", s.path, errMisplaced))
	}
	return fmt.Errorf("%s: %w", s.path, errMisplaced)
}

// setInPlace makes the log accept or refuse appends, and reports whether that is a change.
func (l *Log) setInPlace(s *segment, inPlace bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Once s is sealed or the log closed, the broker itself may have removed the file.
	if l.active.segment != s || l.closed || inPlace == (l.misplaced == nil) {
		return false
	}
	l.misplaced = nil
	if !inPlace {
		l.misplaced = errcode.New(errcode.WriteFailed, "nothing was written: %s was removed or replaced while in use", s.path)
		l.env.damaged.Store(true)
		l.requestSync() // otherwise a batch that awaits a long interval would be acknowledged much later
	}
	return true
}

func (l *Log) misplacedSegment(s *segment) Damage {
	return Damage{File: s.path, What: misplacedWhat + " (if it was moved, put it back)", Unsized: true, OnNode: l.env.Replicated}
}

// inspect looks for the log's checkpoint and its sealed segments.
func (l *Log) inspect() {
	l.inspectCheckpoint()
	l.inspectSealed()
}

// isInUse reports whether the log is open, and its directory in place. The caller holds mu.
func (l *Log) isInUse() bool { return l.refusal == nil && l.misplaced == nil }

func (l *Log) inspectCheckpoint() {
	if !l.checkpoint.mu.TryLock() { // the checkpoint is being saved, and a save notices a removal too
		return
	}
	defer l.checkpoint.mu.Unlock()
	l.mu.Lock()
	inUse, saved := l.isInUse(), !l.cannotCheckpoint
	l.mu.Unlock()
	if !inUse {
		return
	}
	if d, harmed := l.checkpoint.inspect(l.env.FS, l.dir, saved); harmed {
		l.report(d)
	}
}

func (l *Log) inspectSealed() {
	l.mu.Lock()
	segments := slices.Clone(l.segments)
	l.mu.Unlock()
	if len(segments) == 1 {
		return
	}
	names, err := l.env.FS.List(l.dir)
	if err != nil {
		return
	}
	for i, s := range segments[:len(segments)-1] {
		end := segments[i+1].base
		if _, found := slices.BinarySearch(names, filepath.Base(s.path)); !found && l.needs(s, end) {
			l.report(lostSegment(s.path, s.base, end))
		}
	}
}

// needs reports whether a sealed segment that ends at end should have its file. Before the broker
// itself removes a segment, it moves the start, replaces the segment, or closes the log.
func (l *Log) needs(s *segment, end int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isInUse() && end > l.start && l.has(s)
}

// inspect reports whether the checkpoint's file has become unreadable, or differs from what was
// last saved. If so, the next save replaces the file. If the last save failed, the file may hold
// anything.
func (file *checkpointFile) inspect(fsys vfs.FS, dir string, saved bool) (d Damage, harmed bool) {
	if file.mustBeReplaced() {
		return Damage{}, false
	}
	found, err := readCheckpoint(fsys, dir)
	if found.unreadable {
		file.unreadable = true
		return Damage{File: filepath.Join(dir, CheckpointName), What: unreadableWhat}, true
	}
	file.lost = saved && (errors.Is(err, envelope.ErrDamaged) || err == nil && found.last != file.last)
	return misplacedCheckpoint(dir), file.lost
}

func misplacedCheckpoint(dir string) Damage {
	return Damage{File: filepath.Join(dir, CheckpointName), What: mendedWhat}
}

// checkInPlace stops using an active file that has lost its name. The logs still hold that file's
// batches, and Upkeep flushes them next.
func (j *journal) checkInPlace() {
	a := j.watched.Load()
	if a == nil {
		return
	}
	// A file is sealed before the journal itself removes it.
	if inPlace, err := a.file.IsAt(a.path); err != nil || inPlace || j.watched.Load() != a {
		return
	}
	j.reportMisplaced(Damage{File: a.path, What: mendedWhat})
	j.warn("close a file of the journal", j.seal())
}

// inspect looks for the journal's checkpoint and its kept files. The caller holds upkeepMu.
func (j *journal) inspect() {
	if d, harmed := j.checkpoint.inspect(j.env.FS, j.dir, !j.checkpoint.failed); harmed {
		j.reportMisplaced(d)
	}
	j.mu.Lock()
	kept := slices.DeleteFunc(slices.Clone(j.files), func(f *journalFile) bool { return !f.kept })
	j.mu.Unlock()
	for _, f := range kept {
		if _, err := j.env.FS.Size(f.path); errors.Is(err, fs.ErrNotExist) {
			j.reportMisplaced(Damage{File: f.path, What: misplacedWhat, Unsized: true})
		}
	}
}

// reportMisplaced logs a file's loss and remembers it until the broker stops, unless it is known already.
func (j *journal) reportMisplaced(d Damage) {
	j.mu.Lock()
	known := remember(&j.misplaced, d)
	j.mu.Unlock()
	if !known {
		j.env.Logger.Error(d.Error())
	}
}
