package commitlog

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Recovery. Opening is one path, after a crash or not, and reads only the newest
// segment, which the checkpoint divides in two:
//
//	| header | known to be synced | perhaps synced, perhaps torn | zeros |
//	                              ^ checkpoint
//
// A bad byte on the left is damage: it is reported and left where it is. The
// first bad byte on the right ends the log, and is cut off with all after it.
// "A good batch follows, so this is damage" would be wrong, as unsynced sectors
// reach the disk in any order.
//
// After a kill, the right side may be in the page cache alone, and after a
// failed fsync its pages may even be marked clean. So before anyone may read it,
// it is written again and synced.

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
	return vfs.Unsure(fsys.SyncDir(dir))
}

// Open recovers a partition. Damage does not fail it: see Damage.
func Open(env *Env, dir string, s settings.Topic) (*Log, error) {
	l := newLog(env, dir, s)
	if err := l.recover(); err != nil {
		if len(l.segments) > 0 && l.active().file != nil {
			err = errors.Join(err, l.closeSegments())
		}
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	go l.syncer()
	return l, nil
}

func (l *Log) recover() (err error) {
	if l.checkpoint, err = readCheckpoint(l.env.FS, l.dir); err != nil && !errors.Is(err, envelope.ErrDamaged) {
		return err
	}
	if err := l.listSegments(); err != nil {
		return err
	}
	known := l.checkpoint.last
	if len(l.segments) == 0 || l.active().base < known.Segment {
		err = l.replaceNewest(known)
	} else {
		err = l.recoverNewest(known)
	}
	if err != nil {
		return err
	}
	l.synced, l.next, l.allocated, l.start = l.written, l.written, l.written.Pos, known.Start
	if l.checkpoint.lost {
		l.start = l.segments[0].base
		_ = l.report(Damage{filepath.Join(l.dir, CheckpointName), l.start, l.start, "it is bad or missing, so the newest segment could not be checked against it"})
	}
	l.advanceRing()
	if l.start < l.segments[0].base {
		_ = l.report(l.missingHead())
	}
	// Neither of these is needed to go on, so a full disk does not stop the opening.
	if err = errors.Join(l.TrimTo(0), l.Checkpoint()); !errors.Is(err, vfs.ErrUnsure) {
		l.warn("save a checkpoint", err)
		return nil
	}
	return err
}

// listSegments finds the segments, makes their names durable, and clears away
// what a crash left half made.
func (l *Log) listSegments() error {
	fsys := l.env.FS
	if l.checkpoint.lost { // perhaps with the whole directory
		if err := vfs.MkdirAll(fsys, l.dir); err != nil {
			return err
		}
	}
	names, err := fsys.List(l.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		path := filepath.Join(l.dir, name)
		if base, ok := SegmentBase(name); ok {
			s := &segment{base: base, path: path}
			s.size, err = fsys.Size(path)
			l.segments = append(l.segments, s)
		} else if strings.HasSuffix(name, vfs.TempSuffix) {
			err = fsys.RemoveAll(path)
		}
		if err != nil {
			return err
		}
	}
	return vfs.Unsure(fsys.SyncDir(l.dir))
}

// replaceNewest goes on after the loss of the newest segment, at offsets never used.
func (l *Log) replaceNewest(known Checkpoint) error {
	_ = l.report(Damage{SegmentPath(l.dir, known.Segment), known.Segment, known.Synced.Offset, "it is gone"})
	l.written = Mark{known.Synced.Offset, SegmentHeaderSize, known.Synced.Time}
	s, err := l.newSegment(l.written)
	if err == nil {
		l.segments = append(l.segments, s)
	}
	return err
}

// recoverNewest finds where the log ends, and rebuilds the active segment's
// index and the table of producers on the way.
func (l *Log) recoverNewest(known Checkpoint) error {
	s := l.active()
	f, err := l.env.FS.Edit(s.path)
	if err != nil {
		return err
	}
	s.file, s.users = f, 1
	begin, err := l.header(s)
	if err != nil {
		return err
	}
	visit := func(b record.Batch) {
		l.producers.add(b, true)
		if s.last.wall = b.Time(); s.first.wall == 0 {
			s.first = s.last
		}
	}
	synced := known.Synced
	if l.checkpoint.lost {
		synced, err = LastIntact(f, begin, s.size)
	} else if s.base > known.Segment {
		synced = begin
	}
	if err != nil {
		return err
	}

	sc := NewScanner(f, begin, synced)
	defer sc.Close()
	if s.index, err = l.survey(s, sc, []Mark{begin}, visit); err != nil {
		return err
	}
	sc.At, sc.Limit = synced, Mark{Offset: NoLimit, Pos: s.size}
	if l.written, err = scanTail(s, sc, visit); err != nil {
		return err
	}
	return l.settleTail(s, sc, synced.Pos)
}

// scanTail reads on from the checkpoint, where sc stands, and returns the end of
// the log. It adds the start of each batch to s.index, and shows the batch to visit.
func scanTail(s *segment, sc *Scanner, visit func(record.Batch)) (end Mark, err error) {
	for {
		at := sc.At
		b := sc.Next()
		if b == nil {
			return at, sc.Err()
		}
		s.index = extend(s.index, at)
		visit(b)
	}
}

// settleTail makes the disk agree with what recovery saw: the batches from pos
// to the end of the log are there, and nothing is after them. Were the cut not
// durable, a stale batch could come back behind a new one of the same length.
func (l *Log) settleTail(s *segment, sc *Scanner, pos int64) error {
	end := l.written.Pos
	if err := sc.Copy(io.NewOffsetWriter(s.file, pos), pos, end); err != nil {
		return err
	}
	if s.size > end {
		if err := l.logTornTail(s, sc); err != nil {
			return err
		}
		if err := s.file.Truncate(end); err != nil {
			return err
		}
	}
	return vfs.Unsure(s.file.Sync())
}

// logTornTail says what is about to be cut off, unless that is only the zeros ahead.
func (l *Log) logTornTail(s *segment, sc *Scanner) error {
	var torn nonZero
	err := sc.Copy(&torn, l.written.Pos, s.size)
	if torn.length > 0 {
		l.env.Logger.Warn("cut a torn tail, which was never known to be synced",
			"file", s.path, "position", l.written.Pos, "bytes", torn.length, "offset", l.written.Offset)
	}
	return err
}

// nonZero measures what is written to it, up to its last byte that is not zero.
type nonZero struct{ seen, length int }

func (z *nonZero) Write(p []byte) (int, error) {
	for i, b := range p {
		if b != 0 {
			z.length = z.seen + i + 1
		}
	}
	z.seen += len(p)
	return len(p), nil
}

// LastIntact is the end of a segment's last intact batch. It stands in for a
// lost checkpoint, and errs towards calling bad bytes damage and keeping them.
func LastIntact(f io.ReaderAt, begin Mark, size int64) (Mark, error) {
	sc := NewScanner(f, begin, Mark{Offset: NoLimit, Pos: size})
	defer sc.Close()
	for end := begin; ; {
		if sc.Next() != nil {
			end = sc.At
		} else if sc.Resync(); sc.Done() || sc.Err() != nil {
			return end, sc.Err()
		}
	}
}

// ResumeAt is for a commit found past the end when the broker starts. The
// records before it were once synced and read, so they are damage, and their
// offsets must not be used again.
func (l *Log) ResumeAt(offset int64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	end := l.written.Offset
	if offset <= end {
		return nil
	}
	_ = l.report(Damage{l.dir, end, offset, "a group has committed past its end"})
	if err := l.roll(offset); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.next = l.written
	l.advanceRing()
	return nil
}
