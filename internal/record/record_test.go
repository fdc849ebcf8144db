package record

import (
	"bytes"
	"flag"
	"os"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil { // a -rapid.seed on the command line still wins
		os.Exit(2)
	}
	os.Exit(m.Run())
}

func build(records ...Record) Batch {
	b := Begin(nil)
	for i := range records {
		b = b.Append(&records[i])
	}
	b.Seal(7, 3, len(records))
	return b
}

func decode(b Batch) (records []Record, err error) {
	r := b.Records()
	for rec := (Record{}); r.Next(&rec); rec = (Record{}) {
		records = append(records, rec)
	}
	return records, r.Err()
}

func TestRecordsRoundTrip(t *testing.T) {
	some := rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 300), func(b []byte) []byte { return append([]byte{}, b...) })
	nullable := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Just([]byte{}), some)
	anyRecord := rapid.Custom(func(t *rapid.T) Record {
		r := Record{Key: nullable.Draw(t, "key"), Value: nullable.Draw(t, "value")}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			r.Headers = append(r.Headers, Header{some.Draw(t, "name"), nullable.Draw(t, "header")})
		}
		r.HasTime = rapid.Bool().Draw(t, "timed")
		if r.HasTime {
			r.Time = rapid.Int64().Draw(t, "time")
		}
		return r
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(anyRecord, 1, 20).Draw(t, "records")
		b := build(want...)
		if err := Check(b, 1<<20); err != nil {
			t.Fatal(err)
		}
		if got, err := decode(b); err != nil || !reflect.DeepEqual(got, want) { // DeepEqual tells null from empty
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestBareValueCostsOneByte(t *testing.T) {
	if got := len(build(Record{Value: make([]byte, 100)})) - HeaderSize; got != 101 {
		t.Fatalf("a 100-byte value adds %d bytes", got)
	}
}

func TestStampKeepsTheBatchValid(t *testing.T) {
	b := build(Record{Value: []byte("a")}, Record{Value: []byte("b")})
	b.Stamp(40, 1234)
	got, rest, err := Split(append(slices.Clone(b), "next"...))
	if err != nil || !bytes.Equal(got, b) || string(rest) != "next" {
		t.Fatalf("Split = %x, %q, %v", got, rest, err)
	}
	if got.Offset() != 40 || got.End() != 42 || got.Time() != 1234 || got.Producer() != 7 || got.Sequence() != 3 {
		t.Fatalf("header is %x", got[:HeaderSize])
	}
}

func TestEveryFlippedBitAndCutIsCaught(t *testing.T) {
	b := build(Record{Key: []byte("k"), Value: []byte("v")})
	for bit := range 8 * len(b) {
		bad := slices.Clone(b)
		bad[bit/8] ^= 1 << (bit % 8)
		if _, _, err := Split(bad); err == nil {
			t.Errorf("flipping bit %d went unnoticed", bit)
		}
	}
	for n := range len(b) {
		if _, _, err := Split(b[:n]); err == nil {
			t.Errorf("a cut at byte %d went unnoticed", n)
		}
	}
}

func TestSealFillsInTheWholeHeader(t *testing.T) {
	b := Begin(nil).Append(&Record{Value: []byte("a")})
	copy(b, bytes.Repeat([]byte{0xff}, 40)) // as in a batch that has been sealed and stamped before
	b.Seal(7, 3, 1)
	if b.Size() != int64(len(b)) || b.Offset() != 0 || b.Time() != 0 || b.Producer() != 7 || b.Sequence() != 3 || b.Count() != 1 {
		t.Errorf("the header is %x; want length %d, offset 0, time 0, producer 7, sequence 3 and count 1", b[:HeaderSize], len(b))
	}
	if b.CRC() != Checksum(0, b[4:]) {
		t.Error("the checksum is not that of all the bytes after it")
	}
}

func TestSplitRefusesALengthBelowAHeader(t *testing.T) {
	for size := range HeaderSize {
		b := build(Record{Value: []byte("a")})
		be.PutUint32(b[4:], uint32(size))
		be.PutUint32(b, Checksum(0, b[4:max(4, size)])) // so that only the length is wrong
		if _, _, err := Split(b); !errcode.Is(err, errcode.Malformed) {
			t.Fatalf("a batch that claims %d bytes: got %v, want a malformed error", size, err)
		}
	}
}

func TestSplitBatchCannotGrowIntoTheNext(t *testing.T) {
	one := build(Record{Value: []byte("a")})
	b, rest, err := Split(slices.Concat(one, one))
	if err != nil {
		t.Fatal(err)
	}
	b.Append(&Record{Value: []byte("more")})
	if !bytes.Equal(rest, one) {
		t.Fatal("appending to the first batch overwrote the second: the first has spare capacity")
	}
}

func TestCheckRefuses(t *testing.T) {
	withCount := func(count int) Batch {
		b := build(Record{Value: []byte("a")}, Record{Value: []byte("b")})
		b.Seal(7, 3, count)
		return b
	}
	for name, c := range map[string]struct {
		batch Batch
		code  errcode.Code
	}{
		"no records":       {build(), errcode.Malformed},
		"count too high":   {withCount(3), errcode.Malformed},
		"count too low":    {withCount(1), errcode.Malformed},
		"bytes after it":   {append(withCount(2), 0), errcode.Malformed},
		"a gap":            {Gap(0, 0, 5), errcode.Unsupported},
		"large value":      {build(Record{Value: make([]byte, 11)}), errcode.Limit},
		"large with parts": {build(Record{Key: make([]byte, 5), Headers: []Header{{make([]byte, 3), make([]byte, 3)}}}), errcode.Limit},
		"many headers":     {build(Record{Headers: make([]Header, limits.Headers+1)}), errcode.Limit},
	} {
		if err := Check(c.batch, 10); !errcode.Is(err, c.code) {
			t.Errorf("%s: got %v, want %v", name, err, c.code)
		}
	}
	if err := Check(build(Record{Value: make([]byte, 10)}), 10); err != nil {
		t.Errorf("a record of exactly the limit: %v", err)
	}
}

func TestCheckAllocatesNothing(t *testing.T) {
	b := build(slices.Repeat([]Record{{Key: []byte("k"), Value: []byte("v"), Headers: []Header{{[]byte("h"), nil}}}}, 100)...)
	if n := testing.AllocsPerRun(10, func() { _ = Check(b, 1<<20) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

// FuzzRecords seals its input, so that the fuzzer gets past the checksum.
func FuzzRecords(f *testing.F) {
	f.Add([]byte(build(Record{Key: []byte("k"), Headers: []Header{{[]byte("h"), nil}}, HasTime: true}, Record{Value: []byte("v")})[HeaderSize:]), uint8(2))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		if b, _, err := Split(body); err == nil && int(b.Size()) != len(b) {
			t.Fatal("Split accepted a false length")
		}
		b := append(Begin(nil), body...)
		b.Seal(1, 0, int(count))
		if Check(b, 1<<20) != nil {
			return
		}
		records, err := decode(b)
		if err != nil || len(records) != int(count) {
			t.Fatalf("Check accepted a batch that gives %d of %d records: %v", len(records), count, err)
		}
		if again, err := decode(build(records...)); err != nil || !reflect.DeepEqual(again, records) {
			t.Fatalf("encoded again it gives %v, %v", again, err)
		}
	})
}

func BenchmarkCheck(b *testing.B) {
	batch := build(slices.Repeat([]Record{{Value: make([]byte, 100)}}, 100)...)
	b.SetBytes(int64(len(batch)))
	b.ReportAllocs()
	for b.Loop() {
		if err := Check(batch, 1<<20); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	r, batch := Record{Value: make([]byte, 100)}, Begin(nil)
	b.ReportAllocs()
	for b.Loop() {
		batch = Begin(batch)
		for range 100 {
			batch = batch.Append(&r)
		}
		batch.Seal(1, 0, 100)
	}
}
