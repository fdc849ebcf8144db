package jobcheck

import (
	"slices"
	"strconv"
)

// State is what a broker shows. Scheduled jobs and dead letters move by themselves,
// so the fields must be read in this order: each job is then seen in at least one place.
type State struct {
	Waiting [][]byte // the values of the scheduled records

	Settings   Settings
	Pending    int  // records that are running, waiting, failed or held by their key
	Explained  bool // the group says that it is at its limit of those
	Partitions []Partition

	Records []Record
	Starts  []int64 // of each partition

	Blocked []Place // records that are running, have failed, or wait for a retry
	Letters []Letter
}

// Partition is the group's progress in one partition.
type Partition struct{ Committed, Lag, Missed int64 }

// Lag is how many records the group has not finished.
func (s State) Lag() (lag int64) {
	for _, p := range s.Partitions {
		lag += p.Lag
	}
	return lag
}

// Letter is a record in the dead-letter topic.
type Letter struct {
	Key, Value []byte
	Headers    map[string]string
	Seen       int64 // as in Record
}

// Audit compares a broker's state with the ledger. No client may act while that state is read.
func (l *Ledger) Audit(s State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(s.Partitions) != l.rules.Partitions {
		l.violate(NothingLost, "the group reads %d partitions of the topic's %d", len(s.Partitions), l.rules.Partitions)
		return
	}
	if s.Settings != l.settings {
		l.violate(AttemptsCount, "the group's settings were %+v, and are %+v", l.settings, s.Settings)
	}
	l.auditRecords(s)
	l.auditLetters(s.Letters)
	l.auditScheduled(s.Waiting)
	l.auditProgress(s)
	switch {
	case s.Pending > l.rules.MaxPending:
		l.violate(Bounded, "the group has %d pending records, and its limit is %d", s.Pending, l.rules.MaxPending)
	case s.Pending == l.rules.MaxPending && !s.Explained:
		l.violate(Bounded, "the group is at its limit of %d pending records, and does not say so", s.Pending)
	}
}

func (l *Ledger) auditRecords(s State) {
	present := make(map[Place]bool, len(s.Records))
	for _, r := range s.Records {
		l.learn(r)
		present[r.Place] = true
	}
	l.each(func(at Place, e *entry) {
		if at.Offset >= s.Starts[at.Partition] && !present[at] && !e.unsynced {
			l.violate(RecordsKept, "job %d is gone from %v", e.job, at)
		}
	})
}

func (l *Ledger) auditLetters(letters []Letter) {
	l.each(func(_ Place, e *entry) { e.dead = false })
	l.tally.DeadLetters = len(letters)
	for _, letter := range letters {
		if id := IDOf(letter.Value); id >= 0 && id < l.firstJob {
			continue
		}
		at, attempts, ok := l.origin(letter)
		if !ok {
			l.violate(LetterFirst, "a dead letter's headers name no record: %q", letter.Headers)
			continue
		}
		e := l.learn(Record{at, letter.Key, letter.Value, letter.Seen})
		if e == nil {
			continue
		}
		e.dead = true
		switch {
		case e.condemned:
		case attempts < l.leastAttempts:
			l.violate(AttemptsCount, "%v was dead-lettered after %d attempts, and the limit is %d", at, attempts, l.leastAttempts)
		case attempts == e.besideAt && !e.revived:
			l.violate(AttemptsCount, "%v was dead-lettered for losing attempt %d, in which it did not run alone", at, attempts)
		}
	}
}

// origin reads a dead letter's headers.
func (l *Ledger) origin(letter Letter) (at Place, attempts int, ok bool) {
	var numbers [3]int
	for i, name := range []string{"weir-partition", "weir-offset", "weir-attempts"} {
		n, err := strconv.ParseUint(letter.Headers[name], 10, 24)
		if err != nil {
			return at, 0, false
		}
		numbers[i] = int(n)
	}
	return Place{numbers[0], int64(numbers[1])}, numbers[2], numbers[0] < l.rules.Partitions
}

func (l *Ledger) auditScheduled(values [][]byte) {
	waits := map[int]bool{}
	for _, value := range values {
		id := IDOf(value)
		waits[id] = true
		switch {
		case id < l.firstJob || id >= len(l.jobs) || l.jobs[id].due == 0:
			l.violate(ScheduledKept, "a record with value %.20q waits, and was never scheduled for this topic", value)
		case l.jobs[id].cancelled:
			l.violate(CancelHolds, "job %d was cancelled, and is waiting again", id)
		}
	}
	for id := l.firstJob; id < len(l.jobs); id++ {
		if j := l.jobs[id]; j.waiting && !j.mayBeCancelled && !j.arrived && !waits[id] {
			l.violate(ScheduledKept, "job %d was scheduled, and is neither waiting nor in its topic", id)
		}
	}
}

// auditProgress checks that the group has passed no record that it still owes a worker.
func (l *Ledger) auditProgress(s State) {
	for index, p := range s.Partitions {
		if p.Missed > 0 && !l.moved {
			l.violate(NothingLost, "the group has missed %d records of partition %d, where none expires", p.Missed, index)
		}
	}
	l.each(func(at Place, e *entry) {
		if e.mayBeFinished || e.dead {
			return
		}
		passed := at.Offset < s.Partitions[at.Partition].Committed
		front := l.fronts[keyIn{at.Partition, l.jobs[e.job].key}]
		switch {
		case passed && e.mayFail:
			l.violate(LetterFirst, "%v failed and counts as finished, but has no dead letter", at)
		case passed:
			l.violate(NothingLost, "%v counts as finished, but was not acknowledged, dead-lettered or skipped", at)
		case at.Offset < s.Starts[at.Partition]:
			l.violate(NothingLost, "%v was dropped from the topic before it was finished", at)
		case at.Offset < front && e.mayFail:
			l.violate(LetterFirst, "%v failed and has no dead letter, but offset %d, which has the same key, was delivered", at, front)
		case at.Offset < front:
			l.violate(OrderByKey, "%v is not finished, but offset %d, which has the same key, was delivered", at, front)
		}
	})
}

// Idle checks a new worker that asked for a record and got none, between two audits.
// No other client may act meanwhile.
func (l *Ledger) Idle(before, after State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before.Lag()+int64(len(before.Waiting)) >= int64(l.rules.MaxPending) {
		return // the promise holds below the limit
	}
	busy := map[keyIn]bool{}
	for _, r := range before.Records {
		e, key := l.entry(r.Place), keyIn{r.Partition, string(r.Key)}
		if e.finished || r.Offset < before.Partitions[r.Partition].Committed {
			continue
		}
		if !busy[key] && !e.mayBeFinished && !e.dead && !slices.Contains(after.Blocked, r.Place) {
			l.violate(NoIdleWorker, "a worker got nothing, though %v was ready", r.Place)
			return
		}
		busy[key] = key.key != ""
	}
}
