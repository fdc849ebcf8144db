package commitlog

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"sort"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// Span is a run of whole, checked batches in one segment. Until Close, it keeps the segment open,
// and keeps one piece of the segment in memory.
type Span struct {
	From, To Mark

	log     *Log
	segment *segment
	scanner *Scanner
}

// Size is the length of the span's batches.
func (s *Span) Size() int64 { return s.To.Pos - s.From.Pos }

// Copy writes the batches to w, in bounded pieces.
func (s *Span) Copy(w io.Writer) error { return s.scanner.Copy(w, s.From.Pos, s.To.Pos) }

// AppendTo appends the batches to buf.
func (s *Span) AppendTo(buf []byte) ([]byte, error) {
	w := bytes.NewBuffer(buf)
	w.Grow(int(s.Size()))
	err := s.Copy(w)
	return w.Bytes(), err
}

// Close lets go of the segment.
func (s *Span) Close() {
	if s.scanner != nil {
		s.scanner.Close()
	}
	s.log.warn("close a segment", s.log.env.cache.release(s.segment))
}

// Read returns the batch that holds offset, and as many later batches as fit in maxBytes. In a
// compressed segment it may stop up to a block sooner. At the end of the log it returns nil. Its
// error may be a Damage.
func (l *Log) Read(offset, maxBytes int64) (*Span, error) {
	span, err := l.read(offset, maxBytes)
	if err != nil && l.env.Replicated {
		return l.readOnceMended(offset, maxBytes, err)
	}
	return span, err
}

func (l *Log) read(offset, maxBytes int64) (*Span, error) {
	span, err := l.seek(offset)
	if span == nil {
		return nil, err
	}
	// Damage or a failed read only ends the span. The next read starts there, and gets the error.
	sc, end := span.scanner, span.From.Pos+min(maxBytes, NoLimit-span.From.Pos)
	for more := true; more && !sc.atBlock(); {
		b := sc.headerAt(sc.At.Pos)
		more = b != nil && sc.At.Pos+b.Size() <= end && sc.Next() != nil
	}
	if sc.atBlock() {
		sc.skipBlocks(end)
	}
	span.To = sc.At
	sc.Limit, sc.err = span.To, nil // so that copying the span reads nothing beyond it
	return span, nil
}

// seek returns the span of the one batch that holds offset.
func (l *Log) seek(offset int64) (*Span, error) {
	span, limit, err := l.open(offset)
	if span == nil {
		return nil, err
	}
	if err = span.start(limit, func(m Mark) bool { return m.Offset <= offset }); err == nil {
		err = span.scanTo(offset)
	}
	if err != nil {
		span.Close()
		return nil, err
	}
	return span, nil
}

// scanTo steps over batches, and over damage before offset, until the span is the batch that holds offset.
func (s *Span) scanTo(offset int64) error {
	for sc := s.scanner; ; {
		s.From = sc.At
		if sc.Next() != nil {
			s.To = sc.At
			if s.To.Offset > offset {
				return nil
			}
			continue
		}
		found, err := skipDamage(s.segment.path, sc)
		if err != nil {
			return err
		}
		s.log.report(found.Damage)
		if found.To > offset {
			return found.Damage
		}
	}
}

// open returns an empty span in the segment that holds offset, and the end of
// what is synced there. At the end of the log it returns nil.
func (l *Log) open(offset int64) (*Span, Mark, error) {
	for {
		s, limit, err := l.locate(offset)
		if s == nil {
			return nil, limit, err
		}
		switch err := l.env.cache.acquire(l.env.FS, s); {
		case err == nil:
			return &Span{log: l, segment: s}, limit, nil
		case errors.Is(err, fs.ErrNotExist):
			gone := lostSegment(s.path, s.base, limit.Offset)
			l.report(gone)
			return nil, limit, gone
		case !errors.Is(err, errForgotten):
			return nil, limit, err
		} // retention or compression has just removed the segment, so locate the offset again
	}
}

// locate finds the segment that holds offset, and the mark where its readable part ends.
func (l *Log) locate(offset int64) (s *segment, limit Mark, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.refusal != nil:
		return nil, limit, l.refusal
	case offset < l.start || offset > l.synced.Offset:
		return nil, limit, errcode.New(errcode.OutOfRange, "offset %d is out of range: the partition starts at %d and ends at %d", offset, l.start, l.synced.Offset)
	case offset == l.synced.Offset:
		return nil, limit, nil
	}
	for _, d := range l.damage {
		if d.From <= offset && offset < d.To {
			return nil, limit, d
		}
	}
	after := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset })
	switch after {
	case 0:
		return nil, limit, l.missingHead()
	case len(l.segments):
		return l.active.segment, l.synced, nil
	}
	return l.segments[after-1], Mark{Offset: l.segments[after].base, Pos: l.segments[after-1].size}, nil
}

func (l *Log) missingHead() Damage {
	return lostOldest(l.dir, l.start, l.segments[0].base)
}

// start puts the span's scanner at the last index entry for which before is true.
func (s *Span) start(limit Mark, before func(Mark) bool) error {
	l, seg := s.log, s.segment
	pick := func(index []Mark) Mark {
		return index[max(0, sort.Search(len(index), func(i int) bool { return !before(index[i]) })-1)]
	}
	if IsCompressed(seg.path) {
		table, err := l.blockTable(seg)
		if err != nil {
			return err
		}
		s.scanner = table.NewScanner(seg.file, limit.Offset)
		s.scanner.At, s.scanner.blocks.trusted = pick(table.index), true
		return nil
	}
	s.scanner = NewScanner(contents{l, seg}, Mark{}, limit)
	index := l.env.cache.index(seg)
	if index == nil { // sealed, since the active segment's is always in memory
		if _, err := l.header(seg); err != nil {
			return err
		}
		index = l.loadIndex(seg, limit)
		if !s.scanner.agrees(index) {
			var err error
			if index, err = l.rebuildIndex(seg, limit); err != nil {
				return err
			}
		}
		l.env.cache.setIndex(seg, index)
	}
	s.scanner.At = pick(index)
	if written, ok := l.writtenIn(seg); ok && written.Pos < limit.Pos && before(written) {
		s.scanner.At = written // so a consumer that keeps up is served from the tail alone
	}
	return nil
}

// writtenIn returns the mark written, and whether the mark is in this segment.
func (l *Log) writtenIn(s *segment) (Mark, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.written, l.active.segment == s
}

// agrees reports whether a loaded index describes this segment. It checks only the index's last entry.
func (s *Scanner) agrees(index []Mark) bool {
	if len(index) == 0 {
		return false
	}
	last := index[len(index)-1]
	var header [record.HeaderSize]byte
	_, err := s.salvager.File.ReadAt(header[:], last.Pos)
	return err == nil && record.Batch(header[:]).Offset() == last.Offset
}
