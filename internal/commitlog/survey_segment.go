package commitlog

import (
	"errors"
	"fmt"
	"io"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/vfs"
)

// The part of a survey that reads one segment's file.

// surveySealed surveys one sealed segment by itself, through a file that is open already.
func surveySealed(path string, f io.ReaderAt, base int64, limit Mark) (index []Mark, findings []Finding, err error) {
	s := &SegmentSurvey{Path: path, Size: limit.Pos, Begin: Mark{Offset: base}}
	v := &surveyor{Survey: &Survey{}}
	err = v.scanSealed(s, f, limit.Offset)
	return s.index, v.Findings, err
}

// scanSealed reads a segment that was synced in full, and must end at successor.
func (v *surveyor) scanSealed(s *SegmentSurvey, f io.ReaderAt, successor int64) error {
	if err := v.readHeader(s, f); err != nil {
		return err
	}
	sc := NewScanner(f, s.Begin, Mark{Offset: successor, Pos: s.Size})
	defer sc.Close()
	return v.scanSynced(s, sc)
}

// scanCompressed is scanSealed for a compressed segment.
func (v *surveyor) scanCompressed(s *SegmentSurvey, f io.ReaderAt, successor int64) (err error) {
	if s.Table, err = ReadBlockTable(f, s.Size, s.Begin.Offset); err != nil {
		return err
	}
	s.Begin = s.Table.Begin()
	s.index = []Mark{s.Begin}
	if s.Table.BadCopies > 0 {
		v.found(BadTable, s.Table.damage(s.Path))
	}
	if s.Table.Lost() {
		v.undated = append(v.undated, &s.Begin)
	} else {
		v.date(s.Begin.Time)
	}
	sc := s.Table.NewScanner(f, successor)
	defer sc.Close()
	return v.scanSynced(s, sc)
}

// scanNewest reads both sides of the checkpoint, and finds where the log ends.
func (v *surveyor) scanNewest(s *SegmentSurvey, f io.ReaderAt) (err error) {
	if err := v.readHeader(s, f); err != nil {
		return err
	}
	begin := s.Begin
	switch {
	case v.CheckpointLost:
		if v.Synced, err = lastIntact(f, begin, s.Size); err != nil {
			return err
		}
	case begin.Offset > v.Checkpoint.Segment: // the segment is newer than the checkpoint
		v.Synced = begin
	default:
		v.Synced = v.Checkpoint.Synced
	}

	sc := NewScanner(f, begin, v.Synced)
	defer sc.Close()
	if err := v.scanBothSides(s, sc); err != nil {
		return err
	}
	if sc.stoppedByDisk() {
		if err := v.scanPastUnreadable(s, f, sc); err != nil {
			return err
		}
	}
	s.unreadable = s.unreadable || v.unreadableEnd || sc.salvager.Unreadable(0, v.End.Pos)
	return sc.Err()
}

// scanBothSides reads from where sc stands up to v.Synced, and then on to the end of the log.
func (v *surveyor) scanBothSides(s *SegmentSurvey, sc *Scanner) error {
	sc.Limit = v.Synced
	if err := v.scanSynced(s, sc); err != nil {
		return err
	}
	sc.At, sc.Limit = v.Synced, Mark{Offset: NoLimit, Pos: s.Size}
	return v.scanTail(s, sc)
}

// scanPastUnreadable goes on from a batch past the checkpoint that the disk cannot read. As when
// the checkpoint is lost, everything up to the last intact batch counts as synced.
func (v *surveyor) scanPastUnreadable(s *SegmentSurvey, f io.ReaderAt, sc *Scanner) (err error) {
	if v.Synced, err = lastIntact(f, sc.At, s.Size); err != nil {
		return err
	}
	if err := v.scanBothSides(s, sc); err != nil {
		return err
	}
	if sc.stoppedByDisk() {
		v.unreadableEnd, v.Torn = true, 0
		v.found(UnreadableEnd, Damage{File: s.Path, What: fmt.Sprintf("the disk cannot read what follows byte %d", v.End.Pos), Unsized: true})
	}
	return nil
}

// readHeader begins a segment's index. A bad header is damage, but the batches after it can still be read.
func (v *surveyor) readHeader(s *SegmentSurvey, f io.ReaderAt) (err error) {
	s.Begin, err = ReadSegmentHeader(f, s.Begin.Offset)
	s.index = []Mark{s.Begin}
	switch {
	case errors.Is(err, envelope.ErrDamaged):
		s.BadHeader, s.unreadable = true, errors.Is(err, vfs.ErrUnreadable)
		v.found(BadHeader, badHeader(s.Path, s.Begin.Offset))
		v.undated = append(v.undated, &s.Begin)
	case err != nil:
		return err
	default:
		v.date(s.Begin.Time)
	}
	return nil
}

// scanSynced reads up to the scanner's limit. All of that was once synced, so
// whatever is not an intact batch is damage, and the scan goes on after it.
func (v *surveyor) scanSynced(s *SegmentSurvey, sc *Scanner) error {
	var resumed int64 // the position just after the last damage
	for !sc.Done() {
		at := sc.At
		if header := sc.Next(); header != nil {
			if at.Pos != resumed { // just after damage the mark's time is unknown, so an entry there would lead a search past the damage
				s.index = extend(s.index, at)
			}
			if err := v.intact(header, sc); err != nil {
				return err
			}
			continue
		}
		finding, err := skipDamage(s.Path, sc)
		if err != nil {
			return err
		}
		resumed = sc.At.Pos
		v.Findings = append(v.Findings, finding)
		s.Holes = append(s.Holes, v.hole(at, sc.At))
	}
	return nil
}

// scanTail reads on from the checkpoint, where sc stands. It adds each batch to s.index and
// passes it to v.intact. Then it sets v.End and v.Torn.
func (v *surveyor) scanTail(s *SegmentSurvey, sc *Scanner) (err error) {
	for {
		at := sc.At
		header := sc.Next()
		if header == nil {
			break
		}
		s.index = extend(s.index, at)
		if err := v.intact(header, sc); err != nil {
			return err
		}
	}
	if err := sc.Err(); err != nil { // a failed read says nothing about where the log ends
		return err
	}
	v.End = sc.At
	v.Torn, err = sc.NonZero(v.End.Pos, s.Size)
	return err
}

// intact records the batch that sc has just stepped over.
func (v *surveyor) intact(header record.Batch, sc *Scanner) error {
	v.date(header.Time())
	if v.visit == nil {
		return nil
	}
	expired := max(0, v.Checkpoint.Start-header.Offset())
	return v.visit(header, max(0, header.Count()-expired), sc)
}

// lastIntact is the end of a segment's last intact batch. It stands in for a
// lost checkpoint, and errs towards calling bad bytes damage and keeping them.
func lastIntact(f io.ReaderAt, begin Mark, size int64) (Mark, error) {
	sc := NewScanner(f, begin, Mark{Offset: NoLimit, Pos: size})
	defer sc.Close()
	end := begin
	for !sc.Done() && sc.Err() == nil {
		if sc.Next() != nil {
			end = sc.At
		} else {
			sc.Resync()
		}
	}
	return end, sc.Err()
}
