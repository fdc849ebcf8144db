package commitlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

const (
	// exportAhead is how many segments an export holds open, which keeps them
	// readable when retention removes them. That is all of a typical ring, so a
	// ring is copied whole however fast it turns.
	exportAhead = 32
	// runBytes is where an export stops adding batches to a run.
	runBytes = 4 << 20
)

// Exporter is given a log's contents, in order.
type Exporter interface {
	// Start gives the oldest retained offset. The first batch may begin before it.
	Start(offset int64) error
	// Run gives whole batches that follow on from the last. write writes their size bytes.
	Run(offset, size int64, write func(io.Writer) error) error
}

// export is a log as it stood at one moment, being copied.
type export struct {
	log      *Log
	to       Exporter
	segments []exportSegment
	next     Mark // its Pos is unused
	damage   []Damage
}

type exportSegment struct {
	*segment
	limit   Mark
	held    bool
	openErr error
}

// Export copies what is synced now, checking each batch, and stalls no one.
// Offsets that are damaged, or expire before the copy comes near them, become
// gaps. It returns the damage that cost records.
func (l *Log) Export(to Exporter) ([]Damage, error) {
	e := &export{log: l, to: to}
	l.mu.Lock()
	e.next.Offset = l.start
	for i, s := range l.segments {
		limit := l.synced
		if i+1 < len(l.segments) {
			limit = Mark{Offset: l.segments[i+1].base, Pos: s.size}
		}
		if limit.Offset > l.start {
			e.segments = append(e.segments, exportSegment{segment: s, limit: limit})
		}
	}
	l.mu.Unlock()

	e.hold(0)
	err := to.Start(e.next.Offset)
	if err == nil && len(e.segments) > 0 && e.segments[0].base > e.next.Offset {
		err = e.lose(Damage{l.dir, e.next.Offset, e.segments[0].base, "its oldest segment is gone"})
	}
	for i, s := range e.segments {
		if err == nil {
			e.hold(i)
			err = e.copySegment(e.segments[i])
		}
		if e.segments[i].held {
			err = errors.Join(err, l.env.cache.release(s.segment))
		}
	}
	return e.damage, err
}

// hold opens the segments from first on, as far ahead as is allowed.
func (e *export) hold(first int) {
	for i := first; i < min(first+exportAhead, len(e.segments)); i++ {
		if s := &e.segments[i]; !s.held {
			s.openErr = e.log.env.cache.acquire(e.log.env.FS, s.segment)
			s.held = s.openErr == nil
		}
	}
}

