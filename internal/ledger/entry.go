package ledger

import (
	"encoding/binary"
	"fmt"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/record"
)

// Entry is one record of __offsets. Its key is the group's name, and its value:
//
//	0  u8   kind
//	1  u64  topic
//	9  u32  partition
//	13 i64  offset
//	21 i64  missed
type Entry struct {
	Kind      EntryKind
	Group     string
	Topic     uint64
	Partition int32
	Commit
	// MissedAtLeast is not stored. A Store raises an EntryCommit's Missed until the group's count
	// of missed records reaches this value.
	MissedAtLeast int64
	// OnlyForward is not stored. A Store raises an EntryCommit's Offset to that of the group's last commit.
	OnlyForward bool
}

// Commit is a group's place in a partition.
type Commit struct {
	Offset int64 // the next to read
	Missed int64 // records that went unread
}

// EntryKind says what an entry does to the Ledger.
type EntryKind uint8

// The kinds of entry.
const (
	EntryCommit      EntryKind = iota + 1 // set the offset, and add to missed
	EntrySnapshot                         // set both
	EntryBegin                            // set the offset, unless there is one
	EntryDeleteGroup                      // forget the group
	EntryProducerIDs                      // Kafka producer ids below the offset may have been issued
	EntryGrown                            // each group with commits in the topic begins the partitions from this one up to the offset, at 0
	EntryArrival                          // count lag from the offset, if the group has commits in the topic and none in the partition
)

const entrySize = 29

// EncodeEntries makes one batch of entries, so that they are stored all or none.
func EncodeEntries(entries []Entry) record.Batch {
	b := record.Begin(make([]byte, 0, record.HeaderSize+64*len(entries)))
	for _, e := range entries {
		value := append(make([]byte, 0, entrySize), byte(e.Kind))
		value = binary.BigEndian.AppendUint64(value, e.Topic)
		value = binary.BigEndian.AppendUint32(value, uint32(e.Partition))
		value = binary.BigEndian.AppendUint64(value, uint64(e.Offset))
		value = binary.BigEndian.AppendUint64(value, uint64(e.Missed))
		b = b.Append(&record.Record{Key: []byte(e.Group), Value: value})
	}
	b.Seal(0, 0, len(entries))
	return b
}

// DecodeEntries undoes EncodeEntries.
func DecodeEntries(b record.Batch) (entries []Entry, err error) {
	records := b.Records()
	for r := (record.Record{}); records.Next(&r); {
		v := r.Value
		if len(v) < entrySize || EntryKind(v[0]) < EntryCommit || EntryKind(v[0]) > EntryArrival {
			return nil, fmt.Errorf("the batch at offset %d of %s holds an entry that this release does not know", b.Offset(), datadir.OffsetsName)
		}
		entries = append(entries, Entry{
			Kind: EntryKind(v[0]), Group: string(r.Key), Topic: binary.BigEndian.Uint64(v[1:]), Partition: int32(binary.BigEndian.Uint32(v[9:])),
			Commit: Commit{int64(binary.BigEndian.Uint64(v[13:])), int64(binary.BigEndian.Uint64(v[21:]))},
		})
	}
	return entries, records.Err()
}
