package client

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// Whatever the batches, gaps, fetches and reads, each offset from where a cursor
// starts to where it stops comes once and in order: as a record, or in a gap.
func TestACursorAccountsForEveryOffset(t *testing.T) {
	for seed := range uint64(500) {
		rng := rand.New(rand.NewPCG(seed, 0))
		log, offsets := randomLog(rng)
		from := rng.IntN(len(offsets))
		stop := from + 1 + rng.IntN(len(offsets)-from)

		f, cur := newFetcher(nil), newCursor("t", partitionID{}, int64(from), int64(stop))
		f.add(cur)
		cur.requested = true
		log = slices.DeleteFunc(log, func(b record.Batch) bool { return b.End() <= int64(from) })
		for batches := range slices.Chunk(log, 1+rng.IntN(3)) {
			data := slices.Concat(batches...)
			if err := f.handlePart(wire.Append(nil, &wire.FetchPart{Size: int32(len(data)), Batches: data})); err != nil {
				t.Fatal(err)
			}
		}

		var got []string
		for cur.hasMore() {
			most := 1 + rng.IntN(6)
			msgs, gap, err := readCursor[header](f, cur, nil, most)
			if err != nil || len(msgs) > most {
				t.Fatalf("seed %d: %d messages of at most %d, %v", seed, len(msgs), most, err)
			}
			for _, m := range msgs {
				got = append(got, fmt.Sprintf("%d %s", m.Offset, m.Value))
			}
			for ; gap != nil && gap.From < gap.To; gap.From++ {
				got = append(got, fmt.Sprint(gap.From, " lost"))
			}
		}
		if want := offsets[from:stop]; !slices.Equal(got, want) {
			t.Fatalf("seed %d:\ngot  %q\nwant %q", seed, got, want)
		}
	}
}

// randomLog returns batches and gaps, and what stands at each of their offsets.
func randomLog(rng *rand.Rand) (log []record.Batch, offsets []string) {
	for range 10 {
		first, count, lost := len(offsets), 1+rng.IntN(5), rng.IntN(4) == 0
		b := record.Begin(nil)
		for offset := first; offset < first+count; offset++ {
			value := "lost"
			if !lost {
				value = fmt.Sprint("value ", offset)
			}
			b = b.Append(&record.Record{Value: []byte(value)})
			offsets = append(offsets, fmt.Sprint(offset, " ", value))
		}
		b.Seal(0, 0, count)
		b.Stamp(int64(first), 0)
		if lost {
			b = record.Gap(int64(first), 0, count)
		}
		log = append(log, b)
	}
	return log, offsets
}
