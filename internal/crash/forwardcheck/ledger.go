// Package forwardcheck judges a run of forwarding. It keeps its own record, in
// memory, of what was sent to the source, and imports nothing of Weir's.
//
// Each partition of the source has one producer, which numbers its records.
// At the end both brokers are read whole, the source first.
package forwardcheck

import (
	"encoding/binary"
	"sync"
	"time"
)

// Record is a record as a producer sends it, or as a broker returns it.
type Record struct {
	Topic      string // the source's name for it
	Partition  int
	Key, Value []byte
	Headers    []Header
	Time       time.Time // zero if the producer gave it none
}

// Header is a name and a value.
type Header struct {
	Key   string
	Value []byte
}

// IDBytes is how much of the front of each value the ledger takes for its number.
const IDBytes = 8

// An entry is what is known of one record. Its index in Ledger.entries is its number.
type entry struct {
	sent         Record
	acknowledged bool
	sourceTimes  []time.Time // of each copy at the source; a producer's retry can make several
	arrivals     int         // copies at the destination
}

// A stream is one partition of the source.
type stream struct {
	topic     string
	partition int
}

// A Ledger is safe for concurrent use.
type Ledger struct {
	destinationPartitions int

	mu       sync.Mutex // guards the rest
	entries  []entry
	newest   map[stream]int // the highest number that has arrived
	problems []string
	broken   map[Rule]int
}

// New returns a ledger for a destination whose topics have that many partitions.
func New(destinationPartitions int) *Ledger {
	return &Ledger{destinationPartitions: destinationPartitions, newest: map[stream]int{}, broken: map[Rule]int{}}
}

// Send numbers a record that is about to be sent, and writes the number at the front of its value.
// The ledger keeps the record's memory, which must not change afterwards.
func (l *Ledger) Send(r Record) (id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id = len(l.entries)
	binary.BigEndian.PutUint64(r.Value, uint64(id))
	l.entries = append(l.entries, entry{sent: r})
	return id
}

// Acknowledged notes that the source has promised to keep a record through the faults of this run.
func (l *Ledger) Acknowledged(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[id].acknowledged = true
}

// identify reports false for a record that no producer sent.
func (l *Ledger) identify(r Record) (id int, ok bool) {
	if len(r.Value) < IDBytes {
		return 0, false
	}
	number := binary.BigEndian.Uint64(r.Value)
	return int(number), number < uint64(len(l.entries))
}
