package kafka

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// A Kafka batch (magic 2) is this header and then its records, which may be
// compressed. Each record is a run of varints:
//
//	length, attributes, time delta, offset delta,
//	key length, key, value length, value, count of headers, headers
//
// where a length of -1 is null.
const (
	atLength      = 8  // i32, of all that follows; before it is the i64 offset
	atLeaderEpoch = 12 // i32
	atMagic       = 16 // i8
	atCRC         = 17 // u32, CRC-32C of all that follows
	atAttributes  = 21 // i16
	atLastDelta   = 23 // i32, the last offset less the first
	atFirstTime   = 27 // i64
	atMaxTime     = 35 // i64
	atProducer    = 43 // i64, or -1
	atEpoch       = 51 // i16
	atSequence    = 53 // i32
	atCount       = 57 // i32
	headerSize    = 61

	magic           = 2
	codecBits       = 0x07
	transactionBits = 0x30 // transactional, and control

	smallestRecord = 7
	// growth is the most that a record gains in Weir's format, where its time
	// is whole (up to 10 bytes) and four of Kafka's bytes are not needed.
	growth = 6
)

// incoming is a batch from a Kafka producer whose header has been checked.
type incoming struct {
	records   []byte
	codec     int
	count     int
	firstTime int64
	producer  uint64
	sequence  uint32
}

// parseBatch checks all that can be checked before the records are inflated.
func parseBatch(data []byte) (incoming, error) {
	switch {
	case len(data) > atMagic && data[atMagic] != magic:
		return incoming{}, refuse(unsupportedForMessageFormat, "message format %d is not supported: use a client for Kafka 0.11 or later", data[atMagic])
	case len(data) < headerSize:
		return incoming{}, refuse(invalidRecord, "%d bytes are too few for a batch", len(data))
	case int64(be.Uint32(data[atLength:])) != int64(len(data)-atLeaderEpoch):
		return incoming{}, refuse(invalidRecord, "a partition's %d bytes are not exactly one batch", len(data))
	case be.Uint32(data[atCRC:]) != record.Checksum(0, data[atAttributes:]):
		return incoming{}, refuse(corruptMessage, "a batch's checksum does not match")
	}
	attributes := be.Uint16(data[atAttributes:])
	count := int32(be.Uint32(data[atCount:]))
	in := incoming{
		records:   data[headerSize:],
		codec:     int(attributes & codecBits),
		count:     int(count),
		firstTime: int64(be.Uint64(data[atFirstTime:])),
	}
	switch {
	case attributes&transactionBits != 0:
		return in, refuse(invalidRecord, "transactional and control batches are not supported")
	case in.codec > codecZstd:
		return in, refuse(unsupportedCompressionType, "compression codec %d is not supported", in.codec)
	case count < 1 || int32(be.Uint32(data[atLastDelta:])) != count-1:
		return in, refuse(invalidRecord, "a batch's count of %d records does not match its last offset", count)
	}
	id, epoch := int64(be.Uint64(data[atProducer:])), be.Uint16(data[atEpoch:])
	if id < 0 {
		return in, nil
	}
	// The top bit belongs to native producers.
	in.producer, in.sequence = uint64(id)<<16|uint64(epoch), be.Uint32(data[atSequence:])
	if id >= 1<<47 || in.sequence > record.MaxSequence {
		return in, refuse(invalidRecord, "producer id %d or sequence %d is out of range", id, int32(in.sequence))
	}
	return in, nil
}

// translate makes Weir's batch of Kafka's, in the bench's memory. Once that has
// grown, it allocates nothing.
func (b *bench) translate(in incoming, maxBatch, maxRecord int) (batch record.Batch, err error) {
	if in.codec != codecNone {
		in.records, err = b.inflate(in.codec, in.records, maxBatch)
	}
	switch {
	case errors.Is(err, errInflated), len(in.records) > maxBatch:
		return nil, refuse(messageTooLarge, "a batch holds more than the limit of %d bytes, once inflated", maxBatch)
	case err != nil:
		return nil, refuse(invalidRecord, "a batch cannot be inflated: %v", err)
	}
	b.weir = slices.Grow(b.weir[:0], record.HeaderSize+len(in.records)+growth*min(in.count, len(in.records)/smallestRecord))
	batch, all, rec := record.Begin(b.weir), cursor{data: in.records}, &b.in
	defer func() { // or the pool would keep the request's frame alive
		clear(rec.Headers[:cap(rec.Headers)])
		rec.Key, rec.Value = nil, nil
	}()
	rec.HasTime = true
	for i := range in.count {
		c := cursor{data: all.take(all.varint())}
		c.take(1)
		rec.Time = in.firstTime + c.varint()
		c.varint() // records take their offsets from their order
		rec.Key = c.nullable(c.varint())
		rec.Value = c.nullable(c.varint())
		headers := c.varint()
		if headers > limits.Headers {
			return nil, refuse(invalidRecord, "a record has %d headers, and the limit is %d", headers, limits.Headers)
		}
		rec.Headers = rec.Headers[:0]
		for range headers {
			rec.Headers = append(rec.Headers, record.Header{Name: c.take(c.varint()), Value: c.nullable(c.varint())})
		}
		if c.short || len(c.data) > 0 || headers < 0 {
			return nil, refuse(invalidRecord, "record %d of a batch that claims %d is missing or malformed", i+1, in.count)
		}
		if size := rec.Size(); size > maxRecord {
			return nil, refuse(messageTooLarge, "%v", record.TooLarge(size, maxRecord))
		}
		batch = batch.Append(rec)
	}
	if len(all.data) > 0 {
		return nil, refuse(invalidRecord, "%d bytes follow the last of a batch's %d records", len(all.data), in.count)
	}
	batch.Seal(in.producer, in.sequence, in.count)
	return batch, nil
}
