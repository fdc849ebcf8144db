// Package check decides whether a broker kept its promises through crashes.
//
// A Ledger remembers what producers sent and were told, and what consumers
// handled. It lives in the harness's memory, off the disk under test, and
// imports nothing of the broker, so that the two cannot share a mistake.
package check

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// Kind names a way to break a promise.
type Kind string

// The kinds of violation.
const (
	Lost          Kind = "lost"           // acknowledged or read, and gone
	Reordered     Kind = "reordered"      // stored ahead of one that its producer sent earlier
	Altered       Kind = "altered"        // not the bytes that were sent
	NeverSent     Kind = "never_sent"     // no producer sent it
	OffsetChanged Kind = "offset_changed" // an offset held another record when it was read before
	CommitBack    Kind = "commit_back"    // an acknowledged commit was forgotten
	CommitAhead   Kind = "commit_ahead"   // a commit lies past the end of the log
	Missed        Kind = "missed"         // the group passed a record without handling it
	Retention     Kind = "retention"      // the start of the log is not where the settings put it
	Window        Kind = "window"         // fast mode leaves records unsynced past its interval
	Broker        Kind = "broker"         // it did not start, serve or stop by itself
)

// promiseOf gives the number, in docs/durability.md, of the promise that each kind breaks.
var promiseOf = map[Kind]int{
	Lost: 1, Altered: 1, NeverSent: 1, Retention: 1, Window: 1,
	OffsetChanged: 2, CommitAhead: 2,
	Reordered: 3, CommitBack: 3, Missed: 3,
	Broker: 4,
}

// Promises are what the topic under test may and may not do.
type Promises struct {
	Partitions     int
	LosesUnsynced  bool          // a crash may take the tail of the log: fast mode under a power cut
	Capacity       int64         // exactly the newest Capacity records of each partition are kept
	Retention      time.Duration // older records may go
	RetentionBytes int64         // records may go while the topic holds more bytes than this
	SegmentBytes   int64         // and they go this many bytes at a time, or one batch
}

// Record is a record as it was found at an offset.
type Record struct {
	Partition int
	Offset    int64
	ID        uint64 // the number in its value
	Sum       uint32 // of its key and value
}

// Verdict is what a Ledger has found so far.
type Verdict struct {
	Acknowledged int
	Lost         int           // acknowledged records that are gone, allowed or not
	LossWindow   time.Duration // from the first such acknowledgement to its crash
	Duplicated   int           // second copies in the log, which a retry may leave
	Redelivered  int           // records that the group handled again
	Violations   map[Kind]int
	Problems     []string // the first few of each kind, in words
}

// Ledger is the record of one run. It is safe for concurrent use.
type Ledger struct {
	promises Promises

	mu         sync.Mutex // guards all below
	sent       []sent     // by ID
	sentBytes  int64
	sizes      sizes
	partitions []*partition
	crashes    []time.Time
	reported   map[string]bool // so that a second audit does not count a violation again
	verdict    Verdict
}

type sent struct {
	producer  int
	sum       uint32
	size      int64
	at        time.Time
	crashes   int       // how many had happened when it was sent
	ackedAt   time.Time // zero until it is acknowledged
	partition int
	offset    int64
	stored    bool // an audit has found a copy
	lost      bool
}

type partition struct {
	read      map[int64]uint64 // the ID at each offset that anyone has read
	readEnd   int64            // the furthest end that was read, or shown to be synced
	handled   map[int64]bool
	gaps      [][2]int64 // ranges that the group was told had expired
	committed int64      // the group's position is known to be durable up to here
	start     int64
	mayPurge  int64          // the broker has been asked to drop all before this
	audited   int64          // audits have gone through all below this offset
	newest    map[int]uint64 // each producer's highest ID below audited
	blind     map[int]bool   // offsets have expired unaudited since that producer's newest
	unseen    []unseen
	recovered map[int]int64 // the end of the log after each crash
}

// unseen is a producer's IDs, from up to to, that may have been stored at offsets
// which expired before any audit: a later copy of one is no proof of reordering.
type unseen struct {
	producer int
	from, to uint64
}

