package queuelog

import (
	"iter"

	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/record"
)

// batchBytes is the size at which a batch, or one group's record in a batch, is ended. A seek of
// every partition that a broker can have is smaller than this, so a seek is stored all or none.
const batchBytes = 4 << 20

// Batches gathers entries into batches. Its zero value is empty.
type Batches struct {
	full  []record.Batch // sealed
	open  record.Batch
	count int           // records in open
	added int64         // bytes of all the entries ever added
	step  dispatch.Time // added to jobs' times

	key, value []byte // room for the record being made
}

// Add appends a group's entries.
func (b *Batches) Add(group string, entries iter.Seq[dispatch.Entry]) {
	for e := range entries {
		b.add(group, &e)
	}
	b.endRecord(group)
}

// add appends an entry to the record being made.
func (b *Batches) add(group string, e *dispatch.Entry) {
	if b.step != 0 {
		dated := *e
		dated.Job.Since, dated.Job.Due = e.Job.Since+b.step, e.Job.Due+b.step
		e = &dated
	}
	b.value = appendEntry(b.value, e)
	if len(b.value) >= batchBytes {
		b.endRecord(group)
	}
}

func (b *Batches) endRecord(group string) {
	if len(b.value) == 0 {
		return
	}
	if b.count == 0 {
		b.open = record.Begin(b.open)
	}
	b.key = append(b.key[:0], group...)
	b.open = b.open.Append(&record.Record{Key: b.key, Value: b.value})
	b.count++
	b.added += int64(len(b.key) + len(b.value))
	b.value = reuse(b.value)
	if len(b.open) >= batchBytes {
		b.seal()
	}
}

func (b *Batches) seal() {
	if b.count > 0 {
		b.open.Seal(0, 0, b.count)
		b.full = append(b.full, b.open)
		b.open, b.count = nil, 0
	}
}

// Take returns all that has been added, sealed, and leaves b empty.
func (b *Batches) Take() []record.Batch {
	b.seal()
	full := b.full
	b.full = nil
	return full
}

// recycle takes a batch that is no longer needed, to reuse its memory.
func (b *Batches) recycle(spent record.Batch) {
	if b.open == nil {
		b.open = reuse(spent)
	}
}

// reuse empties a buffer, or drops it if it is too large to be worth keeping.
func reuse(buf []byte) []byte {
	if cap(buf) > 256<<10 {
		return nil
	}
	return buf[:0]
}
