package weir

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// Record is what a producer writes.
type Record struct {
	// Records with the same key go to the same partition, and so keep their
	// order. A nil key or value is null, which differs from empty.
	Key, Value []byte
	Headers    []Header
	// Time is optional, and is kept to the millisecond.
	Time time.Time
	// Partition, if not nil, overrides the choice of a partition.
	Partition *int
}

// Header is a name and a value. Headers keep their order, and names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Position is where a record is stored. Offset is -1 if it was not acknowledged.
type Position struct {
	Partition int
	Offset    int64
}

// Message is a record as it is read. It may be kept: its memory is never reused.
type Message struct {
	Topic      string
	Partition  int
	Offset     int64
	Key, Value []byte
	Headers    []Header
	// Time is the record's own, or else when the broker appended it.
	Time time.Time
	// Attempt, in a handler, is one more than the failures counted so far.
	Attempt int
}

// Gap is a run of records that went unread, because they expired first or were
// lost to a repair.
type Gap struct {
	Topic     string
	Partition int
	From, To  int64 // To is the first offset after the gap
}

func (g Gap) String() string {
	return fmt.Sprintf("offsets %d to %d of topic %q partition %d expired or were lost before they were read",
		g.From, g.To-1, g.Topic, g.Partition)
}

// measure checks a call's records against the limits. It returns about how much
// memory they will take, and how many partitions their topic needs to have.
func measure(records []Record, maxRecord int) (bytes, partitions int, err error) {
	const overhead = 48 // a record's framing, position and place in its batch
	for i := range records {
		r := &records[i]
		size := len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += len(h.Key) + len(h.Value)
		}
		switch {
		case size > maxRecord:
			return 0, 0, record.TooLarge(size, maxRecord)
		case len(r.Headers) > limits.Headers:
			return 0, 0, errcode.New(errcode.Limit, "a record has %d headers, and the limit is %d", len(r.Headers), limits.Headers)
		case r.Partition == nil:
		case *r.Partition < 0 || *r.Partition >= limits.ListLength:
			return 0, 0, errcode.New(errcode.UnknownPartition, "there is no partition %d: they are numbered from 0", *r.Partition)
		default:
			partitions = max(partitions, *r.Partition+1)
		}
		bytes += size + overhead + 2*len(r.Headers)
	}
	return bytes, partitions, nil
}

// A converter turns Records into the log's form without allocating.
type converter struct {
	out   record.Record
	names []byte
}

// convert's result is good until the next call.
func (c *converter) convert(r *Record) *record.Record {
	c.out.Key, c.out.Value = r.Key, r.Value
	if c.out.HasTime = !r.Time.IsZero(); c.out.HasTime {
		c.out.Time = r.Time.UnixMilli()
	}
	c.out.Headers, c.names = c.out.Headers[:0], c.names[:0]
	for _, h := range r.Headers {
		start := len(c.names)
		c.names = append(c.names, h.Key...)
		c.out.Headers = append(c.out.Headers, record.Header{Name: c.names[start:], Value: h.Value})
	}
	return &c.out
}

// keyPartition is the choice of Kafka's Java client, so that producers on both
// of the broker's listeners agree on where a key lives.
func keyPartition(key []byte, partitions int) int { return int(murmur2(key)&0x7fffffff) % partitions }

func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}
