package client

import (
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// measure checks a call's records against the limits. It returns about how much
// memory they will take, and how many partitions their topic needs to have.
func measure[R ~Record[H], H Header](records []R, maxRecordBytes int) (bytes, partitions int, err error) {
	const overhead = 48 // a record's framing, position and place in its batch
	for i := range records {
		r := Record[H](records[i])
		size := len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += len(header(h).Key) + len(header(h).Value)
		}
		if size > maxRecordBytes {
			return 0, 0, record.TooLarge(size, maxRecordBytes)
		}
		if len(r.Headers) > limits.Headers {
			return 0, 0, errcode.New(errcode.Limit, "a record has %d headers, and the limit is %d", len(r.Headers), limits.Headers)
		}
		if r.Partition != nil {
			if *r.Partition < 0 || *r.Partition >= limits.ListLength {
				return 0, 0, errcode.New(errcode.UnknownPartition, "there is no partition %d: they are numbered from 0", *r.Partition)
			}
			partitions = max(partitions, *r.Partition+1)
		}
		bytes += size + overhead + 2*len(r.Headers)
	}
	return bytes, partitions, nil
}

// A converter is the memory that convert reuses, so that it need not allocate.
type converter struct {
	out   record.Record
	names []byte // of out's headers
}

// convert returns r in the log's form. The result is valid until c is used again.
func convert[H Header](c *converter, r *Record[H]) *record.Record {
	c.out.Key, c.out.Value = r.Key, r.Value
	c.out.HasTime = !r.Time.IsZero()
	if c.out.HasTime {
		c.out.Time = r.Time.UnixMilli()
	}
	c.out.Headers, c.names = c.out.Headers[:0], c.names[:0]
	for _, h := range r.Headers {
		start := len(c.names)
		c.names = append(c.names, header(h).Key...)
		c.out.Headers = append(c.out.Headers, record.Header{Name: c.names[start:], Value: header(h).Value})
	}
	return &c.out
}
