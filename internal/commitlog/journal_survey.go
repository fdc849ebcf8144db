package commitlog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// A survey of the journal reads its files and changes nothing. As for a partition, recovery,
// `weir verify` and `weir repair` all act on the same survey.
//
// A frame is known to have been synced if the checkpoint says so, or if a later frame or file
// exists. If such a frame is bad or missing, that is damage. Any other bad frame is the last, and
// is torn: none of its batches was acknowledged. A frame that the disk cannot read is damage
// wherever it is, since it may be whole.

// JournalSurvey is what the journal's files hold.
type JournalSurvey struct {
	fsys       vfs.FS
	dir        string
	checkpoint *checkpointFile
	files      []*journalFile
	oldest     int64
	next       int64 // the index after the last frame that counts

	newest *journalFile // or nil
	last   Frame        // the place of the last frame in newest; its runs are gone

	losses []journalLoss
	noted  []Damage // found at an earlier start, and not yet repaired
}

// SurveyJournal reads the journal. An error means that the files could not be examined, and never
// stands for damage.
func SurveyJournal(fsys vfs.FS, dir string) (*JournalSurvey, error) {
	v := &JournalSurvey{fsys: fsys, dir: dir}
	if err := v.list(); err != nil {
		return nil, err
	}
	v.next = v.oldest
	for i, f := range v.files {
		var err error
		switch {
		case f.kept:
			err = readJournalFile(fsys, f.path, func(r *frameReader, badHeader bool) error {
				v.noteHeader(f, badHeader)
				v.readKept(f, r)
				return nil
			})
		case f.base >= v.oldest: // an older file was about to be dropped
			v.skipTo(f.base, dir)
			err = readJournalFile(fsys, f.path, func(r *frameReader, badHeader bool) error {
				v.noteHeader(f, badHeader)
				v.readFrames(f, r, v.successorOf(i))
				f.unreadable = r.file.Err() != nil
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	if v.newest == nil || v.newest.base < v.checkpoint.last.Segment {
		v.skipTo(v.checkpoint.last.Synced.Offset, dir)
	} else {
		v.skipTo(v.checkpoint.last.Synced.Offset, v.newest.path)
	}
	return v, nil
}

// list reads the journal's small files, and lists the files of frames. A missing directory counts as empty.
func (v *JournalSurvey) list() (err error) {
	path := filepath.Join(v.dir, CheckpointName)
	if v.checkpoint, err = readCheckpoint(v.fsys, v.dir); err != nil && !errors.Is(err, envelope.ErrDamaged) {
		return fmt.Errorf("%s: %w", path, err)
	}
	if v.noted, err = readDamageNote(v.fsys, v.dir); err != nil {
		return err
	}
	names, err := v.fsys.List(v.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range names {
		if f, ok := parseJournalName(v.dir, name); ok {
			v.files = append(v.files, f)
		}
	}
	sortJournalFiles(v.files)
	v.oldest = v.checkpoint.last.Start
	if !v.checkpoint.lost {
		if v.checkpoint.unreadable {
			v.losses = append(v.losses, journalLoss{file: path, what: unreadableCopy})
		}
		return nil
	}
	first := slices.IndexFunc(v.files, func(f *journalFile) bool { return !f.kept })
	if first < 0 {
		v.lose(v.dir, "its checkpoint is bad or missing, and it has no file of records")
		return nil
	}
	v.oldest = v.files[first].base
	v.losses = append(v.losses, journalLoss{file: path, what: "it is bad or missing, so the journal could not be checked against it"})
	return nil
}

func sortJournalFiles(files []*journalFile) {
	slices.SortFunc(files, func(a, b *journalFile) int {
		return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(b.path, a.path)) // ".kept" comes first
	})
}

// successorOf is the index at which the ith file must end, or NoLimit if it is the newest.
func (v *JournalSurvey) successorOf(i int) int64 {
	for _, f := range v.files[i+1:] {
		if !f.kept {
			return f.base
		}
	}
	return NoLimit
}

func (v *JournalSurvey) noteHeader(f *journalFile, bad bool) {
	if bad {
		v.losses = append(v.losses, journalLoss{file: f.path, what: "its header is bad"})
	}
}

// readFrames reads a file whose frames are numbered without a break, up to successor.
func (v *JournalSurvey) readFrames(f *journalFile, r *frameReader, successor int64) {
	v.newest, v.last = f, Frame{}
	for v.next < successor {
		frame, ok := r.next(v.next)
		if !ok || frame.Index >= successor {
			break
		}
		v.skipTo(frame.Index, f.path)
		mayBeTorn := successor == NoLimit && frame.Index >= v.checkpoint.last.Synced.Offset && !r.file.Unreadable(frame.Pos, frame.Pos+frame.Size)
		if !frame.Intact && mayBeTorn {
			if _, followed := r.next(frame.Index + 1); !followed {
				return // the frame is torn
			}
			r.pos = frame.Pos // read the frame again, since looking ahead reused its memory
			if frame, ok = r.next(frame.Index); !ok {
				return
			}
		}
		v.accept(f, frame)
		v.next, v.last = f.end, Frame{Pos: frame.Pos, Size: frame.Size, Index: frame.Index, Intact: frame.Intact}
	}
	if successor != NoLimit {
		v.skipTo(successor, f.path)
	} else if end := max(journalHeaderSize, v.last.Pos+v.last.Size); r.stoppedByDisk(end) {
		v.lose(f.path, fmt.Sprintf("the disk cannot read what follows byte %d", end))
	}
}

// readKept reads a file that was synced in full before it had a name.
func (v *JournalSurvey) readKept(f *journalFile, r *frameReader) {
	for r.pos < r.size {
		from, to := r.pos, r.size
		frame, ok := r.next(f.end)
		if ok {
			to = frame.Pos
		}
		if to > from {
			v.lose(f.path, fmt.Sprintf("bytes %d to %d are bad", from, to-1))
		}
		if !ok {
			return
		}
		v.accept(f, frame)
	}
}

// accept records a frame that was synced.
func (v *JournalSurvey) accept(f *journalFile, frame Frame) {
	f.note(frame)
	for _, loss := range v.losses {
		loss.noteLater(frame)
	}
	if frame.Intact {
		return
	}
	loss := journalLoss{file: f.path, what: fmt.Sprintf("the journal's frame at bytes %d to %d is bad", frame.Pos, frame.Pos+frame.Size-1)}
	for run := range frame.Runs() {
		if !run.isWhole() {
			loss.harmed = append(loss.harmed, run.Log)
		}
	}
	v.losses = append(v.losses, loss)
}

// skipTo skips the synced frames before index, which are missing from file.
func (v *JournalSurvey) skipTo(index int64, file string) {
	if index > v.next {
		v.lose(file, fmt.Sprintf("the journal's frames %d to %d are bad or missing", v.next, index-1))
		v.next = index
	}
}

// lose notes a loss that could have harmed any log.
func (v *JournalSurvey) lose(file, what string) {
	if len(v.losses) < maxDamage {
		v.losses = append(v.losses, journalLoss{file: file, what: what, cleared: map[LogID]bool{}})
	}
}

// Damage describes all the damage. names has the name of the topic of every log that exists.
func (v *JournalSurvey) Damage(names map[LogID]string) []Damage {
	return describeLosses(v.noted, v.losses, names)
}

// EachRun calls visit with every run that a start would replay, in order.
func (v *JournalSurvey) EachRun(visit func(Run) error) error {
	for _, f := range v.files {
		if err := f.eachRun(v.fsys, f.end, visit); err != nil {
			return err
		}
	}
	return nil
}
