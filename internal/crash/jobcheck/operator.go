package jobcheck

import (
	"cmp"
	"maps"
	"math"
)

// Settings are the group's settings in the topic.
type Settings struct {
	Attempts   int    // 0: no limit
	DeadLetter string // empty: none
}

// An arrangement is what an operator has made of the topic and the group.
type arrangement struct {
	topicMade bool // and no one has asked to delete it
	arranged  bool // the group is shared, and has these settings
	settings  Settings
	moved     bool // the group has been sought, so it may count records as missed

	leastAttempts, mostAttempts int // of all the limits that have been asked for
}

// TopicMade notes that the topic exists.
func (l *Ledger) TopicMade() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.topicMade = true
}

// DeletingTopic comes before a request to delete the topic.
func (l *Ledger) DeletingTopic() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.topicMade, l.arranged = false, false
	l.giveBack(func(Worker) bool { return true })
}

// TopicGone notes that the topic does not exist. None of its jobs may be seen again.
func (l *Ledger) TopicGone() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.topicMade {
		l.violate(RecordsKept, "the topic is gone, and no one deleted it")
	}
	l.forgetTopic()
}

// Altering comes before a request that makes the group, deletes it, or changes its
// kind or its settings. s is what the settings are to be in the end.
func (l *Ledger) Altering(s Settings) {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := cmp.Or(s.Attempts, math.MaxInt)
	l.arranged, l.settings = false, s
	l.leastAttempts, l.mostAttempts = min(cmp.Or(l.leastAttempts, limit), limit), max(l.mostAttempts, limit)
}

// Altered notes that the group is shared, and has the settings last given to Altering.
func (l *Ledger) Altered() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arranged = true
}

// Arranged reports whether the topic and the group must exist, with known settings.
func (l *Ledger) Arranged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arranged
}

// Seeking comes before a request that may make the group go on from a place.
// An audit must have seen the records before that place.
func (l *Ledger) Seeking(to Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.moved = true
	maps.DeleteFunc(l.holders, func(at Place, _ Worker) bool { return at.Partition == to.Partition })
	maps.DeleteFunc(l.fronts, func(in keyIn, _ int64) bool { return in.partition == to.Partition })
	l.each(func(at Place, e *entry) {
		if at.Partition != to.Partition {
			return
		}
		e.attempts, e.syncedAttempts, e.revived = 0, 0, true
		if at.Offset < to.Offset {
			e.mayBeFinished = true
		} else {
			e.finished = false
		}
	})
}

// Sought notes that the group goes on from a place: all before it is finished, and nothing after it.
func (l *Ledger) Sought(to Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.each(func(at Place, e *entry) {
		if at.Partition == to.Partition {
			e.finished = at.Offset < to.Offset
			e.mayBeFinished = e.finished
		}
	})
}

// Skipping comes before a request to skip a record.
func (l *Ledger) Skipping(at Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entry(at)
	e.mayBeFinished = true
	if _, held := l.holders[at]; held { // if the request fails, a clean stop may yet give the attempt back
		e.attempts, e.besideAt = e.attempts-1, 0
		delete(l.holders, at)
	}
}

// Skipped notes that a record has been skipped.
func (l *Ledger) Skipped(at Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entry(at).finished = true
}

// Retrying comes before a request to retry a record.
func (l *Ledger) Retrying(at Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entry(at).revived = true
}
