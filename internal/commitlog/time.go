package commitlog

import (
	"errors"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/errcode"
)

// Clock gives both the date and the elapsed time, because the date can jump and elapsed time cannot.
type Clock interface {
	Wall() int64         // Unix ms
	Mono() time.Duration // since any fixed moment
}

// SystemClock is the machine's clock.
var SystemClock Clock = systemClock{time.Now()}

type systemClock struct{ zero time.Time }

func (systemClock) Wall() int64           { return time.Now().UnixMilli() }
func (c systemClock) Mono() time.Duration { return time.Since(c.zero) }

// A moment is when a batch was appended.
type moment struct {
	wall int64
	mono time.Duration
	ours bool // this process appended the batch, so mono is known
}

// stamped is the same moment of elapsed time, for a batch with another append time.
func (m moment) stamped(wall int64) moment {
	m.wall = wall
	return m
}

// TimeAt is the append time of the record at offset, which must be before the end.
func (l *Log) TimeAt(offset int64) (int64, error) {
	span, err := l.seek(offset)
	if span == nil {
		return 0, err
	}
	defer span.Close()
	return span.To.Time, nil
}

// OffsetAt is the offset of the first record appended at or after t, or the end. If damage hides
// that record, OffsetAt returns the lowest offset that the record could have.
func (l *Log) OffsetAt(t int64) (int64, error) {
	l.mu.Lock()
	segments, offset, end := slices.Clone(l.segments), l.start, l.synced
	l.mu.Unlock()
	if t > end.Time {
		return end.Offset, nil
	}
	if i := sort.Search(len(segments), func(i int) bool { return l.timeBefore(segments[i]) >= t }); i > 0 {
		offset = max(offset, segments[i-1].base)
	}
	for found := false; !found; {
		var err error
		switch offset, found, err = l.findTime(offset, t); {
		case errcode.Is(err, errcode.OutOfRange): // retention has overtaken the search
			offset, _ = l.Range()
		case errcode.Is(err, errcode.Damaged):
			found = true
		case err != nil:
			return 0, err
		}
	}
	return offset, nil
}

// findTime searches the segment that holds from. If no record there is late enough, it returns
// the segment's end.
func (l *Log) findTime(from, t int64) (offset int64, found bool, err error) {
	span, limit, err := l.open(from)
	if span == nil {
		return from, err == nil, err
	}
	defer span.Close()
	if err := span.start(limit, func(m Mark) bool { return m.Time < t }); err != nil {
		return from, false, err
	}
	for sc := span.scanner; !sc.Done(); {
		at := sc.At
		if b := sc.Next(); b == nil || b.Time() >= t {
			return max(from, at.Offset), true, sc.Err()
		}
	}
	return limit.Offset, false, nil
}

// timeBefore is the append time of the last batch before a segment, from its header. If the
// header cannot be read, it returns the latest possible time, so that the caller reads and keeps
// too much rather than too little.
func (l *Log) timeBefore(s *segment) int64 {
	s, err := l.acquireCurrent(s)
	if err != nil {
		return math.MaxInt64
	}
	at, err := l.beginOf(s)
	if errors.Join(err, l.env.cache.release(s)) != nil {
		return math.MaxInt64
	}
	return at.Time
}

// beginOf is ReadSegmentHeader for an open segment of either kind.
func (l *Log) beginOf(s *segment) (Mark, error) {
	if !IsCompressed(s.path) {
		return ReadSegmentHeader(s.file, s.base)
	}
	table, err := l.blockTable(s)
	if err != nil {
		return Mark{}, err
	}
	if table.Lost() {
		return table.Begin(), envelope.ErrDamaged
	}
	return table.Begin(), nil
}
