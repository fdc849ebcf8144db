package broker

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"unsafe"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// A dispatcher knows a record only by its key's hash and its size. The record is read once when
// the group takes it up, and is needed again when it is leased. The cache usually saves that
// second read, and bounds the memory of all groups together.
type recordCache struct {
	mu    sync.Mutex
	runs  map[*Partition][]*run
	order list.List // of *run, the most recently used first
	bytes int
}

// A run is consecutive records of one partition. They never change.
type run struct {
	partition *Partition
	from      int64
	records   []storedRecord
	gapEnd    int64 // if the run has no records: the end of the gap that holds from
	bytes     int
	element   *list.Element
}

// storedRecord is a record, and when it was appended. Its bytes must not be changed.
type storedRecord struct {
	record.Record
	appended int64 // Unix ms
	size     int   // as encoded
}

// read returns at least one record, from offset on. If offset is in a gap, it
// returns none and the gap's end. The offset must be before the partition's end.
func (c *recordCache) read(p *Partition, offset int64) (records []storedRecord, gapEnd int64, err error) {
	r := c.find(p, offset)
	if r == nil {
		if r, err = readRun(p, offset); err != nil {
			return nil, 0, err
		}
		c.add(r)
	} else if start, end := p.Range(); offset < start {
		return nil, 0, p.outOfRange(offset, start, end)
	}
	return r.records[offset-r.from:], r.gapEnd, nil
}

// readOne returns the record at offset, or nil if it has expired or is in a gap.
func (c *recordCache) readOne(p *Partition, offset int64) (*storedRecord, error) {
	records, _, err := c.read(p, offset)
	switch {
	case len(records) > 0:
		return &records[0], nil
	case errcode.Is(err, errcode.OutOfRange):
		return nil, nil
	}
	return nil, err
}

func (c *recordCache) find(p *Partition, offset int64) *run {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range slices.Backward(c.runs[p]) {
		if r.from <= offset && offset < r.from+int64(len(r.records)) {
			c.order.MoveToFront(r.element)
			return r
		}
	}
	return nil
}

// partitionRuns bounds the runs of one partition, and so the time to search them.
const partitionRuns = 64

func (c *recordCache) add(r *run) {
	if len(r.records) == 0 || r.bytes > limits.RecordCacheBytes/2 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.runs == nil {
		c.runs = map[*Partition][]*run{}
	}
	if runs := c.runs[r.partition]; len(runs) == partitionRuns {
		c.remove(runs[0])
	}
	c.runs[r.partition] = append(c.runs[r.partition], r)
	r.element = c.order.PushFront(r)
	c.bytes += r.bytes
	for c.bytes > limits.RecordCacheBytes {
		oldest, _ := c.order.Back().Value.(*run)
		c.remove(oldest)
	}
}

func (c *recordCache) remove(r *run) {
	c.order.Remove(r.element)
	c.bytes -= r.bytes
	c.runs[r.partition] = slices.DeleteFunc(c.runs[r.partition], func(other *run) bool { return other == r })
	if len(c.runs[r.partition]) == 0 {
		delete(c.runs, r.partition)
	}
}

// forget drops the records of partitions that are gone.
func (c *recordCache) forget(partitions []*Partition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range partitions {
		for len(c.runs[p]) > 0 {
			c.remove(c.runs[p][0])
		}
	}
}

// runBytes is how many bytes of a partition to cache at a time. It is smaller where many partitions take turns.
func runBytes(p *Partition) int {
	return min(max(limits.RecordCacheBytes/8/len(p.Topic.Partitions()), 2<<10), 32<<10)
}

var spanBuffers = sync.Pool{New: func() any { return new([]byte) }}

// readRun reads a run from the log. It copies the records that it keeps, since
// their batch may be far larger than they are.
func readRun(p *Partition, offset int64) (*run, error) {
	most := runBytes(p)
	span, err := p.Read(offset, int64(most))
	if span == nil {
		start, end := p.Range()
		return nil, cmp.Or(err, p.outOfRange(offset, start, end))
	}
	defer span.Close()
	buf, _ := spanBuffers.Get().(*[]byte)
	defer spanBuffers.Put(buf)
	if *buf, err = span.AppendTo((*buf)[:0]); err != nil {
		return nil, err
	}

	r := &run{partition: p, from: offset}
	kept := record.Begin(make([]byte, 0, min(len(*buf), most+most/8)))
	for data := *buf; len(data) > 0 && len(kept) < most; {
		batch := record.Batch(data)[:record.Batch(data).Size()] // the log has checked it
		data = data[len(batch):]
		if batch.IsGap() {
			if len(r.records) == 0 {
				r.gapEnd = batch.End()
			}
			break
		}
		if kept, err = r.keep(kept, batch, most); err != nil {
			return nil, err
		}
	}
	return r, r.decode(kept)
}

// keep appends to kept those of a batch's records that belong in the run, until the size of kept reaches most.
func (r *run) keep(kept, batch record.Batch, most int) (record.Batch, error) {
	expected := min(batch.Count(), batch.Count()*int64(most)/int64(len(batch))+1)
	r.records = slices.Grow(r.records, int(expected))
	reader := batch.Records()
	var rec record.Record
	for offset := batch.Offset(); len(kept) < most && reader.Next(&rec); offset++ {
		if offset >= r.from {
			before := len(kept)
			kept = kept.Append(&rec)
			r.records = append(r.records, storedRecord{appended: batch.Time(), size: len(kept) - before})
		}
	}
	return kept, reader.Err()
}

// decode points the run's records at their bytes in kept.
func (r *run) decode(kept record.Batch) error {
	kept.Seal(0, 0, len(r.records))
	r.bytes = cap(kept) + cap(r.records)*int(unsafe.Sizeof(storedRecord{}))
	reader := kept.Records()
	for i := range r.records {
		reader.Next(&r.records[i].Record)
		r.bytes += cap(r.records[i].Headers) * int(unsafe.Sizeof(record.Header{}))
	}
	return reader.Err()
}
