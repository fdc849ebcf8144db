package ledger

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/record"
)

func TestEntriesRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 100 {
		want := make([]Entry, 1+r.IntN(int(EntryArrival)))
		for i := range want {
			want[i] = Entry{EntryKind(1 + r.IntN(5)), string(rune(r.IntN(5000))), r.Uint64(), r.Int32(), Commit{r.Int64(), r.Int64()}, 0, false}
		}
		if got, err := DecodeEntries(EncodeEntries(want)); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
}

func FuzzDecodeEntries(f *testing.F) {
	f.Add([]byte(EncodeEntries([]Entry{{Kind: EntryCommit, Group: "g"}})[record.HeaderSize:]), uint8(1))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		batch := append(record.Begin(nil), body...)
		batch.Seal(0, 0, int(count))
		entries, err := DecodeEntries(batch)
		if err != nil {
			return
		}
		if again, err := DecodeEntries(EncodeEntries(entries)); err != nil || !slices.Equal(again, entries) {
			t.Fatalf("%v came back as %v, %v", entries, again, err)
		}
	})
}
