package commitlog

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// The caller decides where the start should move, with the help of Expired or
// Oldest. TrimTo applies that decision, and consults no clock or limit.

// TrimTo moves the start up to offset, and removes the segments that lie wholly before the start.
// The start is on the disk before any file goes, so that a missing file is never taken for
// damage. On a copy-on-write disk even saving the start takes room, which the reserve gives.
func (l *Log) TrimTo(offset int64) error {
	return l.env.withReserve(func() error { return l.storeAndTrimTo(offset) })
}

func (l *Log) storeAndTrimTo(offset int64) error {
	l.mu.Lock()
	pastStored := offset > l.stored.Offset
	l.mu.Unlock()
	var err error
	if pastStored { // a checkpoint's start cannot be past the stored end
		err = l.store()
	}
	return errors.Join(err, l.trimTo(offset))
}

func (l *Log) trimTo(offset int64) error {
	l.checkpoint.mu.Lock()
	defer l.checkpoint.mu.Unlock()
	l.mu.Lock()
	moved := offset > l.start
	l.start = max(l.start, min(offset, l.synced.Offset))
	l.checkOrder()
	if moved { // a full topic has room again
		l.notify()
	}
	saved := min(offset, l.start) <= l.checkpoint.last.Start // an earlier try may have moved the start and failed to save it
	n := 0
	for n+1 < len(l.segments) && l.segments[n+1].base <= l.start {
		n++
	}
	old := slices.Clone(l.segments[:n])
	l.mu.Unlock()
	if n == 0 && saved {
		return nil
	}
	if err := l.saveCheckpoint(); err != nil {
		return err
	}

	l.mu.Lock()
	l.segments = slices.Delete(l.segments, 0, n)
	l.damage = slices.DeleteFunc(l.damage, func(d Damage) bool { return d.canExpire() && d.From < l.segments[0].base && d.To <= l.start })
	l.mu.Unlock()
	var err error
	for _, s := range old {
		err = errors.Join(err, l.removeSegment(s))
	}
	return err
}

// Prune removes the segments that a ring's start has already passed.
func (l *Log) Prune() error { return l.TrimTo(0) }

// Sealed describes a sealed segment.
type Sealed struct {
	End      int64         // the offset at which it ends
	Appended int64         // the append time of its last batch
	Age      time.Duration // of that batch
}

// Oldest describes the oldest sealed segment, if there is one.
func (l *Log) Oldest() (Sealed, bool) {
	l.mu.Lock()
	if len(l.segments) < 2 {
		l.mu.Unlock()
		return Sealed{}, false
	}
	s, successor := l.segments[0], l.segments[1]
	l.mu.Unlock()
	last := l.lastOf(s, successor)
	l.mu.Lock()
	defer l.mu.Unlock()
	return Sealed{End: successor.base, Appended: last.wall, Age: l.age(last, successor.base)}, true
}

// Expired reports whether every record of the oldest sealed segment is older
// than the topic's retention, and if so, where that segment ends.
func (l *Log) Expired() (end int64, expired bool) {
	l.mu.Lock()
	retention := l.settings.Retention()
	l.mu.Unlock()
	if retention == 0 {
		return 0, false
	}
	oldest, ok := l.Oldest()
	return oldest.End, ok && oldest.Age >= retention
}

// RollIfOld seals the active segment after a quarter of the topic's retention.
// So a record outlives its retention by a quarter at most, in a quiet topic too.
//
// A roll takes room. On a full disk, RollIfOld waits until the whole segment has expired and can
// be removed at once. A full disk refuses new records, so the segment does expire.
func (l *Log) RollIfOld() error {
	l.mu.Lock()
	retention := l.settings.Retention()
	oldest := l.ageByStamp(l.active.first) // rolling early loses nothing
	newest := l.age(cmp.Or(l.latest, l.active.last), l.next.Offset)
	empty := l.placed().Pos == SegmentHeaderSize
	l.mu.Unlock()
	switch {
	case retention == 0 || empty || oldest < retention/4:
		return nil
	case newest >= retention:
		return l.Roll()
	case l.env.isShortOfRoom():
		return nil
	}
	if err := l.rollUnlessEmpty(); !lackedRoom(err) {
		return err
	}
	return nil
}

// RollIfOversized seals an active segment that has outgrown its settings.
func (l *Log) RollIfOversized() (bool, error) {
	l.mu.Lock()
	oversized := l.placed().Pos > segmentBytes(l.settings)
	l.mu.Unlock()
	if !oversized {
		return false, nil
	}
	err := l.Roll()
	return err == nil, err
}
