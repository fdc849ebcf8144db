package schedule

import (
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// Every due time is stored as a date, since only a date means anything after a
// restart. But a delay must not change when the date is set. So the store compares
// the date with elapsed time whenever it reads the clock, and if the date has
// jumped, it first writes an entry that moves the delayed records by as much.

// When says when records are due: at At if that is set, and otherwise after Delay.
type When struct {
	Delay time.Duration
	At    time.Time
}

const (
	// wobble is how far the date may stray from elapsed time, in ms, before that counts as a step.
	wobble = 10
	// earliestDate is 2020. An older date came from a clock that had not been set.
	earliestDate = 1_577_836_800_000
)

// A clock reads the date, and knows what elapsed time says that the date should be.
type clock struct {
	commitlog.Clock
	skew time.Duration // the date less the monotonic time, as of the last step

	// A machine that starts with a date before the log's last entry has a clock that
	// is wrong. The step that puts it right must not move the records that were
	// stored under a true date. Both fields are zero once the date has caught up.
	lastWritten int64 // the date of that entry
	firstOwnID  int64 // the first id given out since the start
}

// A reading is the date in Unix ms, by the calendar and by elapsed time.
type reading struct {
	wall, steady int64
	mono         time.Duration
}

// passed is the latest due time that has certainly come.
func (r reading) passed() int64 { return min(r.wall, r.steady) }

func newClock(source commitlog.Clock, lastWritten, nextID int64) clock {
	c := clock{Clock: source}
	r := c.read()
	c.follow(r)
	if lastWritten >= earliestDate && r.wall < lastWritten {
		c.lastWritten, c.firstOwnID = lastWritten, nextID
	}
	return c
}

// read tries again if it was interrupted between the two faces, which would look like a step.
func (c *clock) read() (r reading) {
	for range 100 {
		before := c.Mono()
		r.wall = c.Wall()
		r.mono = c.Mono()
		if r.mono-before < time.Millisecond {
			break
		}
	}
	r.steady = (r.mono + c.skew).Milliseconds()
	return r
}

// follow takes a reading's date as true.
func (c *clock) follow(r reading) { c.skew = time.Duration(r.wall)*time.Millisecond - r.mono }

// now reads the clock, and first stores any step that it has made. It fails
// once the broker has stopped. The caller holds turn.
func (s *Store) now() (reading, error) {
	if err := s.cfg.Running(); err != nil {
		return reading{}, err
	}
	c := &s.clock
	r := c.read()
	if step := r.wall - r.steady; step < -wobble || step > wobble {
		if s.state.count > 0 {
			if err := s.writeEntries(Entry{Kind: EntryStepped, ID: c.firstOwnID, Time: step}); err != nil {
				return r, err
			}
		}
		c.follow(r)
		r.steady = r.wall
	}
	if r.wall >= c.lastWritten {
		c.lastWritten, c.firstOwnID = 0, 0
	}
	return r, nil
}

// due decides the date at which records are due. Every rounding makes it later.
func (w When) due(now reading) (int64, error) {
	const roundUp = time.Millisecond - 1
	switch {
	case w.Delay < 0:
		return 0, errcode.New(errcode.Invalid, "the delay of %v is negative; nothing was stored", w.Delay)
	case w.Delay > limits.MaxDelay:
		return 0, errcode.New(errcode.Invalid, "the delay of %v is over the limit of 10 years; nothing was stored", w.Delay)
	case w.At.IsZero() && w.Delay == 0:
		return clampDue(now.passed()), nil
	case w.At.IsZero():
		return clampDue(max(now.wall, now.steady) + 1 + (w.Delay + roundUp).Milliseconds()), nil
	case w.Delay != 0:
		return 0, errcode.New(errcode.Invalid, "records take a delay or a time, and not both; nothing was stored")
	case w.At.Before(time.UnixMilli(0)):
		return 0, nil
	}
	if today := time.UnixMilli(now.wall); w.At.After(today.Add(limits.MaxDelay)) {
		return 0, errcode.New(errcode.Invalid, "the time %s is more than 10 years after the broker's date, %s; nothing was stored",
			w.At.UTC().Format(time.RFC3339), today.UTC().Format(time.RFC3339))
	}
	return clampDue(w.At.Add(roundUp).UnixMilli()), nil
}
