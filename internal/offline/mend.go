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
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

const asideSuffix = commitlog.DamagedSuffix

// setAsideDoubts comes before the log is opened, which destroys these two. The tail
// may matter: with no checkpoint, it cannot be told from a damaged last batch.
func (p *partition) setAsideDoubts() error {
	found := p.survey
	if found.CheckpointLost {
		if err := setAside(p.fsys, filepath.Join(p.dir, commitlog.CheckpointName), 0, math.MaxInt64); err != nil {
			return err
		}
	}
	if found.Torn > 0 {
		return setAside(p.fsys, found.Newest.Path, found.End.Pos, found.End.Pos+found.Torn)
	}
	return nil
}

// mend follows the mending of the journal, which leaves every record in a segment.
func (p *partition) mend() error {
	if err := p.seal(); err != nil {
		return err
	}
	sealed, err := commitlog.TakeSurvey(p.fsys, p.dir, commitlog.AllSegments, nil)
	if err != nil {
		return err
	}
	for _, s := range p.damagedSegments(sealed) {
		if err := rewrite(p.fsys, s); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(sealed.Segments, func(s *commitlog.SegmentSurvey) bool { return commitlog.IsCompressed(s.Path) }) {
		if err := p.compress(); err != nil {
			return err
		}
	}
	return removeDamageNote(p.fsys, p.dir)
}

// compress follows the rewriting of a partition that had compressed segments. Left
// plain, the new ones could take the topic over retention-bytes, at the cost of its oldest.
func (p *partition) compress() error {
	topic := settings.Default()
	topic.Compression = settings.Zstd
	return p.journal.withScheduler(func(s *commitlog.Scheduler) error {
		log, err := s.Open(p.id, p.dir, topic)
		if err != nil {
			return err
		}
		var c commitlog.Compressor
		for more := true; more && err == nil; {
			more, err = log.CompressNext(&c, func(int64) error { return nil })
		}
		return errors.Join(err, log.Close())
	})
}

// removeDamageNote comes last. Until then, a repair that is interrupted has not hidden the damage.
func removeDamageNote(fsys vfs.FS, dir string) error {
	if err := fsys.RemoveAll(filepath.Join(dir, commitlog.DamageNoteName)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// damagedSegments lists the segments to write again. Offsets lost before the
// first segment get a new one, which is all hole.
func (p *partition) damagedSegments(survey *commitlog.Survey) (damaged []*commitlog.SegmentSurvey) {
	if head := survey.Head; head != nil {
		damaged = append(damaged, &commitlog.SegmentSurvey{
			Path: commitlog.SegmentPath(p.dir, head.From.Offset), Begin: head.From, Holes: []*commitlog.Hole{head},
		})
	}
	for _, s := range survey.Segments {
		if s.BadHeader || len(s.Holes) > 0 || s.Table != nil && s.Table.BadCopies > 0 {
			damaged = append(damaged, s)
		}
	}
	return damaged
}

// seal leaves a good checkpoint, and an empty newest segment past every offset
// that is known to have been used. What is lost is then all in sealed segments,
// or before the first.
func (p *partition) seal() error {
	return p.journal.withScheduler(func(s *commitlog.Scheduler) error {
		log, err := s.Open(p.id, p.dir, settings.Default())
		if err != nil {
			return err
		}
		if err = log.ResumeAt(p.committed); err == nil {
			err = log.Roll()
		}
		return errors.Join(err, log.Close())
	})
}

// rewrite replaces a segment by its intact batches, with gaps between them. The result is
// plain. It counts from the moment that it has its name, so a compressed file can go last.
func rewrite(fsys vfs.FS, s *commitlog.SegmentSurvey) error {
	if err := setAsideDamage(fsys, s); err != nil {
		return err
	}
	// The index must be gone for good before any batch moves.
	if err := fsys.RemoveAll(commitlog.IndexPath(s.Path)); err != nil {
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(s.Path)); err != nil {
		return err
	}
	plain := commitlog.PlainPath(s.Path)
	err := publish(fsys, plain+vfs.TempSuffix, func(w io.Writer) (string, error) {
		return plain, writeMended(fsys, w, s)
	})
	if err != nil || s.Table == nil {
		return err
	}
	return fsys.RemoveAll(s.Path)
}

// setAsideDamage keeps a segment's bad bytes. It keeps the whole of a compressed one, since
// its blocks mean little without its table.
func setAsideDamage(fsys vfs.FS, s *commitlog.SegmentSurvey) error {
	if s.Table != nil {
		return setAside(fsys, s.Path, 0, s.Size)
	}
	if s.BadHeader {
		if err := setAside(fsys, s.Path, 0, commitlog.SegmentHeaderSize); err != nil {
			return err
		}
	}
	for _, hole := range s.Holes {
		if err := setAside(fsys, s.Path, hole.From.Pos, hole.To.Pos); err != nil {
			return err
		}
	}
	return nil
}

func writeMended(fsys vfs.FS, w io.Writer, s *commitlog.SegmentSurvey) error {
	if _, err := w.Write(commitlog.SegmentHeader(s.Begin)); err != nil {
		return err
	}
	pos, end := s.Begin.Pos, s.Size
	if s.Table != nil {
		end = s.Table.End().Pos
	}
	for _, hole := range s.Holes {
		if err := copyBatches(fsys, w, s, pos, hole.From.Pos); err != nil {
			return err
		}
		for offset := hole.From.Offset; offset < hole.To.Offset; {
			gap := record.Gap(offset, hole.To.Time, int(min(hole.To.Offset-offset, record.MaxSequence)))
			if _, err := w.Write(gap); err != nil {
				return err
			}
			offset = gap.End()
		}
		pos = hole.To.Pos
	}
	return copyBatches(fsys, w, s, pos, end)
}

// setAside durably keeps those of a file's bytes from pos to end that exist. The
// copy's name has their checksum in it, so that a second run makes no second
// copy, and later damage in the same place does not overwrite this one.
// A byte that the disk cannot read is 0xff in the copy.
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
		sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
		err := salvageBytes(fsys, io.MultiWriter(w, sum), path, pos, min(end, size))
		return fmt.Sprintf("%s.%d-%08x%s", path, pos, sum.Sum32(), asideSuffix), err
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

// copyBatches copies a stretch of a segment, by its plain positions. It fails unless it can read all of that.
func copyBatches(fsys vfs.FS, w io.Writer, s *commitlog.SegmentSurvey, pos, end int64) error {
	if pos >= end {
		return nil
	}
	f, err := fsys.Open(s.Path)
	if err != nil {
		return err
	}
	var sc *commitlog.Scanner
	if s.Table != nil {
		sc = s.Table.NewScanner(f, commitlog.NoLimit)
	} else {
		sc = commitlog.NewScanner(f, s.Begin, commitlog.Mark{Offset: commitlog.NoLimit, Pos: end})
	}
	defer sc.Close()
	if err = errors.Join(sc.Copy(w, pos, end), f.Close()); err != nil {
		return fmt.Errorf("%s: %w", s.Path, err)
	}
	return nil
}

// salvageBytes copies as a vfs.Salvager reads.
func salvageBytes(fsys vfs.FS, w io.Writer, path string, pos, end int64) error {
	f, err := fsys.Open(path)
	if err != nil {
		return err
	}
	_, err = io.CopyN(w, io.NewSectionReader(&vfs.Salvager{File: f}, pos, end-pos), end-pos)
	return errors.Join(err, f.Close())
}
