package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// The checkpoint is how recovery tells damage from a torn tail: it names a point
// up to which the log's own segments are known to have been synced.
//
// Its file holds two copies, which are overwritten and synced one after the other, so a crash or
// a flipped bit harms at most one copy. Writing a new file and renaming it would be as atomic,
// but needs free space. A full disk can free space only by saving a later start.
const (
	CheckpointName  = "checkpoint"
	checkpointMagic = "WCKP"
	secondCopy      = 512 // its position: in a sector of its own
)

// Checkpoint is what the file holds.
type Checkpoint struct {
	Start   int64 // the oldest retained offset
	Segment int64 // base of the segment in which Synced lies
	Synced  Mark
}

func (c Checkpoint) encode() []byte {
	return envelope.SealInts(checkpointMagic, c.Start, c.Segment, c.Synced.Offset, c.Synced.Pos, c.Synced.Time)
}

// File is the contents of a new checkpoint file.
func (c Checkpoint) File() []byte {
	file := make([]byte, secondCopy)
	copy(file, c.encode())
	return append(file, c.encode()...)
}

func decodeCheckpoint(b []byte) (Checkpoint, error) {
	f, err := envelope.OpenInts(checkpointMagic, b, 5)
	if err != nil {
		return Checkpoint{}, err
	}
	return Checkpoint{f[0], f[1], Mark{f[2], f[3], f[4]}}, nil
}

// checkpointFile is what an open log knows about its checkpoint on the disk.
type checkpointFile struct {
	// mu guards the rest. It is also held to remove segments. A segment may be removed only after
	// a start beyond it has been saved.
	mu sync.Mutex

	last  Checkpoint
	shaky bool // the first copy is on the disk, but the second may not be
	lost  bool // neither copy can be read
	// unreadable says that the file lies on a bad sector, so it is replaced and not overwritten.
	unreadable bool
	closed     bool
	failed     bool // the last save failed, so the file may hold anything
}

const unreadableCopy = "the disk cannot read one of its two copies"

// mustBeReplaced reports whether the file needs saving, even if nothing has changed.
func (file *checkpointFile) mustBeReplaced() bool { return file.lost || file.unreadable }

// ReadCheckpoint reads a partition's checkpoint. One that is missing or has no
// good copy is envelope.ErrDamaged.
func ReadCheckpoint(fsys vfs.FS, dir string) (Checkpoint, error) {
	file, err := readCheckpoint(fsys, dir)
	return file.last, err
}

func readCheckpoint(fsys vfs.FS, dir string) (*checkpointFile, error) {
	data, err := vfs.ReadFile(fsys, filepath.Join(dir, CheckpointName))
	unreadable := errors.Is(err, vfs.ErrUnreadable)
	if err != nil && !unreadable && !errors.Is(err, fs.ErrNotExist) {
		return &checkpointFile{}, err
	}
	first, err := decodeCheckpoint(data)
	second, secondErr := decodeCheckpoint(data[min(secondCopy, len(data)):])
	if errors.Is(err, envelope.ErrDamaged) {
		return &checkpointFile{last: second, lost: secondErr != nil, unreadable: unreadable}, secondErr
	}
	// The second copy is written only once the first is synced. So if the two are equal, the
	// second was written last, and may be only in the page cache.
	return &checkpointFile{last: first, shaky: secondErr != nil || first == second, unreadable: unreadable}, err
}

// save writes c. It overwrites a copy only while the other copy is on the disk.
func (file *checkpointFile) save(fsys vfs.FS, dir string, c Checkpoint) (err error) {
	defer func() { file.failed = err != nil }()
	path := filepath.Join(dir, CheckpointName)
	if file.mustBeReplaced() {
		if err = vfs.Replace(fsys, path, c.File()); err == nil {
			file.last, file.shaky, file.lost, file.unreadable = c, false, false, false
		}
		return err
	}
	f, err := fsys.Edit(path)
	if err != nil {
		file.lost = errors.Is(err, fs.ErrNotExist)
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	put := func(pos int64, c Checkpoint) error {
		if _, err := f.WriteAt(c.encode(), pos); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return vfs.Unsure(err)
		}
		file.last, file.shaky = c, pos != secondCopy
		return nil
	}
	if file.shaky {
		if err := put(secondCopy, file.last); err != nil {
			return err
		}
	}
	if err := put(0, c); err != nil {
		return err
	}
	return put(secondCopy, c)
}

// Checkpoint records the start and the stored end now, as Upkeep does within a
// second of each change. The journal then needs no batch before that end.
func (l *Log) Checkpoint() error {
	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	if !l.checkpointIsStale() {
		l.scheduler.journal.release(l.id, l.checkpoint.last.Synced.Offset)
		return nil
	}
	return l.saveCheckpoint()
}

// Flush moves the log's journalled batches into its segment, syncs that, and saves a checkpoint.
func (l *Log) Flush() error { return errors.Join(l.store(), l.Checkpoint()) }

var errUnwritable = errors.New("the segment cannot take its journalled batches")

// store writes the journalled batches to the segment, and syncs the segment.
func (l *Log) store() error {
	l.mu.Lock()
	behind := l.stored != l.journalled
	l.mu.Unlock()
	if !behind {
		return nil
	}
	l.write()
	if err := l.sync(false); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unwritable != nil {
		return fmt.Errorf("%w: %w", errUnwritable, l.unwritable)
	}
	return nil
}

// position returns the checkpoint that a save would record now, and the segment that the
// checkpoint names. The checkpoint's start is never past its end, since a crash could leave the
// segment ending there.
func (l *Log) position() (Checkpoint, *segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Checkpoint{min(l.start, l.stored.Offset), l.active.base, l.stored}, l.active.segment
}

func (l *Log) checkpointIsDue() bool {
	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	return l.checkpointIsStale()
}

// checkpointIsStale reports whether the checkpoint needs saving. It does while a segment is
// misplaced, since only a save notices that the segment has its name again. The caller holds the
// checkpoint's mu.
func (l *Log) checkpointIsStale() bool {
	now, _ := l.position()
	l.mu.Lock()
	defer l.mu.Unlock()
	return now != l.checkpoint.last || l.checkpoint.mustBeReplaced() || l.cannotCheckpoint || l.misplaced != nil
}

// saveCheckpoint writes the checkpoint. The caller holds the checkpoint's mu.
func (l *Log) saveCheckpoint() error {
	if l.failure() != nil || l.checkpoint.closed {
		return errClosed
	}
	c, active := l.position()
	err := l.checkInPlace(active)
	if err == nil {
		err = l.env.inSlot(func() error { return l.checkpoint.save(l.env.FS, l.dir, c) })
	}
	if errors.Is(err, fs.ErrNotExist) {
		l.report(misplacedCheckpoint(l.dir))
	}
	l.mu.Lock()
	l.cannotCheckpoint = err != nil
	l.mu.Unlock()
	if err != nil {
		return l.failIfUnsure(err)
	}
	l.scheduler.journal.release(l.id, c.Synced.Offset)
	return nil
}
