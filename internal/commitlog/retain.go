package commitlog

import (
	"errors"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// TrimTo moves the start up to offset, and removes the segments that lie wholly
// before the start. The start is on the disk before any file goes, so that a
// missing file is never taken for damage.
func (l *Log) TrimTo(offset int64) error {
	l.checkpointMu.Lock()
	defer l.checkpointMu.Unlock()
	l.mu.Lock()
	moved := offset > l.start
	l.start = max(l.start, min(offset, l.synced.Offset))
	n := 0
	for n+1 < len(l.segments) && l.segments[n+1].base <= l.start {
		n++
	}
	old := slices.Clone(l.segments[:n])
	l.mu.Unlock()
	if n == 0 && !moved {
		return nil
	}
	if err := l.saveCheckpoint(); err != nil {
		return err
	}

	l.mu.Lock()
	l.segments = slices.Delete(l.segments, 0, n)
	l.damage = slices.DeleteFunc(l.damage, func(d Damage) bool { return d.From < l.segments[0].base && d.To <= l.start })
	l.mu.Unlock()
	var err error
	for _, s := range old {
		err = errors.Join(err, l.env.cache.forget(s), l.env.FS.RemoveAll(IndexPath(s.path)), l.env.FS.RemoveAll(s.path))
	}
	return err
}

// Oldest describes the oldest sealed segment, if there is one: the offset at
// which it ends, and the append time and age of its last batch.
func (l *Log) Oldest() (end, appended int64, age time.Duration, ok bool) {
	l.mu.Lock()
	if len(l.segments) < 2 {
		l.mu.Unlock()
		return 0, 0, 0, false
	}
	s, successor, last, latest := l.segments[0], l.segments[1], l.segments[0].last, l.written.Time
	l.mu.Unlock()
	if last == (moment{}) {
		last.wall = max(1, min(l.timeBefore(successor), latest))
		l.mu.Lock()
		s.last = last
		l.mu.Unlock()
	}
	return successor.base, last.wall, l.age(last), true
}

// Expire removes the segments whose every record is older than the topic's
// retention. It seals the active one after a quarter of that time, so a record
// outlives its retention by a quarter at most, in a quiet topic too.
func (l *Log) Expire() (err error) {
	l.mu.Lock()
	retention, first, empty := l.settings.Retention(), l.active().first, l.written.Pos == SegmentHeaderSize
	l.mu.Unlock()
	if retention == 0 {
		return nil
	}
	if !empty && l.age(first) >= retention/4 {
		err = l.Roll() // on a full disk this fails, and removing what can be removed matters all the more
	}
	for {
		end, _, age, ok := l.Oldest()
		if !ok || age < retention {
			return err
		}
		if trimErr := l.TrimTo(end); trimErr != nil {
			return errors.Join(err, trimErr)
		}
	}
}

// RollIfOversized seals an active segment that has outgrown its settings.
func (l *Log) RollIfOversized() (bool, error) {
	l.mu.Lock()
	oversized := l.written.Pos > segmentBytes(l.settings)
	l.mu.Unlock()
	if !oversized {
		return false, nil
	}
	err := l.Roll()
	return err == nil, err
}

// ErrFull refuses a batch that a topic with when-full=reject has no room for.
var ErrFull = errcode.New(errcode.TopicFull, "topic full")

// SetFloor gives the log its slowest group's commit, or 0 if no group reads it.
func (l *Log) SetFloor(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.floor != offset {
		l.floor = offset
		l.advanceRing()
		l.notify()
	}
}

// HasRoom reports whether count more records would escape ErrFull.
func (l *Log) HasRoom(count int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hasRoom(count) || l.refusal != nil
}

func (l *Log) hasRoom(count int64) bool {
	return !l.settings.Rejects() || l.next.Offset+count <= max(l.floor, l.start)+l.settings.Capacity
}

// advanceRing keeps a fixed-capacity log to its newest records. The start
// follows from the synced end, so it survives a crash without being stored.
func (l *Log) advanceRing() {
	if l.settings.Capacity == 0 {
		return
	}
	start := l.synced.Offset - l.settings.Capacity
	if l.settings.Rejects() {
		start = min(start, l.floor)
	}
	l.start = max(l.start, start)
}
