package offline

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// A partition is a survey of one log. It divides the files as recovery does:
// sealed segments end where their successors begin, and the newest is synced up
// to the checkpoint.
type partition struct {
	fsys      vfs.FS
	dir       string
	committed int64                    // the furthest commit of any group
	visit     func(record.Batch) error // if set, sees each retained, intact batch

	known          commitlog.Checkpoint
	checkpointLost bool
	end            int64
	records        int64
	findings       []Finding
	damaged        []*segment
	tail           stretch // torn, in the file tailOf
	tailOf         string
	undated        []*stretch // waiting for the next append time that can be read
}

// A segment is a file, present or not, with the holes in it.
type segment struct {
	path      string
	begin     commitlog.Mark
	size      int64    // up to the end of its log
	badHeader *stretch // or nil
	holes     []*stretch
}

// A stretch is a run of bad bytes, and the offsets that belong there. Either may
// be empty. to.Time is the latest that those records can have been appended.
type stretch struct{ from, to commitlog.Mark }

func (p *partition) survey() (err error) {
	p.known, err = commitlog.ReadCheckpoint(p.fsys, p.dir)
	if p.checkpointLost = errors.Is(err, envelope.ErrDamaged); err != nil && !p.checkpointLost {
		return fmt.Errorf("%s: %w", filepath.Join(p.dir, commitlog.CheckpointName), err)
	}
	names, err := p.fsys.List(p.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var bases []int64
	for _, name := range names {
		if base, ok := commitlog.SegmentBase(name); ok {
			bases = append(bases, base)
		}
	}
	switch {
	case p.checkpointLost && len(bases) == 0:
		p.lost(p.dir, "its segments and its checkpoint are gone", 0, 0, "start it again, empty")
	case p.checkpointLost:
		p.known.Start = bases[0]
		p.lost(filepath.Join(p.dir, commitlog.CheckpointName), "it is bad or missing", 0, 0, "write one that ends at the last intact batch")
		fallthrough
	default:
		if err := p.surveySegments(bases); err != nil {
			return err
		}
	}
	if p.committed > p.end {
		p.lost(p.dir, "a group has committed past its end", p.end, p.committed, "")
	}
	return nil
}

func (p *partition) surveySegments(bases []int64) error {
	newestGone := len(bases) == 0 || bases[len(bases)-1] < p.known.Segment
	if newestGone {
		bases = append(bases, p.known.Segment)
	}
	if start := p.known.Start; start < bases[0] {
		p.lost(p.dir, "its oldest segment is gone", start, bases[0], "")
		at := commitlog.Mark{Offset: start, Pos: commitlog.SegmentHeaderSize}
		hole := p.hole(at, commitlog.Mark{Offset: bases[0], Pos: at.Pos})
		p.damaged = append(p.damaged, &segment{path: commitlog.SegmentPath(p.dir, start), begin: at, size: at.Pos, holes: []*stretch{hole}})
	}
	for i, base := range bases {
		var err error
		switch path := commitlog.SegmentPath(p.dir, base); {
		case i+1 < len(bases) && bases[i+1] <= p.known.Start: // expired, and about to be removed
		case i+1 < len(bases):
			err = p.surveySegment(path, base, bases[i+1])
		case newestGone:
			p.end = p.known.Synced.Offset
			p.lost(path, "it is gone", base, p.end, "start a new segment")
		default:
			err = p.surveySegment(path, base, commitlog.NoLimit)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", commitlog.SegmentPath(p.dir, base), err)
		}
	}
	p.date(p.known.Synced.Time)
	return nil
}

// surveySegment checks a segment whose successor begins at next, or with NoLimit the newest.
func (p *partition) surveySegment(path string, base, next int64) (err error) {
	size, err := p.fsys.Size(path)
	if err != nil {
		return err
	}
	f, err := p.fsys.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()

	s := &segment{path: path, size: size}
	switch s.begin, err = commitlog.ReadSegmentHeader(f, base); {
	case errors.Is(err, envelope.ErrDamaged):
		s.badHeader = p.hole(commitlog.Mark{Offset: base}, s.begin)
		p.lost(path, "its header is bad", base, base, "write the header again")
	case err != nil:
		return err
	default:
		p.date(s.begin.Time)
	}
	synced := commitlog.Mark{Offset: next, Pos: size}
	if next == commitlog.NoLimit {
		if synced, err = p.syncedEnd(f, s); err != nil {
			return err
		}
	}
	sc := commitlog.NewScanner(f, s.begin, synced)
	defer sc.Close()
	if err := p.surveySynced(sc, s); err != nil {
		return err
	}
	if s.badHeader != nil || len(s.holes) > 0 {
		p.damaged = append(p.damaged, s)
	}
	if next != commitlog.NoLimit {
		return nil
	}
	sc.At, sc.Limit = synced, commitlog.Mark{Offset: commitlog.NoLimit, Pos: size}
	return p.surveyTail(sc, s)
}

// syncedEnd is how far the newest segment is known to have been synced.
func (p *partition) syncedEnd(f vfs.File, s *segment) (commitlog.Mark, error) {
	switch {
	case p.checkpointLost:
		return commitlog.LastIntact(f, s.begin, s.size)
	case s.begin.Offset > p.known.Segment:
		return s.begin, nil
	}
	return p.known.Synced, nil
}

func (p *partition) surveySynced(sc *commitlog.Scanner, s *segment) error {
	for {
		if err := p.surveyIntact(sc); err != nil || sc.Done() {
			return err
		}
		from := sc.At
		d, err := commitlog.SkipDamage(s.path, sc)
		if err != nil {
			return err
		}
		s.holes = append(s.holes, p.hole(from, sc.At))
		if sc.At.Pos > from.Pos {
			p.lost(d.File, d.What, d.From, d.To, "set those bytes aside")
		} else {
			p.lost(d.File, d.What, d.From, d.To, "")
		}
	}
}

func (p *partition) surveyTail(sc *commitlog.Scanner, s *segment) error {
	if err := p.surveyIntact(sc); err != nil {
		return err
	}
	p.end = sc.At.Offset
	torn, err := nonZero(sc, sc.At.Pos, s.size)
	if torn > 0 {
		p.tailOf, p.tail = s.path, stretch{sc.At, commitlog.Mark{Pos: sc.At.Pos + torn}}
		p.findings = append(p.findings, Finding{File: s.path, What: fmt.Sprintf(
			"a torn tail at bytes %d to %d, never known to be synced; the broker cuts it when it starts", sc.At.Pos, p.tail.to.Pos-1)})
	}
	s.size = sc.At.Pos
	return err
}

// surveyIntact steps over batches for as long as they are intact.
func (p *partition) surveyIntact(sc *commitlog.Scanner) error {
	var batch bytes.Buffer
	for {
		from := sc.At
		header := sc.Next()
		if header == nil {
			return sc.Err()
		}
		p.date(header.Time())
		retained := header.End() - max(header.Offset(), p.known.Start)
		if retained <= 0 || header.IsGap() {
			continue
		}
		if p.records += retained; p.visit == nil {
			continue
		}
		batch.Reset()
		if err := sc.Copy(&batch, from.Pos, sc.At.Pos); err != nil {
			return err
		}
		if err := p.visit(batch.Bytes()); err != nil {
			return err
		}
	}
}

// lost notes damage. Of its offsets, those that had expired are no loss.
func (p *partition) lost(file, what string, from, to int64, remedy string) {
	if from = max(from, p.known.Start); from >= to {
		from, to = 0, 0
	} else if remedy == "" {
		remedy = "mark the offsets as a gap"
	} else {
		remedy += ", and mark the offsets as a gap"
	}
	p.findings = append(p.findings, Finding{File: file, What: what, Damage: true, From: from, To: to, Remedy: remedy})
}

func (p *partition) hole(from, to commitlog.Mark) *stretch {
	s := &stretch{from, to}
	p.undated = append(p.undated, s)
	return s
}

// date gives the holes just passed the time of what follows them. With the time
// of what went before, a seek by time could pass over lost records in silence.
func (p *partition) date(time int64) {
	for _, s := range p.undated {
		s.to.Time = max(s.to.Time, time)
	}
	p.undated = p.undated[:0]
}

// nonZero is the length of the bytes from pos to end, less the zeros that end them.
func nonZero(sc *commitlog.Scanner, pos, end int64) (length int64, err error) {
	var seen int64
	err = sc.Copy(writerFunc(func(piece []byte) {
		if n := len(bytes.TrimRight(piece, "\x00")); n > 0 {
			length = seen + int64(n)
		}
		seen += int64(len(piece))
	}), pos, end)
	return length, err
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
