package commitlog

import (
	"slices"
	"time"
)

// A record's age is measured in elapsed time wherever possible, so setting the date does not
// change it. The date is needed only for an inherited record, one that was there when the log
// opened. Its age at the opening comes from its stamp (its append time), unless the log's owner
// has kept a better date.

const (
	// EarliestDate is 2020. An older date came from a clock that had not been set.
	EarliestDate = 1_577_836_800_000
	// DateSlack is how far a date may be wrong, in ms, before the broker acts on that.
	DateSlack = 1000
	// UnknownDate is the date of records that were stamped by a clock that was known to be behind.
	UnknownDate = 0
)

// Dated says that the records From..To-1 were appended no later than Date, whatever their stamps say.
type Dated struct{ From, To, Date int64 }

// dating holds what a log needs to find the ages of its inherited records. The log's mu guards
// every field except opened.
type dating struct {
	opened   time.Duration // monotonic
	openedOn int64         // the same moment, in Unix ms
	dates    []Dated
}

func newDating(c Clock) dating { return dating{openedOn: c.Wall(), opened: c.Mono()} }

// UseDates gives a log that has just been opened the dates that were kept for it.
func (l *Log) UseDates(dates []Dated) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dates = dates
}

// TrustDate corrects the date of the log's opening. Call it when the log was opened under a wrong
// clock, and the clock has now been put right.
func (l *Log) TrustDate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.openedOn = l.env.Clock.Wall() - (l.env.Clock.Mono() - l.opened).Milliseconds() - 1 // rounded so that no record gets older
}

// LastStamp is the append time of the newest batch that the log has ever had, or 0.
func (l *Log) LastStamp() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.next.Time
}

// ageByStamp is the age of a batch whose stamp is trusted. An inherited batch is at least as old
// as the log's opening. The caller holds mu.
func (l *Log) ageByStamp(m moment) time.Duration {
	now := l.env.Clock.Mono()
	switch {
	case m.ours:
		return now - m.mono
	case m.wall < EarliestDate:
		return now - l.opened
	}
	return now - l.opened + max(0, time.UnixMilli(l.openedOn).Sub(time.UnixMilli(m.wall)))
}

// age is the age of the batch that ends at the offset end. The caller holds mu.
func (l *Log) age(m moment, end int64) time.Duration {
	for _, d := range l.dates {
		switch {
		case end <= d.From || end > d.To:
		case d.Date == UnknownDate:
			return l.ageByStamp(m.stamped(UnknownDate))
		default:
			m.wall = max(m.wall, d.Date)
		}
	}
	return l.ageByStamp(m)
}

// lastOf is when a sealed segment's last batch was appended. It may read the successor's header.
func (l *Log) lastOf(s, successor *segment) moment {
	l.mu.Lock()
	last, latest := s.last, l.written.Time
	l.mu.Unlock()
	if last == (moment{}) {
		last.wall = max(1, min(l.timeBefore(successor), latest))
		l.mu.Lock()
		s.last = last
		l.mu.Unlock()
	}
	return last
}

// Dates returns the date of each segment, by the current clock. Given these dates, the next
// opening finds the same ages. A segment gets a date even if its last stamp is right: its other
// stamps may be wrong, and a crash or a restore can make any batch the last of a segment.
func (l *Log) Dates() (dates []Dated) {
	add := func(from, to int64, last moment) {
		l.mu.Lock()
		defer l.mu.Unlock()
		age := l.age(last, to)
		date := l.env.Clock.Wall() - age.Milliseconds() + 1 // rounded up
		if from < to {
			dates = append(dates, Dated{from, to, date})
		}
	}
	l.mu.Lock()
	segments, end, latest := slices.Clone(l.segments), l.next, l.latest
	l.mu.Unlock()
	newest := len(segments) - 1
	for i, s := range segments[:newest] {
		add(s.base, segments[i+1].base, l.lastOf(s, segments[i+1]))
	}
	add(segments[newest].base, end.Offset, latest.stamped(end.Time))
	return dates
}

// Undated returns a range with an unknown date. The range covers the records appended since a
// moment of elapsed time, and all future records.
func (l *Log) Undated(since time.Duration) Dated {
	l.mu.Lock()
	defer l.mu.Unlock()
	isRecent := func(m moment) bool { return m.ours && m.mono >= since }
	from := l.next.Offset
	if isRecent(l.latest) {
		i := slices.IndexFunc(l.segments, func(s *segment) bool { return isRecent(s.last) || s == l.active.segment })
		from = l.segments[i].base
	}
	return Dated{From: from, To: NoLimit, Date: UnknownDate}
}
