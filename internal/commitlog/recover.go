package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Recovery takes the same steps after a crash and after a clean stop:
//
//  1. NewScheduler takes a survey of the journal (journal_survey.go).
//  2. Open takes a survey of a log's newest segment (survey.go). Damage is reported,
//     and left where it is. A torn tail is cut off.
//  3. Replay gives each log the journal's batches that follow its end (replay.go).
//  4. Only then does the broker read a log, or compare a commit with its end.
//
// In the first two steps, data that is not known to be synced is written again and synced before
// anyone may read it. After a kill such data may be only in the page cache, and after a failed
// fsync its pages may even be marked clean.

// Create makes an empty partition, in a directory that nothing refers to yet.
// The caller syncs the parent.
func Create(fsys vfs.FS, dir string) error {
	if err := fsys.Mkdir(dir); err != nil {
		return err
	}
	at := Mark{Pos: SegmentHeaderSize}
	if err := vfs.WriteFile(fsys, SegmentPath(dir, 0), SegmentHeader(at)); err != nil {
		return err
	}
	if err := vfs.WriteFile(fsys, filepath.Join(dir, CheckpointName), Checkpoint{Synced: at}.File()); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// Open recovers a partition's own files. The caller must call Replay next. Damage does not make
// Open fail, and is listed by Damage.
func (s *Scheduler) Open(id LogID, dir string, topic settings.Topic) (*Log, error) {
	l := newLog(s, id, dir, topic)
	if err := l.recover(); err != nil {
		if l.active != nil {
			err = errors.Join(err, l.closeSegments())
		}
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	if s.env.Replicated {
		l.recallProducers()
	}
	s.add(l)
	l.recountProducers()
	return l, nil
}

func (l *Log) recover() error {
	var first, last moment // of the newest segment's batches
	survey, err := TakeSurvey(l.env.FS, l.dir, NewestSegment, func(header record.Batch, _ int64, _ *Scanner) error {
		l.producers.add(header, true)
		last = moment{wall: header.Time()}
		first = cmp.Or(first, last)
		return nil
	})
	if err != nil {
		return err
	}
	end := survey.resumesAt()
	l.checkpoint = survey.checkpointFile
	// Only another partition's checkpoint could put the start past the end.
	l.marks = marksAt(min(survey.Checkpoint.Start, end.Offset), end)
	if l.env.Replicated && survey.CheckpointLost && l.start > 0 {
		// The oldest segments may have been lost too. The node's manifest has the true start.
		l.report(lostOldest(l.dir, 0, l.start))
		l.start = 0
	}
	l.advanceRing()
	l.checkOrder()
	l.reportFindings(survey.Findings)

	for _, path := range survey.superseded {
		if err := l.env.FS.RemoveAll(path); err != nil {
			return err
		}
	}
	if err := l.env.inSlot(func() error { return tidyDir(l.env.FS, l.dir, l.checkpoint.lost) }); err != nil {
		return err
	}
	if err := l.noteUnsizedDamage(survey.Findings); err != nil {
		return err
	}
	if err := l.openSegments(survey); err != nil {
		return err
	}
	if survey.continues() {
		l.active.first, l.active.last = first, last
	}

	// A checkpoint that is only behind is left to Upkeep, which spares a start two fsyncs for each log.
	l.scheduler.journal.release(l.id, survey.Checkpoint.Synced.Offset)
	// The log can go on without either of these steps, so a full disk does not stop it from opening.
	err = l.Prune()
	if len(survey.Findings) > 0 {
		err = errors.Join(err, l.Checkpoint())
	}
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	l.warn("save a checkpoint", err)
	return nil
}

// tidyDir clears away what a crash left half made, and makes the other names durable.
func tidyDir(fsys vfs.FS, dir string, checkpointLost bool) error {
	if checkpointLost { // the whole directory may be gone too
		if err := vfs.MkdirAll(fsys, dir); err != nil {
			return err
		}
	}
	names, err := fsys.List(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !strings.HasSuffix(name, vfs.TempSuffix) {
			continue
		}
		if err := fsys.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return fsys.SyncDir(dir)
}

// openSegments opens the surveyed segments, and makes the newest the active one. If the newest is
// gone or unreadable, the log goes on in a new one.
func (l *Log) openSegments(survey *Survey) (err error) {
	for _, s := range survey.Segments {
		l.segments = append(l.segments, &segment{base: s.Begin.Offset, path: s.Path, size: s.Size})
	}
	if survey.Newest != nil && survey.Newest.unreadable {
		if err := l.sealUnreadable(survey); err != nil {
			return err
		}
	}
	if !survey.continues() {
		if l.active, err = createSegment(l.env, l.dir, survey.resumesAt()); err != nil {
			return err
		}
		l.segments = append(l.segments, l.active.segment)
		return nil
	}
	f, err := l.env.FS.Edit(survey.Newest.Path)
	if err != nil {
		return err
	}
	l.active = activate(&l.env.cache, l.segments[len(l.segments)-1], f, survey.Newest.index, survey.End)
	if err := l.secureTail(survey); err != nil {
		return err
	}
	return checkTail(f, survey)
}

// secureTail makes the disk agree with what the survey saw: the batches from the checkpoint to
// the end of the log are there, and nothing is after them. If the cut were not durable, a stale
// batch could come back behind a new one of the same length.
func (l *Log) secureTail(survey *Survey) error {
	file := l.active.file
	sc := NewScanner(file, survey.Synced, survey.End)
	defer sc.Close()
	if err := sc.Copy(io.NewOffsetWriter(file, survey.Synced.Pos), survey.Synced.Pos, survey.End.Pos); err != nil {
		return err
	}
	if survey.Newest.Size > survey.End.Pos {
		l.logTornTail(survey)
		if err := l.active.truncate(); err != nil {
			return err
		}
	}
	return l.env.inSlot(func() error { return vfs.Unsure(file.Sync()) })
}

// logTornTail logs the tail that is about to be cut off, unless it is only the padding of zeros.
func (l *Log) logTornTail(survey *Survey) {
	if survey.Torn > 0 {
		l.env.Logger.Warn("cut a torn tail, which was never known to be synced",
			"file", survey.Newest.Path, "position", survey.End.Pos, "bytes", survey.Torn, "offset", survey.End.Offset)
	}
}

// checkTail confirms that what was written again is what the survey saw. Pages
// that a failed fsync marked clean can be evicted between the two readings.
func checkTail(f io.ReaderAt, survey *Survey) error {
	sc := NewScanner(f, survey.Synced, survey.End)
	defer sc.Close()
	for !sc.Done() {
		if sc.Next() == nil {
			return cmp.Or(sc.Err(), fmt.Errorf("%s changed while it was being recovered: start again", survey.Newest.Path))
		}
	}
	return nil
}

func (l *Log) reportFindings(findings []Finding) {
	for _, f := range findings {
		switch f.Kind {
		case LostCheckpoint:
			f.What += ", so the newest segment could not be checked against it"
		case LostOldest:
			// A ring's start can be ahead of the stored start, and so past the lost offsets.
			if l.start >= f.To {
				continue
			}
			f.From = l.start
		}
		l.report(f.Damage)
	}
}
