package commitlog

import (
	"errors"
	"io"
	"io/fs"

	"github.com/weirmq/weir/internal/record"
)

const (
	// exportAhead is how many segments an export holds open, which keeps them readable when
	// retention removes them. A typical ring has no more segments than this, so it is copied
	// whole however fast it is written.
	exportAhead = 32
	// runBytes is the size at which an export stops adding batches to a run.
	runBytes = 4 << 20
)

// Exporter is given a log's contents, in order.
type Exporter interface {
	// Start gives the oldest retained offset. The first batch may begin before it.
	Start(offset int64) error
	// Run gives whole batches that follow those of the last call. write writes them, and they take size bytes.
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
	limit   Mark // its Pos is 0 if the segment was compressed already
	held    bool
	openErr error
}

// Export copies what is synced now, checking each batch, and blocks no producer or consumer.
// Offsets that are damaged, or expire before the copy comes near them, become gaps. It returns
// the damage that cost records.
func (l *Log) Export(to Exporter) ([]Damage, error) {
	e := &export{log: l, to: to}
	l.mu.Lock()
	e.next.Offset = l.start
	for i, s := range l.segments {
		limit := l.synced
		if i+1 < len(l.segments) {
			limit = Mark{Offset: l.segments[i+1].base, Pos: s.size}
		}
		if IsCompressed(s.path) {
			limit.Pos = 0
		}
		if limit.Offset > l.start {
			e.segments = append(e.segments, exportSegment{segment: s, limit: limit})
		}
	}
	l.mu.Unlock()

	e.hold(0)
	err := to.Start(e.next.Offset)
	if err == nil && len(e.segments) > 0 && e.segments[0].base > e.next.Offset {
		err = e.lose(lostOldest(l.dir, e.next.Offset, e.segments[0].base))
	}
	for i := range e.segments {
		s := &e.segments[i]
		if err == nil {
			e.hold(i)
			err = e.copySegment(*s)
		}
		if s.held {
			err = errors.Join(err, l.env.cache.release(s.segment))
		}
	}
	return e.damage, err
}

// hold opens the segments from first on, as far ahead as is allowed.
func (e *export) hold(first int) {
	for i := first; i < min(first+exportAhead, len(e.segments)); i++ {
		if s := &e.segments[i]; !s.held {
			s.segment, s.openErr = e.log.acquireCurrent(s.segment)
			s.held = s.openErr == nil
		}
	}
}

func (e *export) copySegment(s exportSegment) error {
	switch {
	case errors.Is(s.openErr, errForgotten): // closed by retention, or else by Close
		e.log.mu.Lock()
		refusal := e.log.refusal
		e.log.mu.Unlock()
		if refusal != nil {
			return refusal
		}
		return e.gapTo(s.limit.Offset)
	case errors.Is(s.openErr, fs.ErrNotExist):
		gone := lostSegment(s.path, s.base, s.limit.Offset)
		e.log.report(gone)
		return e.lose(gone)
	case s.openErr != nil:
		return s.openErr
	}
	sc, err := e.scanner(s)
	if err != nil {
		return err
	}
	defer sc.Close()
	for !sc.Done() {
		from, intact := sc.At, true
		for intact && !sc.Done() && sc.At.Pos-from.Pos < runBytes {
			intact = sc.Next() != nil
			if sc.At.Offset <= e.next.Offset {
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
			found, err := skipDamage(s.path, sc)
			if err != nil {
				return err
			}
			e.log.report(found.Damage)
			if err := e.lose(found.Damage); err != nil {
				return err
			}
		}
	}
	return nil
}

// scanner returns a Scanner at the first batch of an open segment.
func (e *export) scanner(s exportSegment) (*Scanner, error) {
	if IsCompressed(s.path) {
		table, err := e.log.blockTable(s.segment)
		if err != nil {
			return nil, err
		}
		sc := table.NewScanner(s.file, s.limit.Offset)
		if s.limit.Pos > 0 { // the segment may have been the active one, and may have grown since
			sc.Limit.Pos = min(sc.Limit.Pos, s.limit.Pos)
		}
		return sc, nil
	}
	begin, err := e.log.header(s.segment)
	if err != nil {
		return nil, err
	}
	return NewScanner(contents{e.log, s.segment}, begin, s.limit), nil
}

func (e *export) lose(d Damage) error {
	if d.To > e.next.Offset && len(e.damage) < maxDamage {
		d.OnNode = e.log.env.Replicated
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
