package kafka

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/record"
)

type compressor struct {
	name     string
	codec    int16
	compress func([]byte) []byte
}

func streamed(open func(io.Writer) io.WriteCloser) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		if _, err := w.Write(data); err != nil || w.Close() != nil {
			panic("cannot compress")
		}
		return out.Bytes()
	}
}

var compressors = []compressor{
	{"gzip", codecGzip, streamed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })},
	{"snappy", codecSnappy, func(data []byte) []byte { return snappy.Encode(nil, data) }},
	{"xerial", codecSnappy, func(data []byte) []byte { return xerial.Encode(nil, data) }},
	{"lz4", codecLZ4, streamed(func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) })},
	{"zstd", codecZstd, streamed(func(w io.Writer) io.WriteCloser {
		z, _ := zstd.NewWriter(w, zstd.WithWindowSize(1<<17), zstd.WithEncoderConcurrency(1)) // the options are valid
		return z
	})},
}

func (c compressor) apply(b *kmsg.RecordBatch) {
	b.Attributes, b.Records = c.codec, c.compress(b.Records)
}

var awkward = []kmsg.Record{
	{},
	{Key: []byte{}, Value: []byte{}, TimestampDelta64: -1e12 - 1},
	{Key: []byte("k"), TimestampDelta64: -5},
	{Value: []byte("v"), TimestampDelta64: math.MaxInt64 - 1e12, Headers: []kmsg.Header{{Key: "h", Value: []byte("1")}, {Key: "h"}, {Value: []byte{}}}},
}

func spell(r kmsg.Record, time int64) string {
	return fmt.Sprintf("%d %#v %#v %#v", time, r.Key, r.Value, r.Headers)
}

func TestRecordsSurviveEachCodec(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	c, want := r.dial(), slices.Concat(awkward, values(50, 1000))
	for _, compressor := range compressors {
		r.topic(compressor.name)
		equal(t, compressor.name, c.produce(compressor.name, kafkaBatch(want, compressor.apply)).ErrorCode, 0)
		got, _ := decode(t, c.fetch(compressor.name, 0, 1<<20).RecordBatches)
		equal(t, "records", len(got), len(want))
		for i := range want {
			equal(t, compressor.name, spell(got[i], got[i].TimestampDelta64), spell(want[i], 1e12+want[i].TimestampDelta64))
		}
	}
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBadBatchesAreRefused(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	topic, c := r.topic("orders"), r.dial()
	edited := func(edit func(*kmsg.RecordBatch)) []byte { return kafkaBatch(values(3, 10), edit) }
	claiming := func(count int32) []byte {
		return edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = count, count-1 })
	}
	flipped := kafkaBatch(values(3, 10))
	flipped[len(flipped)-2] ^= 1
	for _, bad := range []struct {
		name  string
		batch []byte
		code  int16
	}{
		{"null", nil, invalidRecord},
		{"checksum", flipped, corruptMessage},
		{"cut short", flipped[:len(flipped)-1], invalidRecord},
		{"two batches", slices.Concat(claiming(3), claiming(3)), invalidRecord},
		{"count of 0", claiming(0), invalidRecord},
		{"count too low", claiming(2), invalidRecord},
		{"count too high", claiming(math.MaxInt32), invalidRecord},
		{"last offset", edited(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 1000 }), invalidRecord},
		{"old format", edited(func(b *kmsg.RecordBatch) { b.Magic = 1 }), unsupportedForMessageFormat},
		{"transactional", edited(func(b *kmsg.RecordBatch) { b.Attributes = 0x10 }), invalidRecord},
		{"control", edited(func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }), invalidRecord},
		{"unknown codec", edited(func(b *kmsg.RecordBatch) { b.Attributes = 5 }), unsupportedCompressionType},
		{"not gzip", edited(func(b *kmsg.RecordBatch) { b.Attributes = codecGzip }), invalidRecord},
		{"a native producer's id", edited(func(b *kmsg.RecordBatch) { b.ProducerID = 1 << 47 }), invalidRecord},
		{"headers", kafkaBatch([]kmsg.Record{{Headers: make([]kmsg.Header, 1025)}}), invalidRecord},
		{"large record", kafkaBatch(values(1, 1<<20+1)), messageTooLarge},
	} {
		used := allocated(func() { equal(t, bad.name, c.produce("orders", bad.batch).ErrorCode, bad.code) })
		if limit := uint64(1<<20 + 16*len(bad.batch)); used > limit {
			t.Errorf("%s: refusing it took %d bytes", bad.name, used)
		}
	}
	r.awaitLog("checksum does not match")
	equal(t, "offset of the first good batch", c.produce("orders", kafkaBatch(values(1, 1<<20))).BaseOffset, 0)
	_, end := topic.Partitions()[0].Range()
	equal(t, "end", end, 1)
}