// NewLedger returns an empty ledger.
func NewLedger(promises Promises) *Ledger {
	l := &Ledger{promises: promises, reported: map[string]bool{}, verdict: Verdict{Violations: map[Kind]int{}}}
	l.sizes.unanswered = map[int]int64{}
	for range promises.Partitions {
		l.partitions = append(l.partitions, &partition{
			read: map[int64]uint64{}, handled: map[int64]bool{}, newest: map[int]uint64{}, blind: map[int]bool{}, recovered: map[int]int64{},
		})
	}
	return l
}

// Send notes a record that takes at most size bytes of the log, before it is
// sent. build gets the record's ID and returns its sum. A producer must send
// its records in the order of their IDs.
func (l *Ledger) Send(producer, size int, build func(id uint64) uint32) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := uint64(len(l.sent))
	l.sent = append(l.sent, sent{producer: producer, sum: build(id), size: int64(size), at: time.Now(), crashes: len(l.crashes)})
	l.sentBytes += int64(size)
	l.sizes.send(&l.sent[id])
	return id
}

// Acknowledged notes where the broker said that it had put a record.
func (l *Ledger) Acknowledged(id uint64, partition int, offset int64, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.sent[id]
	s.partition, s.offset, s.ackedAt = partition, offset, at
	l.sizes.acknowledge(s)
	l.verdict.Acknowledged++
}

// Handled notes that a member's handler has finished with r.
func (l *Ledger) Handled(r Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observe(r)
	p := l.partitions[r.Partition]
	if p.handled[r.Offset] {
		l.verdict.Redelivered++
	}
	p.handled[r.Offset] = true
}

// Expired notes that a member was told that offsets from..to-1 had gone unread.
func (l *Ledger) Expired(partition int, from, to int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partitions[partition]
	p.gaps = append(p.gaps, [2]int64{from, to})
}

// Committed notes that the group's commit of offset has been acknowledged.
func (l *Ledger) Committed(partition int, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partitions[partition]
	p.committed = max(p.committed, offset)
}

// Purging notes that the broker is about to be asked to drop the records before an offset.
func (l *Ledger) Purging(partition int, before int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partitions[partition]
	p.mayPurge = max(p.mayPurge, before)
}

// Purged notes that it has said that they are gone, and that the group has moved up.
func (l *Ledger) Purged(partition int, before int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.partitions[partition]
	p.start, p.committed = max(p.start, before), max(p.committed, before)
}

// Crashed notes a crash. An audit must follow before clients reach the broker again.
func (l *Ledger) Crashed(at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.crashes = append(l.crashes, at)
	l.sizes.crash()
}

// Violate notes a broken promise that the caller saw for itself.
func (l *Ledger) Violate(kind Kind, problem string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violate(kind, "%s", problem)
}

// Verdict returns the findings so far.
func (l *Ledger) Verdict() Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.verdict
	v.Violations, v.Problems = maps.Clone(v.Violations), slices.Clone(v.Problems)
	return v
}

// observe checks a record that the broker has served, to anyone, and reports whether it is genuine.
func (l *Ledger) observe(r Record) bool {
	p := l.partitions[r.Partition]
	if before, ok := p.read[r.Offset]; !ok {
		p.read[r.Offset] = r.ID
		p.readEnd = max(p.readEnd, r.Offset+1)
	} else if before != r.ID {
		l.violate(OffsetChanged, "partition %d offset %d was read as record %d and later as record %d", r.Partition, r.Offset, before, r.ID)
	}
	switch {
	case r.ID >= uint64(len(l.sent)):
		l.violate(NeverSent, "partition %d offset %d holds a record that was never sent", r.Partition, r.Offset)
	case l.sent[r.ID].sum != r.Sum:
		l.violate(Altered, "partition %d offset %d holds record %d with other bytes than were sent", r.Partition, r.Offset, r.ID)
	default:
		return true
	}
	return false
}

func (l *Ledger) violate(kind Kind, format string, args ...any) {
	const examples = 3
	problem := fmt.Sprintf("promise %d: ", promiseOf[kind]) + fmt.Sprintf(format, args...)
	if l.reported[problem] {
		return
	}
	l.reported[problem] = true
	l.verdict.Violations[kind]++
	if l.verdict.Violations[kind] <= examples {
		l.verdict.Problems = append(l.verdict.Problems, problem)
	}
}
