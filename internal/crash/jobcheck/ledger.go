// Package jobcheck judges one shared group in one topic by the promises in
// docs/durability.md. It knows only what clients did and were told, keeps that in
// memory, and imports nothing of Weir's.
//
// A request may take effect at any time after it is sent, or never. So a workload
// reports each request twice. Before it is sent (Answering, Cancelling, Seeking),
// the ledger allows its effect. Once the broker has confirmed it (Confirmed,
// Cancelled, Sought), the ledger requires its effect.
//
//	ledger.go    jobs, and the records that hold them
//	workers.go   deliveries and their outcomes
//	operator.go  what an operator does
//	audit.go     comparing all that with what a broker holds
package jobcheck

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Rules are the settings that stay the same for a whole run.
type Rules struct {
	Partitions int
	Fast       bool // the topic acknowledges a record before it is on the disk
	MaxPending int
}

// Ledger is the checker's record. Its methods may be called concurrently.
type Ledger struct {
	mu sync.Mutex
	book
	tally    Tally
	problems []string
}

// A book is all that a Ledger knows.
type book struct {
	rules    Rules
	jobs     []job     // by ID
	firstJob int       // older jobs went with a deleted topic
	entries  [][]entry // by partition and offset

	fronts  map[keyIn]int64  // the highest offset of each key that has been delivered
	holders map[Place]Worker // leases that cannot have ended
	lost    []bool           // by Worker

	arrangement
}

// A job is what a producer sent. A crash may store it in more than one record.
type job struct {
	key     string // empty: none
	due     int64  // in Unix ms, if it is scheduled
	waiting bool   // the broker acknowledged it as scheduled
	arrived bool   // it has been seen in the topic

	mayBeCancelled, cancelled bool
}

// An entry is what is known of the record at one offset.
type entry struct {
	known    bool
	unsynced bool // fast mode acknowledged it, and no consumer has seen it
	job      int

	mayBeFinished bool // it was acknowledged or skipped since its last delivery
	finished      bool // the broker confirmed that
	dead          bool // the last audit found its dead letter

	attempts       int  // the broker's count is at least this
	syncedAttempts int  // and at least this after a power cut
	besideAt       int  // the attempt that ran beside another on its worker, unless it reported an outcome
	mayFail        bool // a worker has said that it can never succeed, or has seen its last attempt
	condemned      bool // a worker has said that it can never succeed
	failed         bool // the broker confirmed that
	revived        bool // an operator or a crash gave it attempts beyond the limit
}

// Place names a record.
type Place struct {
	Partition int
	Offset    int64
}

func (p Place) String() string { return fmt.Sprintf("partition %d offset %d", p.Partition, p.Offset) }

type keyIn struct {
	partition int
	key       string
}

// Record is a record as a client saw it.
type Record struct {
	Place
	Key, Value []byte
	Seen       int64 // when, in Unix ms by the workload's clock
}

// Job is a record to be sent.
type Job struct {
	ID         int
	Key, Value []byte
}

// New returns the ledger of a broker that has nothing yet.
func New(rules Rules) *Ledger {
	l := &Ledger{book: book{rules: rules}}
	l.forgetTopic()
	return l
}

func (l *Ledger) forgetTopic() {
	l.firstJob, l.entries = len(l.jobs), make([][]entry, l.rules.Partitions)
	l.fronts, l.holders = map[keyIn]int64{}, map[Place]Worker{}
	l.arrangement = arrangement{}
}

// Fork returns a ledger that knows the same, for another future. Its tally and its problems begin empty.
func (l *Ledger) Fork() *Ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.book
	b.jobs, b.lost, b.entries = slices.Clone(b.jobs), slices.Clone(b.lost), slices.Clone(b.entries)
	b.fronts, b.holders = maps.Clone(b.fronts), maps.Clone(b.holders)
	for i := range b.entries {
		b.entries[i] = slices.Clone(b.entries[i])
	}
	return &Ledger{book: b}
}