func TestInflatingStopsAtTheLimit(t *testing.T) {
	const limit = 256 << 10
	zeros := make([]byte, 200*limit)
	for _, c := range compressors {
		bomb := c.compress(zeros)
		used := allocated(func() {
			_, err := new(inflater).inflate(int(c.codec), bomb, limit)
			equal(t, c.name, err, errInflated)
		})
		if used > 12<<20 { // lz4 has two blocks of 4 MiB
			t.Errorf("%s: refusing %d bytes took %d", c.name, len(zeros), used)
		}
		out, err := new(inflater).inflate(int(c.codec), c.compress(zeros[:limit]), limit)
		check(t, err)
		equal(t, c.name+" at the limit", len(out), limit)
	}

	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	equal(t, "code", r.dial().produce("orders", kafkaBatch(values(17, 1<<20), compressors[4].apply)).ErrorCode, messageTooLarge)
	r.awaitLog("once inflated")
}

// roundTrip translates a batch in and out again.
func (b *bench) roundTrip(data []byte) (record.Batch, error) {
	in, err := parseBatch(data)
	if err != nil {
		return nil, err
	}
	batch, err := b.translate(in, 1<<20, 1<<16)
	if err != nil {
		return nil, err
	}
	e := &b.out
	e.buf, e.limit, e.next = e.buf[:0], math.MaxInt, 0
	defer e.finish()
	return batch, e.add(batch)
}

func TestTranslationAllocatesNothing(t *testing.T) {
	data, b := kafkaBatch(slices.Concat(awkward, values(100, 100))), new(bench)
	equal(t, "allocations", testing.AllocsPerRun(10, func() {
		_, err := b.roundTrip(data)
		check(t, err)
	}), 0)
}

// FuzzTranslate: whatever is accepted is a valid Weir batch within the memory set
// aside for it, and comes out as records that translate to the same bytes again.
func FuzzTranslate(f *testing.F) {
	f.Add(kafkaBatch(awkward))
	for _, c := range compressors {
		f.Add(kafkaBatch(awkward, c.apply))
	}
	b := new(bench)
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseBatch(data) // as it is, it must only not panic
		b.weir = nil
		batch, err := b.roundTrip(reseal(slices.Clone(data)))
		if batch == nil {
			return
		}
		check(t, err)
		check(t, record.Check(batch, 1<<16))
		equal(t, "built in place", &batch[0], &b.weir[:1][0])

		records, offsets := decode(t, b.out.buf)
		equal(t, "last offset", offsets[len(offsets)-1], batch.Count()-1)
		again := record.Begin(nil)
		for _, r := range records {
			rec := record.Record{Key: r.Key, Value: r.Value, Time: r.TimestampDelta64, HasTime: true}
			for _, h := range r.Headers {
				rec.Headers = append(rec.Headers, record.Header{Name: []byte(h.Key), Value: h.Value})
			}
			again = again.Append(&rec)
		}
		if !bytes.Equal(again[record.HeaderSize:], batch[record.HeaderSize:]) {
			t.Fatalf("in as %x, out as %x", batch, again)
		}
	})
}

func BenchmarkTranslate(b *testing.B) {
	data, scratch := kafkaBatch(values(100, 100)), new(bench)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		_, err := scratch.roundTrip(data)
		check(b, err)
	}
}
