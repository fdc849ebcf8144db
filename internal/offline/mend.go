package offline

// Mending a partition.
//
// A gap is shorter than what it replaces, so mending moves batches, and the
// checkpoint names a position in the newest segment. No one rename could change
// both. So the log is first sealed, by the broker's own code: a new, empty
// segment becomes the newest. Each damaged segment can then be replaced in one
// rename, and at every moment the directory is one that the broker can open.

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

const asideSuffix = ".damaged"

func (p *partition) mend() error {
	// Opening destroys these two. The tail may matter: with no checkpoint, it
	// cannot be told from a damaged last batch.
	if p.checkpointLost {
		if err := setAside(p.fsys, filepath.Join(p.dir, commitlog.CheckpointName), 0, math.MaxInt64); err != nil {
			return err
		}
	}
	if err := setAside(p.fsys, p.tailOf, p.tail.from.Pos, p.tail.to.Pos); err != nil {
		return err
	}
	if err := p.seal(); err != nil {
		return err
	}
	sealed := &partition{fsys: p.fsys, dir: p.dir}
	if err := sealed.survey(); err != nil {
		return err
	}
	for _, s := range sealed.damaged {
		if err := s.rewrite(p.fsys); err != nil {
			return err
		}
	}
	return nil
}

// seal leaves a good checkpoint, and an empty newest segment past every offset
// that is known to have been used. What is lost is then all in sealed segments,
// or before the first.
func (p *partition) seal() error {
	log, err := commitlog.Open(&commitlog.Env{
		FS: p.fsys, Logger: slog.New(slog.DiscardHandler), Clock: commitlog.SystemClock,
		OnSync: func(time.Duration) {}, OnFail: func(error) {}, // each failure is returned as well
	}, p.dir, settings.Default())
	if err != nil {
		return err
	}
	if err = log.ResumeAt(p.committed); err == nil {
		err = log.Roll()
	}
	return errors.Join(err, log.Close())
}

// rewrite replaces a segment by its intact batches, with gaps between them.
func (s *segment) rewrite(fsys vfs.FS) error {
	if s.badHeader != nil {
		if err := setAside(fsys, s.path, 0, commitlog.SegmentHeaderSize); err != nil {
			return err
		}
		s.begin = s.badHeader.to
	}
	for _, hole := range s.holes {
		if err := setAside(fsys, s.path, hole.from.Pos, hole.to.Pos); err != nil {
			return err
		}
	}
	// The index must be gone for good before any batch moves.
	if err := fsys.RemoveAll(commitlog.IndexPath(s.path)); err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(s.path)); err != nil {
		return err
	}
	return publish(fsys, s.path+vfs.TempSuffix, func(w io.Writer) (string, error) {
		return s.path, s.writeMended(fsys, w)
	})
}

func (s *segment) writeMended(fsys vfs.FS, w io.Writer) error {
	if _, err := w.Write(commitlog.SegmentHeader(s.begin)); err != nil {
		return err
	}
	pos := s.begin.Pos
	for _, hole := range s.holes {
		if err := copyBytes(fsys, w, s.path, pos, hole.from.Pos); err != nil {
			return err
		}
		for offset := hole.from.Offset; offset < hole.to.Offset; {
			gap := record.Gap(offset, hole.to.Time, int(min(hole.to.Offset-offset, record.MaxSequence)))
			if _, err := w.Write(gap); err != nil {
				return err
			}
			offset = gap.End()
		}
		pos = hole.to.Pos
	}
	return copyBytes(fsys, w, s.path, pos, s.size)
}

// setAside durably keeps those of a file's bytes from pos to end that exist. The
// copy's name has their checksum in it, so that a second run makes no second
// copy, and later damage in the same place does not overwrite this one.
func setAside(fsys vfs.FS, path string, pos, end int64) error {
	if pos >= end {
		return nil
	}
	size, err := fsys.Size(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && pos >= size {
		return nil
	}
	if err != nil {
		return err
	}
	return publish(fsys, path+asideSuffix+vfs.TempSuffix, func(w io.Writer) (string, error) {
		var crc uint32
		sum := writerFunc(func(piece []byte) { crc = record.Checksum(crc, piece) })
		err := copyBytes(fsys, io.MultiWriter(w, sum), path, pos, min(end, size))
		return fmt.Sprintf("%s.%d-%08x%s", path, pos, crc, asideSuffix), err
	})
}

// publish is vfs.Replace for contents that may not fit in memory. fill writes
// them, and returns the file's final name.
func publish(fsys vfs.FS, temp string, fill func(io.Writer) (string, error)) error {
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(io.NewOffsetWriter(f, 0), 64<<10)
	path, err := fill(w)
	if err == nil {
		err = w.Flush()
	}
	if err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = vfs.Publish(fsys, temp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.RemoveAll(temp))
	}
	return nil
}

func copyBytes(fsys vfs.FS, w io.Writer, path string, pos, end int64) error {
	if pos >= end {
		return nil
	}
	f, err := fsys.Open(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(w, io.NewSectionReader(f, pos, end-pos), end-pos)
	return errors.Join(err, f.Close())
}
