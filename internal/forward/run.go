package forward

import (
	"iter"
	"math"
	"slices"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

const (
	// runBytes is the most that a run of several records holds. It is small, so that a
	// batch for a slow link can be made of whole runs.
	runBytes = 4 << 10
	// runOverhead is about what a run takes in memory beyond its records.
	runOverhead = 128
)

// A run is records with consecutive offsets in one partition of the source. It does not change.
type run struct {
	track   *track
	offset  int64 // of the first record
	count   int
	data    []byte     // the records, as Weir's batches hold them
	largest recordSize // the most of each measure, among its records

	// unencoded stands in for data if the one record has more headers than Weir's format allows.
	unencoded *record.Record
}

// recordSize is what a destination may bound in a record.
type recordSize struct {
	bytes, headers int
	farTime        bool // its time does not fit in 64 bits of nanoseconds
}

func sizeOf(r *record.Record) recordSize {
	const farthest = math.MaxInt64 / 1_000_000
	return recordSize{r.Size(), len(r.Headers), r.Time > farthest || r.Time < -farthest}
}

func (r *run) end() int64 { return r.offset + int64(r.count) }

// bytes is about what the records take on a link.
func (r *run) bytes() int {
	if r.unencoded != nil {
		return r.largest.bytes + 2*r.largest.headers
	}
	return len(r.data)
}

func (r *run) memory() int { return r.bytes() + runOverhead }

// records yields each record with its offset. A record's bytes stay valid, but its list of headers is reused.
func (r *run) records() iter.Seq2[int64, *record.Record] {
	return func(yield func(int64, *record.Record) bool) {
		if r.unencoded != nil {
			yield(r.offset, r.unencoded)
			return
		}
		encoded := append(record.Begin(nil), r.data...)
		encoded.Seal(0, 0, r.count)
		reader := encoded.Records()
		var rec record.Record
		for offset := r.offset; reader.Next(&rec); offset++ {
			if !yield(offset, &rec) {
				return
			}
		}
	}
}

// split returns runs that hold the first n records, and runs that hold the rest.
func (r *run) split(n int) (first, rest []*run) {
	head := runBuilder{track: r.track}
	tail := runBuilder{track: r.track}
	for offset, rec := range r.records() {
		if offset < r.offset+int64(n) {
			head.add(offset, rec)
		} else {
			tail.add(offset, rec)
		}
	}
	return head.finish(), tail.finish()
}

// A runBuilder makes runs of the records that it is given, which it encodes.
type runBuilder struct {
	track  *track
	runs   []*run
	memory int // of runs
	open   run // its data is reused for the next run
}

func (b *runBuilder) add(offset int64, rec *record.Record) {
	size := sizeOf(rec)
	if size.headers > limits.Headers {
		b.addUnencoded(offset, rec)
		return
	}
	if offset != b.open.end() || len(b.open.data)+size.bytes > runBytes {
		b.closeRun()
	}
	if b.open.count == 0 {
		b.open.offset = offset
	}
	b.open.count++
	b.open.data = record.Encode(b.open.data, rec)
	b.open.largest.bytes = max(b.open.largest.bytes, size.bytes)
	b.open.largest.headers = max(b.open.largest.headers, size.headers)
	b.open.largest.farTime = b.open.largest.farTime || size.farTime
}

// addUnencoded gives a record a run of its own. Only Kafka has records with so many headers.
func (b *runBuilder) addUnencoded(offset int64, rec *record.Record) {
	b.closeRun()
	whole := *rec
	whole.Headers = slices.Clone(rec.Headers)
	alone := &run{track: b.track, offset: offset, count: 1, unencoded: &whole, largest: sizeOf(rec)}
	b.runs = append(b.runs, alone)
	b.memory += alone.memory()
}

func (b *runBuilder) closeRun() {
	if b.open.count == 0 {
		return
	}
	closed := b.open
	closed.track = b.track
	closed.data = slices.Clone(closed.data)
	b.runs = append(b.runs, &closed)
	b.memory += closed.memory()
	b.open = run{data: b.open.data[:0]}
}

func (b *runBuilder) finish() []*run {
	b.closeRun()
	return b.runs
}
