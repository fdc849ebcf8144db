package commitlog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/vfs"
)

// How a file leaves the journal. Only Upkeep and Close do this, one at a time.

// idleBytes is the size of the largest file that an idle journal may keep.
const idleBytes = 1 << 20

// release records that a log's checkpoint covers all its batches before offset.
func (j *journal) release(id LogID, offset int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.files {
		if f.needed[id] <= offset {
			delete(f.needed, id)
		}
	}
}

func (j *journal) forget(deleted func(LogID) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.files {
		maps.DeleteFunc(f.needed, func(id LogID, _ int64) bool { return deleted(id) })
	}
}

// logsIn lists the logs that still need a file.
func (j *journal) logsIn(f *journalFile) []LogID {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Collect(maps.Keys(f.needed))
}

// sealedFiles lists all files but the active one.
func (j *journal) sealedFiles() []*journalFile {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.files), func(f *journalFile) bool {
		return j.active != nil && f == j.active.journalFile
	})
}

// sealIfIdle frees the disk space and the memory of a journal that is not being used.
func (j *journal) sealIfIdle() error {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	idle := !j.busy
	j.busy = false
	if idle {
		j.frame = frameBuilder{}
	}
	a := j.active
	if a != nil && idle && (j.spare || a.allocated > idleBytes) && len(j.logsIn(a.journalFile)) == 0 {
		return j.sealActive()
	}
	return nil
}

// keepWhatIsNeeded copies the runs that are still needed to a kept file. So a log
// that cannot take its batches loses none, and does not hold up the other logs.
func (j *journal) keepWhatIsNeeded(f *journalFile) error {
	j.mu.Lock()
	needed := maps.Clone(f.needed)
	j.mu.Unlock()
	if f.kept || len(needed) == 0 {
		return nil
	}
	kept, fsys := newJournalFile(j.dir, f.base, true), j.env.FS
	temp := kept.path + vfs.TempSuffix
	file, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	err = j.copyRuns(io.NewOffsetWriter(file, 0), kept, f, needed)
	if err == nil {
		err = j.env.inSlot(func() error { return vfs.Unsure(file.Sync()) })
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = j.env.inSlot(func() error { return vfs.Publish(fsys, temp, kept.path) })
	}
	if err != nil {
		return errors.Join(err, fsys.RemoveAll(temp))
	}
	j.addFile(kept)
	j.env.Logger.Warn("kept records that their partitions cannot take yet", "file", kept.path, "partitions", len(needed))
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(kept.needed, func(id LogID, _ int64) bool { return f.needed[id] == 0 }) // released meanwhile
	clear(f.needed)
	return nil
}

// copyRuns copies the needed runs into a kept file. It fails if a log's last run can no longer be
// read. The copy would not show that loss, so the original file must stay, for the next start to
// find its damage.
func (j *journal) copyRuns(w io.Writer, kept, from *journalFile, needed map[LogID]int64) error {
	tag := newTag()
	if _, err := w.Write(journalHeader(kept.base, tag)); err != nil {
		return err
	}
	var builder frameBuilder
	err := from.eachFrame(j.env.FS, from.end, func(frame Frame) error {
		builder.reset()
		for run := range frame.Runs() {
			if _, ok := needed[run.Log]; ok {
				copy(builder.add(run.Log, run.End, len(run.data)), run.data)
			}
		}
		if builder.isEmpty() {
			return nil
		}
		copied, data := builder.seal(tag, frame.Index, frame.Term)
		kept.note(copied)
		_, err := w.Write(data)
		return err
	})
	if err == nil && !maps.Equal(kept.needed, needed) {
		return fmt.Errorf("%s has lost frames since they were synced", from.path)
	}
	return err
}

// dropUnneeded drops the sealed files that no log needs. The checkpoint moves past a file before
// the file is dropped, so a missing file is always damage.
func (j *journal) dropUnneeded() error {
	if noted, err := j.noteDamage(); !noted {
		return err
	}
	sealed := j.sealedFiles()
	j.mu.Lock()
	oldest := j.synced.Offset
	var unneeded []*journalFile
	for _, f := range j.files {
		switch {
		case len(f.needed) == 0 && slices.Contains(sealed, f) && (f.kept || f.base <= oldest):
			unneeded = append(unneeded, f)
		case !f.kept:
			oldest = min(oldest, f.base)
		}
	}
	j.mu.Unlock()
	if len(unneeded) == 0 && oldest == j.oldest {
		return nil
	}
	if err := j.saveCheckpointFrom(oldest); err != nil {
		return err
	}
	for _, f := range unneeded {
		if err := j.drop(f); err != nil {
			return err
		}
	}
	return j.removeSpareIfIdle()
}

// drop removes a file, or makes it the spare if the journal is in use and has no spare.
func (j *journal) drop(f *journalFile) error {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	if !j.holds(f) { // f had no frames, and a new file has taken its name
		return nil
	}
	var err error
	if !j.spare && j.active != nil && !f.kept && !f.unreadable && f.end > f.base {
		err = j.env.FS.Rename(f.path, filepath.Join(j.dir, nextName))
		j.spare = err == nil
	} else {
		err = j.env.FS.RemoveAll(f.path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.files = slices.DeleteFunc(j.files, func(other *journalFile) bool { return other == f })
	return nil
}

func (j *journal) holds(f *journalFile) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Contains(j.files, f)
}

// removeSpareIfIdle removes the spare file, unless the journal has an active file.
func (j *journal) removeSpareIfIdle() error {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	if !j.spare || j.active != nil {
		return nil
	}
	j.spare = false
	return j.env.FS.RemoveAll(filepath.Join(j.dir, nextName))
}

// saveCheckpoint records how far the journal is synced, if that has changed.
func (j *journal) saveCheckpoint() error {
	if j.position(j.oldest) == j.checkpoint.last && !j.checkpoint.mustBeReplaced() {
		return nil
	}
	if noted, err := j.noteDamage(); !noted {
		return err
	}
	return j.saveCheckpointFrom(j.oldest)
}

// saveCheckpointFrom is saveCheckpoint, and also records that a start must find every file from
// the index oldest on.
func (j *journal) saveCheckpointFrom(oldest int64) error {
	err := j.env.inSlot(func() error {
		if j.checkpoint.lost { // the whole directory may be gone too
			if err := vfs.MkdirAll(j.env.FS, j.dir); err != nil {
				return err
			}
		}
		return j.checkpoint.save(j.env.FS, j.dir, j.position(oldest))
	})
	if errors.Is(err, fs.ErrNotExist) {
		j.reportMisplaced(misplacedCheckpoint(j.dir))
	}
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.oldest = oldest
	return nil
}

// position is the journal's checkpoint. It has the form of a partition's, with
// files for segments and the indexes of frames for offsets.
func (j *journal) position(oldest int64) Checkpoint {
	j.mu.Lock()
	defer j.mu.Unlock()
	c := Checkpoint{Start: oldest, Segment: j.synced.Offset, Synced: Mark{Offset: j.synced.Offset}}
	for _, f := range j.files {
		if !f.kept && f.base >= oldest && f.base < f.end && f.end == j.synced.Offset {
			c.Segment, c.Synced = f.base, j.synced
		}
	}
	return c
}