func (e *export) copySegment(s exportSegment) error {
	switch {
	case errors.Is(s.openErr, errForgotten): // by retention, or else by Close
		e.log.mu.Lock()
		refusal := e.log.refusal
		e.log.mu.Unlock()
		if refusal != nil {
			return refusal
		}
		return e.gapTo(s.limit.Offset)
	case errors.Is(s.openErr, fs.ErrNotExist):
		return e.lose(e.log.report(Damage{s.path, s.base, s.limit.Offset, "it is gone"}))
	case s.openErr != nil:
		return s.openErr
	}
	begin, err := e.log.header(s.segment)
	if err != nil {
		return err
	}
	sc := NewScanner(s.file, begin, s.limit)
	defer sc.Close()
	for !sc.Done() {
		from, intact := sc.At, true
		for intact && !sc.Done() && sc.At.Pos-from.Pos < runBytes {
			if intact = sc.Next() != nil; sc.At.Offset <= e.next.Offset {
				from = sc.At // before the start
			}
		}
		if end := sc.At; end.Pos > from.Pos {
			e.next = end
			if err := e.to.Run(from.Offset, end.Pos-from.Pos, func(w io.Writer) error { return sc.Copy(w, from.Pos, end.Pos) }); err != nil {
				return err
			}
		}
		if !intact {
			d, err := SkipDamage(s.path, sc)
			if err == nil {
				err = e.lose(e.log.report(d))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *export) lose(d Damage) error {
	if d.To > e.next.Offset && len(e.damage) < maxDamage {
		e.damage = append(e.damage, d)
	}
	return e.gapTo(d.To)
}

func (e *export) gapTo(end int64) error {
	for e.next.Offset < end {
		gap := record.Gap(e.next.Offset, e.next.Time, int(min(end-e.next.Offset, record.MaxSequence)))
		e.next.Offset = gap.End()
		err := e.to.Run(gap.Offset(), gap.Size(), func(w io.Writer) error {
			_, err := w.Write(gap)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Importer makes a partition out of exported batches, which keep their offsets
// and append times. Nothing may refer to its directory until Finish returns.
type Importer struct {
	fsys     vfs.FS
	dir      string
	settings settings.Topic
	start    int64

	file  vfs.File // the segment being written, or nil
	buf   *bufio.Writer
	index []Mark // of that segment; the first entry is where it begins
	end   Mark
}

// Import starts a partition whose oldest retained offset is start. The caller
// syncs the parent directory.
func Import(fsys vfs.FS, dir string, s settings.Topic, start int64) (*Importer, error) {
	m := &Importer{fsys: fsys, dir: dir, settings: s, start: start, buf: bufio.NewWriterSize(nil, pieceBytes), end: Mark{Offset: start}}
	return m, fsys.Mkdir(dir)
}

// End is the offset that the next batch must have.
func (m *Importer) End() int64 { return m.end.Offset }

// Add appends a batch that the caller has checked.
func (m *Importer) Add(b record.Batch) (err error) {
	holdsStart := m.index == nil && b.Offset() >= 0 && b.Offset() < m.start
	if b.Offset() != m.end.Offset && !holdsStart || b.End() <= m.end.Offset {
		return fmt.Errorf("a batch has offsets %d to %d where offset %d is due", b.Offset(), b.End()-1, m.end.Offset)
	}
	switch {
	case m.index == nil:
		m.end.Offset = b.Offset()
		err = m.beginSegment()
	case segmentIsFull(m.settings, m.end.Pos+b.Size(), b.Offset()-m.index[0].Offset):
		if err = errors.Join(m.endSegment(), m.writeIndex()); err == nil {
			err = m.beginSegment()
		}
	}
	if err == nil {
		m.index, m.end = extend(m.index, m.end), m.end.after(b)
		_, err = m.buf.Write(b)
	}
	return err
}

func (m *Importer) beginSegment() error {
	f, err := m.fsys.Create(SegmentPath(m.dir, m.end.Offset))
	if err != nil {
		return err
	}
	m.end.Pos = SegmentHeaderSize
	m.file, m.index = f, []Mark{m.end}
	m.buf.Reset(io.NewOffsetWriter(f, 0))
	_, err = m.buf.Write(SegmentHeader(m.end))
	return err
}

func (m *Importer) endSegment() error {
	err := m.buf.Flush()
	if err == nil {
		err = m.file.Sync()
	}
	return errors.Join(err, m.Close())
}

// writeIndex spares the first reader of a sealed segment a scan of all of it.
func (m *Importer) writeIndex() error {
	return vfs.WriteFile(m.fsys, IndexPath(SegmentPath(m.dir, m.index[0].Offset)), encodeIndex(m.end.Pos, m.index))
}

// Finish makes the partition whole and durable.
func (m *Importer) Finish() error {
	if m.index == nil {
		if err := m.beginSegment(); err != nil {
			return err
		}
	}
	if err := m.endSegment(); err != nil {
		return err
	}
	checkpoint := Checkpoint{Start: m.start, Segment: m.index[0].Offset, Synced: m.end}
	if err := vfs.WriteFile(m.fsys, filepath.Join(m.dir, CheckpointName), checkpoint.File()); err != nil {
		return err
	}
	return m.fsys.SyncDir(m.dir)
}

// Close lets go of the open file, if there is one. It is for giving up.
func (m *Importer) Close() error {
	f := m.file
	if m.file = nil; f == nil {
		return nil
	}
	return f.Close()
}
