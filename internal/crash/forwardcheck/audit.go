package forwardcheck

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// A Rule is one of the things that forwarding promises. A problem begins with its rule.
type Rule string

// The rules, by what breaks them.
const (
	Lost      Rule = "lost"
	Altered   Rule = "altered"
	Reordered Rule = "out of order"
	Repeated  Rule = "repeated"
	Stopped   Rule = "stopped" // a process failed, or never caught up
)

// maxProblems, of each rule, is enough to show a failure's pattern.
const maxProblems = 5

// Tally counts what became of the records.
type Tally struct {
	Acknowledged int `json:"acknowledged"` // by the source
	Lost         int `json:"lost"`         // of those, missing at the destination
	Altered      int `json:"altered"`
	Reordered    int `json:"out_of_order"`
	Repeats      int `json:"repeats"` // copies at the destination beyond those at the source
}

// Add adds another tally to t.
func (t *Tally) Add(other Tally) {
	t.Acknowledged += other.Acknowledged
	t.Lost += other.Lost
	t.Altered += other.Altered
	t.Reordered += other.Reordered
	t.Repeats += other.Repeats
}

// AtSource notes a record that the source holds.
func (l *Ledger) AtSource(r Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, ok := l.identify(r)
	if !ok {
		l.violate(Altered, "the source's %s/%d has a record that was never sent", r.Topic, r.Partition)
		return
	}
	l.entries[id].sourceTimes = append(l.entries[id].sourceTimes, r.Time)
}

// AtDestination judges a record that the destination holds. Each partition's records must come in their order there.
func (l *Ledger) AtDestination(r Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id, ok := l.identify(r)
	if !ok {
		l.violate(Altered, "the destination's %s/%d has a record that was never sent", r.Topic, r.Partition)
		return
	}
	e := &l.entries[id]
	if part := l.difference(e, r); part != "" {
		l.violate(Altered, "record %d of %s/%d arrived with the wrong %s", id, e.sent.Topic, e.sent.Partition, part)
	}
	e.arrivals++
	if e.arrivals > 1 {
		return
	}
	from := stream{e.sent.Topic, e.sent.Partition}
	if id < l.newest[from] {
		l.violate(Reordered, "record %d of %s/%d first arrived after record %d", id, from.topic, from.partition, l.newest[from])
	}
	l.newest[from] = max(l.newest[from], id)
}

// difference names the first part of an arrival that is not as it was sent.
func (l *Ledger) difference(e *entry, got Record) string {
	times := e.sourceTimes
	if !e.sent.Time.IsZero() {
		times = []time.Time{e.sent.Time}
	}
	switch {
	case got.Topic != e.sent.Topic:
		return "topic"
	case got.Partition != e.sent.Partition%l.destinationPartitions:
		return "partition"
	case !sameBytes(got.Key, e.sent.Key):
		return "key"
	case !sameBytes(got.Value, e.sent.Value):
		return "value"
	case !slices.EqualFunc(got.Headers, e.sent.Headers, sameHeader):
		return "headers"
	case !slices.ContainsFunc(times, got.Time.Equal):
		return "time"
	}
	return ""
}

// sameBytes tells null from empty.
func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameHeader(a, b Header) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }

// Finish follows the reading of both brokers. It looks for what is missing and, if
// nothing crashed, for repeats. Call it once.
func (l *Ledger) Finish(crashed bool) Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	var t Tally
	for id, e := range l.entries {
		if e.acknowledged {
			t.Acknowledged++
		}
		if e.acknowledged && e.arrivals == 0 {
			l.violate(Lost, "record %d of %s/%d is not at the destination; the source has it %d times", id, e.sent.Topic, e.sent.Partition, len(e.sourceTimes))
		}
		repeats := max(0, e.arrivals-len(e.sourceTimes))
		t.Repeats += repeats
		if repeats > 0 && !crashed {
			l.violate(Repeated, "record %d of %s/%d arrived %d times, though nothing crashed", id, e.sent.Topic, e.sent.Partition, e.arrivals)
		}
	}
	t.Lost = l.broken[Lost]
	t.Altered = l.broken[Altered]
	t.Reordered = l.broken[Reordered]
	return t
}

// Problems lists the first breaches of each rule.
func (l *Ledger) Problems() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.problems
}

// Violate notes a breach that the workload has seen for itself.
func (l *Ledger) Violate(rule Rule, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violate(rule, format, args...)
}

func (l *Ledger) violate(rule Rule, format string, args ...any) {
	l.broken[rule]++
	if l.broken[rule] <= maxProblems {
		l.problems = append(l.problems, string(rule)+": "+fmt.Sprintf(format, args...))
	}
}
