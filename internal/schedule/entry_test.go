package schedule

import (
	"reflect"
	"testing"

	"github.com/weirmq/weir/internal/record"
)

func decodeAll(b record.Batch) (entries []Entry, err error) {
	err = Entries(b, func(_ int64, e Entry) error {
		entries = append(entries, e)
		return nil
	})
	return entries, err
}

// FuzzEntries checks that all that decodes is encoded to the same entries, and can be applied.
func FuzzEntries(f *testing.F) {
	var seed Builder
	seed.Add(Entry{Kind: EntryScheduled, Delayed: true, Topic: 1, Time: 5, Partition: AnyPartition, Record: []byte{0x11, 'x'}})
	seed.Add(Entry{Kind: EntryMoved, Topic: 1, ID: 9, Time: maxDue, Partition: 3, Record: []byte{0x10}})
	seed.Add(Entry{Kind: EntryStepped, Time: -7})
	seed.Add(Entry{Kind: EntryBehind, ID: 9, Time: 3})
	seed.Add(Entry{Kind: EntryCancelled, Topic: 1, ID: 9})
	seed.Add(Entry{Kind: EntryAppended, Topic: 2, ID: 1})
	f.Add([]byte(seed.Seal()[record.HeaderSize:]), uint8(6))
	f.Fuzz(func(t *testing.T, records []byte, count uint8) {
		batch := append(record.Begin(nil), records...)
		batch.Seal(0, 0, int(count))
		entries, err := decodeAll(batch)
		if err != nil || len(entries) == 0 {
			return
		}
		var builder Builder
		for _, e := range entries {
			builder.Add(e)
		}
		if again, err := decodeAll(builder.Seal()); err != nil || !reflect.DeepEqual(again, entries) {
			t.Fatalf("%+v came back as %+v (%v)", entries, again, err)
		}
		s := state{topics: map[uint64]*topic{}}
		if err := s.applyBatch(batch, func(uint64) bool { return true }); err != nil {
			t.Fatal(err)
		}
		s.dropOffsets(0, batch.End())
		if s.count != 0 || s.bytes != 0 || len(s.topics) != 0 {
			t.Fatalf("with every record dropped, the state is %+v", s)
		}
	})
}
