package commitlog

import (
	"bytes"

	"github.com/weirmq/weir/internal/record"
)

// Resync moves past the damage at At, to the next intact batch or else to the limit.
func (s *Scanner) Resync() {
	if s.blocks != nil {
		s.resyncToBlock()
		return
	}
	// The bad batch's length and count lead to the next batch. Trust them if the header there agrees with both.
	if b := record.Batch(s.bytes(s.At.Pos, record.HeaderSize)); len(b) >= record.HeaderSize && b.Size() >= record.HeaderSize && b.Count() > 0 {
		next := Mark{s.At.Offset + b.Count(), s.At.Pos + b.Size(), s.At.Time}
		if s.endsAt(next) || next.Offset < s.Limit.Offset && s.startsWith(next) {
			s.At = next
			return
		}
	}
	from, to, found := s.nextRun(s.At.Pos)
	if !found {
		s.moveToLimit()
		return
	}
	// A record's value could itself hold runs of batches. If a later run goes back in offsets,
	// only one of the two runs belongs to the log: the longer run, or the run that ends the log.
	for pos := to.Pos; ; {
		rival, end, found := s.nextRun(pos)
		if !found {
			s.At = from
			return
		}
		pos = end.Pos
		if rival.Offset < to.Offset && (s.endsAt(end) || end.Pos-rival.Pos > to.Pos-from.Pos) {
			from, to = rival, end
		}
	}
}

func (s *Scanner) moveToLimit() {
	s.At.Pos = s.Limit.Pos
	if s.Limit.Offset != NoLimit {
		s.At.Offset = s.Limit.Offset
	}
}

// nextRun finds the first intact batch from pos on that could belong to the log. Such a batch is
// no earlier than At in offset and time, and is followed by its own successor or the end. It
// returns the marks around that batch and the headers that follow on from it.
func (s *Scanner) nextRun(pos int64) (from, to Mark, found bool) {
	for ; len(s.bytes(pos, record.HeaderSize)) >= record.HeaderSize; pos++ {
		b := s.headerAt(pos)
		if b == nil || b.Offset() < s.At.Offset || b.Time() < s.At.Time {
			continue
		}
		from = Mark{b.Offset(), pos, s.At.Time}
		to = from.after(b)
		if (s.nothingAt(to.Pos) || s.startsWith(to)) && s.intact(pos, b) {
			for b = s.headerAt(to.Pos); b != nil && b.Offset() == to.Offset; b = s.headerAt(to.Pos) {
				to = to.after(b)
			}
			return from, to, true
		}
	}
	return from, to, false
}

// nothingAt reports whether the batches end at pos. They do if the file ends there, or if the
// segment's end is not known and its padding of zeros begins there.
func (s *Scanner) nothingAt(pos int64) bool {
	b := s.bytes(pos, record.HeaderSize)
	return len(b) < record.HeaderSize || s.Limit.Offset == NoLimit && bytes.Equal(b[:record.HeaderSize], zeros[:record.HeaderSize])
}

// startsWith reports whether the header at the mark's position has the mark's offset.
func (s *Scanner) startsWith(at Mark) bool {
	b := s.bytes(at.Pos, record.HeaderSize)
	return len(b) >= record.HeaderSize && record.Batch(b).Offset() == at.Offset
}

// endsAt reports whether the mark is at the limit's position, and also at the limit's offset if that is known.
func (s *Scanner) endsAt(at Mark) bool {
	return at.Pos == s.Limit.Pos && (at.Offset == s.Limit.Offset || s.Limit.Offset == NoLimit)
}