// NewJob makes a job. An empty key is none. due is 0, or the Unix ms before which the job must not appear.
func (l *Ledger) NewJob(key string, due int64) Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	j := Job{ID: len(l.jobs), Value: []byte(valueOf(len(l.jobs)))}
	if key != "" {
		j.Key = []byte(key)
	}
	l.jobs = append(l.jobs, job{key: key, due: due})
	return j
}

func valueOf(id int) string { return strconv.Itoa(id) + " " + strings.Repeat("job", id*37%120) }

// IDOf returns the ID of the job with this value, or -1 if no job could have it.
func IDOf(value []byte) int {
	number, _, _ := strings.Cut(string(value), " ")
	id, err := strconv.ParseUint(number, 10, 24)
	if err != nil || valueOf(int(id)) != string(value) {
		return -1
	}
	return int(id)
}

// Stored notes that a job's produce was acknowledged.
func (l *Ledger) Stored(j Job, at Place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.Stored++
	seen := l.entry(at).known
	if e := l.learn(Record{Place: at, Key: j.Key, Value: j.Value}); e != nil && !seen {
		e.unsynced = l.rules.Fast
	}
}

// Scheduled notes that a job's scheduling was acknowledged.
func (l *Ledger) Scheduled(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.Scheduled++
	l.jobs[id].waiting = true
}

// Cancelling comes before a request to cancel a scheduled job.
func (l *Ledger) Cancelling(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs[id].mayBeCancelled = true
}

// Cancelled notes the answer to that request: whether the job was still waiting.
func (l *Ledger) Cancelled(id int, was bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	j := &l.jobs[id]
	j.mayBeCancelled, j.cancelled = was, was
	if !was {
		return
	}
	l.tally.Cancelled++
	if j.arrived {
		l.violate(CancelHolds, "job %d was cancelled, though it is in the topic", id)
	}
}

// entry makes room for a place. What it returns is good until its next call.
func (l *Ledger) entry(at Place) *entry {
	entries := &l.entries[at.Partition]
	for int64(len(*entries)) <= at.Offset {
		*entries = append(*entries, entry{})
	}
	return &(*entries)[at.Offset]
}

// each calls f with every known record, by partition and offset.
func (l *Ledger) each(f func(Place, *entry)) {
	for partition, entries := range l.entries {
		for offset := range entries {
			if e := &entries[offset]; e.known {
				f(Place{partition, int64(offset)}, e)
			}
		}
	}
}

// learn checks a record that the broker has shown. It returns the record's entry, or nil if the record is wrong.
func (l *Ledger) learn(r Record) *entry {
	id := IDOf(r.Value)
	if id < l.firstJob || id >= len(l.jobs) || l.jobs[id].key != string(r.Key) {
		l.violate(RecordsKept, "%v has key %q and value %.20q, which was never sent to this topic", r.Place, r.Key, r.Value)
		return nil
	}
	e, j := l.entry(r.Place), &l.jobs[id]
	switch {
	case e.known && e.job != id:
		l.violate(OffsetsKept, "%v held job %d, and now holds job %d", r.Place, e.job, id)
		return nil
	case j.cancelled:
		l.violate(CancelHolds, "job %d was cancelled, and is at %v", id, r.Place)
	case r.Seen < j.due:
		l.violate(NeverEarly, "job %d is at %v, %d ms before its time", id, r.Place, j.due-r.Seen)
	}
	e.known, e.unsynced, e.job, j.arrived = true, false, id, true
	return e
}

// Crashed notes that the broker has ended, and with it every lease. It comes after the last report from that broker's clients.
func (l *Ledger) Crashed(powerCut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tally.LostLeases += len(l.holders)
	clear(l.holders)
	if !powerCut {
		return
	}
	l.each(func(_ Place, e *entry) {
		e.attempts, e.besideAt = e.syncedAttempts, 0
		if e.unsynced {
			*e = entry{}
		}
	})
}
