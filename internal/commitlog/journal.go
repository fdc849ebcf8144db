package commitlog

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/vfs"
)

// The journal makes the batches of many logs durable with one fsync. It is only a temporary
// second copy. Consumers never read it, and a file is dropped only once its batches are in their
// segments too.
//
//	a round appends a frame, and syncs it                  journal.go
//	the file is full, and is sealed; another is begun      journal.go
//	the logs that it covers are flushed                    upkeep.go
//	the checkpoint moves past it, and it is dropped        journal_drop.go
//
// At most two files are in use, which bounds the time to start. Logs sync their own segments
// instead while both files are full, while the disk is full, and after a failed write.
//
// A frame is written only after the one before it is synced. So only the last frame can be torn,
// and a good frame proves that all earlier frames were once on the disk.
type journal struct {
	env  *Env
	dir  string
	full chan struct{} // signalled when a file is sealed

	// Only Upkeep and Close use the checkpoint, or move oldest.
	checkpoint *checkpointFile

	watched atomic.Pointer[activeJournal] // the same as active, for CheckFiles, which cannot wait for writeMu

	writeMu sync.Mutex     // held from beginFrame to endFrame; guards the fields from here down to mu
	active  *activeJournal // nil until a frame needs a file
	frame   frameBuilder
	term    int64         // of the next frame; 0 on one machine
	spare   bool          // a dropped file waits to be used again
	busy    bool          // a frame has been added since the last upkeep
	resumes time.Duration // monotonic; after a failed write, when to write again
	failure error         // an fsync has failed, and nothing more may be written

	mu        sync.Mutex     // guards the rest, and the fields of the files; never held across I/O
	files     []*journalFile // sorted by base; a kept file comes before the file that it was copied from
	oldest    int64          // the base of the oldest file that a start must find
	synced    Mark           // its Offset is the index of the next frame
	losses    []journalLoss  // found on opening, and not yet noted on the disk
	damage    []Damage
	unnoted   bool     // while set, no file may be dropped, or the damage would be forgotten
	misplaced []Damage // files that have lost their names in this run
}

// activeJournal is the file that frames are added to.
type activeJournal struct {
	*journalFile
	paddedFile
	tag   uint64
	pos   int64 // after the last frame
	limit int64 // the size at which it is sealed
}

// nextName is the name of a file that is being prepared, or that waits to be used again.
const nextName = "next" + vfs.TempSuffix

// CreateJournal makes an empty journal, in a directory that nothing refers to yet.
// The caller syncs the parent.
func CreateJournal(fsys vfs.FS, dir string) error {
	if err := fsys.Mkdir(dir); err != nil {
		return err
	}
	if err := vfs.WriteFile(fsys, filepath.Join(dir, CheckpointName), Checkpoint{}.File()); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// beginFrame returns an empty frame, which the caller fills and then gives to endFrame. It
// returns nil if the journal cannot take a frame now.
func (j *journal) beginFrame() *frameBuilder {
	if j.env.isShortOfRoom() { // the room is better spent on one copy of a batch than on two
		return nil
	}
	j.writeMu.Lock()
	if j.failure != nil || j.env.Clock.Mono() < j.resumes || j.active == nil && j.filesInUse() >= 2 {
		j.writeMu.Unlock()
		return nil
	}
	j.frame.reset()
	return &j.frame
}

// endFrame writes the frame and syncs it. After an error other than vfs.ErrUnsure,
// no part of the frame will ever be replayed.
func (j *journal) endFrame() error {
	defer j.writeMu.Unlock()
	if j.frame.isEmpty() {
		return nil
	}
	err := j.addFrame()
	switch {
	case errors.Is(err, vfs.ErrUnsure):
		j.failure = err
	case err != nil:
		j.resumes = j.env.Clock.Mono() + UpkeepEvery
		j.env.Logger.Warn("could not write to the journal, so each partition syncs its own segment", "dir", j.dir, "error", err)
	}
	if j.active != nil && (err != nil || j.active.pos >= j.active.limit) {
		j.warn("close a file of the journal", j.sealActive())
	}
	return err
}

func (j *journal) addFrame() error {
	if j.active == nil {
		if err := j.beginFile(); err != nil {
			return err
		}
	}
	a := j.active
	frame, data := j.frame.seal(a.tag, a.end, j.term)
	if err := a.writeAt(data, a.pos, a.limit); err != nil {
		return errors.Join(err, a.cutAndSync(j.env))
	}
	if err := j.env.timedSync(a.file); err != nil {
		return err
	}
	a.pos += frame.Size
	j.busy = true
	j.mu.Lock()
	defer j.mu.Unlock()
	a.note(frame)
	j.synced = Mark{Offset: a.end, Pos: a.pos}
	return nil
}

// cutAndSync durably removes what a failed write has left.
func (a *activeJournal) cutAndSync(env *Env) error {
	if err := env.withReserve(func() error { return a.cutTo(a.pos) }); err != nil {
		return vfs.Unsure(err)
	}
	return vfs.Unsure(a.file.Sync())
}

// beginFile makes the active file. It uses the spare if there is one: a file that is overwritten
// needs no padding with zeros, and its syncs store no metadata.
func (j *journal) beginFile() (err error) {
	fsys, temp := j.env.FS, filepath.Join(j.dir, nextName)
	a := &activeJournal{journalFile: newJournalFile(j.dir, j.synced.Offset, false), tag: newTag(), pos: journalHeaderSize}
	open := fsys.Create
	if j.spare {
		j.spare = false
		open = fsys.Edit
		if a.allocated, err = fsys.Size(temp); err != nil {
			return err
		}
	}
	free, err := fsys.Free(j.dir)
	if err != nil {
		return err
	}
	// On a small or nearly full disk, the room is better spent on segments.
	a.limit = min(int64(j.env.JournalBytes), max(a.allocated, free/8))
	if a.file, err = open(temp); err != nil {
		return err
	}
	if err = a.writeAt(journalHeader(a.base, a.tag), 0, 0); err == nil {
		err = vfs.Unsure(a.file.Sync())
	}
	if err == nil {
		err = vfs.Publish(fsys, temp, a.path)
	}
	if err != nil {
		return errors.Join(err, a.file.Close(), fsys.RemoveAll(temp))
	}
	j.active = a
	j.watched.Store(a)
	j.addFile(a.journalFile)
	return nil
}

// addFile lists a file that has just been given its name. It replaces any listed file of the same name.
func (j *journal) addFile(f *journalFile) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.files = slices.DeleteFunc(j.files, func(old *journalFile) bool { return old.path == f.path })
	j.files = append(j.files, f)
	sortJournalFiles(j.files)
}

// filesInUse counts the files that have frames and that a start would have to read in full.
func (j *journal) filesInUse() (n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, f := range j.files {
		if !f.kept && f.base >= j.oldest && f.end > f.base {
			n++
		}
	}
	return n
}

// seal ends the active file, if there is one.
func (j *journal) seal() error {
	j.writeMu.Lock()
	defer j.writeMu.Unlock()
	return j.sealActive()
}

// sealActive seals the active file. Every frame is synced already, so there is nothing to write.
// The caller holds writeMu.
func (j *journal) sealActive() error {
	a := j.active
	if a == nil {
		return nil
	}
	j.active = nil
	j.watched.Store(nil)
	signal(j.full)
	return a.file.Close()
}

func (j *journal) warn(what string, err error) {
	if err != nil {
		j.env.Logger.Warn("could not "+what, "dir", j.dir, "error", err)
	}
}
