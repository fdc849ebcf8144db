package schedule

import (
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// Every due time is stored as a date, since only a date means anything after a restart. But a
// delay must not change when the date is set. So the store compares the date with elapsed time
// whenever it reads the clock, and if the date has jumped, the store first writes an entry that
// moves the delayed records by as much.
//
// A clock that is behind may be put right while the broker is stopped, when no one sees the step.
// So while the date is known to be behind, the store also logs the clock's readings. The next
// start treats all the time since the last reading as a step, so no delay ends early.

// When says when records are due: at the time At if At is set, and otherwise after Delay.
type When struct {
	Delay time.Duration
	At    time.Time
}

const (
	// wobble is how far the date may stray from elapsed time, in ms, before that counts as a step.
	wobble = 10
	// noteEvery is how often, in ms, the store logs the reading of a clock that is behind.
	noteEvery = 60_000
)

// A clock reads the date, and also works out from elapsed time what the date should be.
type clock struct {
	commitlog.Clock
	skew time.Duration // the date minus the monotonic time, as of the last step

	isBehind bool
	// startedBehind holds until the date is set forward. A clock that only runs on past the
	// newest stamp has not been put right.
	startedBehind bool
	// firstMoved is the first id that a step moves. Records with lower ids were stored under a
	// true date, so the step that puts a wrong clock right must not move them.
	firstMoved int64
}

// behind is what the log says of a clock that is behind. It is zero if the clock is not behind.
type behind struct {
	from int64 // the first id of the records whose times go by that clock
	read int64 // the date that the clock gave
}

func (b behind) entry() Entry { return Entry{Kind: EntryBehind, ID: b.from, Time: b.read} }

// mark is what the log should say of the clock now.
func (c *clock) mark(now reading) behind {
	if !c.isBehind {
		return behind{}
	}
	return behind{max(1, c.firstMoved), now.wall}
}

// A reading is the date in Unix ms, by the calendar and by elapsed time.
type reading struct {
	wall, steady int64
	mono         time.Duration
}

// passed is the latest due time that has certainly come.
func (r reading) passed() int64 { return min(r.wall, r.steady) }

// newClock must be called after the log has been replayed.
func (s *Store) newClock() clock {
	c := clock{Clock: s.cfg.Clock}
	r := c.read()
	if r.wall < s.earliestToday() {
		c.startedBehind, c.firstMoved = true, s.state.end+1
	}
	if last := s.state.behind; last.from != 0 { // so that the first reading finds a step
		r.wall, c.firstMoved = last.read, last.from
	}
	c.follow(r)
	return c
}

// earliestToday is the earliest that the true date can be.
func (s *Store) earliestToday() int64 {
	return max(s.cfg.EarliestToday, s.log.LastStamp()-commitlog.DateSlack)
}

// read reads the date and the elapsed time. It tries again if it was interrupted between the two,
// because the pause would look like a step.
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

// now reads the clock, and first stores any change in the clock's state. It fails once the broker
// has stopped. The caller holds turn.
func (s *Store) now() (reading, error) {
	if err := s.cfg.Running(); err != nil {
		return reading{}, err
	}
	return s.readAndNote(noteEvery)
}

// noteLastReading is called as the broker stops. The next start cannot see whether the date was
// stepped, so it adds all the time since the last note to delays.
func (s *Store) noteLastReading() error {
	if s.state.count == 0 {
		return nil
	}
	_, err := s.readAndNote(1)
	return err
}

// readAndNote reads the clock, and stores any step of the date. If the date is behind, it also
// stores the reading, unless it stored one in the last every ms. s.clock changes only once those
// entries are on the disk.
func (s *Store) readAndNote(every int64) (reading, error) {
	c, earliest := s.clock, s.earliestToday()
	r := c.read()
	var entries []Entry
	step := r.wall - r.steady
	stepped := step < -wobble || step > wobble
	if stepped {
		if s.state.count > 0 {
			entries = append(entries, Entry{Kind: EntryStepped, ID: c.firstMoved, Time: step})
		}
		c.follow(r)
		r.steady = r.wall
	}
	if step > wobble && r.wall >= earliest {
		c.startedBehind = false
	}
	c.isBehind = c.startedBehind || r.wall < earliest
	if !c.isBehind {
		c.firstMoved = 0
	}

	mark, noted := c.mark(r), s.state.behind
	outdated := mark.from != noted.from || c.isBehind && (stepped || mark.read-noted.read >= every)
	if outdated && (s.state.count > 0 || !c.isBehind) {
		entries = append(entries, mark.entry())
	}
	if len(entries) > 0 {
		if err := s.writeEntries(entries...); err != nil {
			return r, err
		}
	}
	s.clock = c
	return r, nil
}

// A ClockNote is what the log says of the clock at one moment. A backup takes one before its Exports.
type ClockNote struct {
	behind behind
	steps  int
}

// ClockNote returns the current note.
func (s *Store) ClockNote() ClockNote {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ClockNote{s.state.behind, s.state.steps}
}

// Export calls emit with the entry that says that the clock is behind. If the clock is not
// behind, it does nothing.
func (n ClockNote) Export(emit func(record.Batch) error) error {
	if n.behind.from == 0 {
		return nil
	}
	var builder Builder
	builder.Add(n.behind.entry())
	return emit(builder.Seal())
}

// HoldsUntil reports whether n is true of all the records that were exported between it and a later note.
func (n ClockNote) HoldsUntil(later ClockNote) bool {
	return n.steps == later.steps || n.behind.from == 0 && later.behind.from == 0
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
