package schedule

import (
	"encoding/binary"
	"fmt"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
)

// Entry is one record of __scheduled. It has no key, and its value is:
//
//	0  u8   kind
//	1  u8   1 if the time was given as a delay, and 0 if as a date
//	2  u64  topic
//	10 i64  id
//	18 i64  time
//	26 i32  partition
//	30      the user's record, as a batch holds it
//
// A field that a kind has no use for is zero.
type Entry struct {
	Kind      EntryKind
	Delayed   bool
	Topic     uint64
	ID        int64
	Time      int64 // when the record is due, in Unix ms; or the size of a step, or what the clock read
	Partition int32 // or AnyPartition
	Record    []byte
}

// EntryKind says what an entry does.
type EntryKind uint8

// The kinds of entry.
const (
	EntryScheduled EntryKind = iota + 1 // a record waits; its id is not stored, and is its offset plus 1
	EntryMoved                          // the record with this id waits, and this is now its only copy
	EntryAppended                       // the record with this id is on the disk in its topic
	EntryCancelled                      // the record with this id is withdrawn
	EntryStepped                        // the date jumped by Time ms, and the delayed records from ID up move by as much
	EntryBehind                         // delayed records from ID up go by a clock that is behind, and read Time; with ID 0, none do
)

// AnyPartition leaves the partition to be chosen by the record's key, when the record is due.
const AnyPartition = -1

const (
	entryHeader = 30
	// Overhead is the most that a record's entry adds to the record's own bytes.
	Overhead = entryHeader + 4
)

var be = binary.BigEndian

// HoldsRecord reports whether the entry is a copy of a user's record.
func (e *Entry) HoldsRecord() bool { return e.Kind == EntryScheduled || e.Kind == EntryMoved }

// size is what the entry counts for against max-scheduled-bytes.
func (e *Entry) size() int64 { return int64(len(e.Record)) + Overhead }

// A Builder makes a batch of entries, which are then stored all or none. Its zero value is empty.
type Builder struct {
	batch record.Batch
	count int
	value []byte // scratch
}

// Add copies an entry into the batch.
func (b *Builder) Add(e Entry) {
	if b.count == 0 {
		b.batch = record.Begin(b.batch)
	}
	v := append(b.value[:0], byte(e.Kind), 0)
	if e.Delayed {
		v[1] = 1
	}
	if e.Kind == EntryScheduled {
		e.ID = 0
	}
	v = be.AppendUint64(v, e.Topic)
	v = be.AppendUint64(v, uint64(e.ID))
	v = be.AppendUint64(v, uint64(e.Time))
	v = be.AppendUint32(v, uint32(e.Partition))
	b.value = append(v, e.Record...)
	b.batch = b.batch.Append(&record.Record{Value: b.value})
	b.count++
}

// Seal returns the batch, which must not be empty, and starts another.
func (b *Builder) Seal() record.Batch {
	batch := b.batch
	batch.Seal(0, 0, b.count)
	b.batch, b.count = nil, 0
	return batch
}

// Entries calls visit with each entry of a stamped batch, and the entry's offset. visit must not
// keep the entry's bytes.
func Entries(b record.Batch, visit func(offset int64, e Entry) error) error {
	records := b.Records()
	var r record.Record
	for offset := b.Offset(); records.Next(&r); offset++ {
		e, ok := decodeEntry(offset, r.Value)
		if !ok {
			return fmt.Errorf("offset %d of %s holds an entry that this release does not know", offset, datadir.ScheduledName)
		}
		if err := visit(offset, e); err != nil {
			return err
		}
	}
	return records.Err()
}

func decodeEntry(offset int64, v []byte) (e Entry, ok bool) {
	if len(v) < entryHeader || v[1] > 1 {
		return e, false
	}
	e = Entry{
		Kind: EntryKind(v[0]), Delayed: v[1] == 1, Topic: be.Uint64(v[2:]), ID: int64(be.Uint64(v[10:])),
		Time: int64(be.Uint64(v[18:])), Partition: int32(be.Uint32(v[26:])), Record: v[entryHeader:],
	}
	if e.Kind == EntryScheduled {
		e.ID = offset + 1
	}
	if e.HoldsRecord() {
		return e, e.ID > 0 && e.Time >= 0 && e.Time <= maxDue && e.Partition >= AnyPartition
	}
	return e, e.Kind >= EntryAppended && e.Kind <= EntryBehind && e.Time >= -maxDue && e.Time <= maxDue
}
