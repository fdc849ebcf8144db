package kafka

import (
	"encoding/binary"
	"math"

	"github.com/weirmq/weir/internal/record"
)

// encoder appends one partition's records to a fetch reply, as Kafka batches.
//
// Kafka's batches need not be Weir's. Small ones are merged, and a large one is
// cut at the offset that was asked for and at the reply's limit, so no client
// has to skip anything and none is sent more than it asked for.
type encoder struct {
	buf   []byte
	limit int   // the length that buf may reach
	force bool  // the next record goes in whatever the limit, so that the consumer can advance
	next  int64 // the offset of the next record wanted
	full  bool  // a record did not fit
	added int64 // records so far

	// The batch under way, if count > 0.
	start              int
	count              int64
	firstTime, maxTime int64

	rec record.Record
}

// add appends the records of b from e.next on, for as long as they fit. A log
// has no hole that is not a gap batch, so b holds e.next.
func (e *encoder) add(b record.Batch) error {
	if b.IsGap() {
		// Clients know holes between batches from Kafka's compaction.
		e.finish()
		e.next = b.End()
	}
	r := b.Records()
	for offset := b.Offset(); !e.full && r.Next(&e.rec); offset++ {
		if !e.rec.HasTime {
			e.rec.Time = b.Time()
		}
		if offset == e.next {
			e.addRecord(&e.rec)
		}
	}
	return r.Err()
}

func (e *encoder) addRecord(r *record.Record) {
	// Some clients hold a delta in 32 bits, or add it to a date that a negative
	// time has left empty.
	delta := r.Time - e.firstTime
	if e.count > 0 && (min(r.Time, e.firstTime) < 0 && delta != 0 || delta != int64(int32(delta))) {
		e.finish()
	}
	room := e.limit - len(e.buf)
	if e.count == 0 {
		e.firstTime, e.maxTime, delta = r.Time, r.Time, 0
		room -= headerSize
	}
	size := 1 + varintSize(delta) + varintSize(e.count) + bytesSize(r.Key) + bytesSize(r.Value) + varintSize(int64(len(r.Headers)))
	for _, h := range r.Headers {
		size += bytesSize(h.Name) + bytesSize(h.Value)
	}
	e.full = varintSize(int64(size))+size > room && !e.force
	if e.full {
		return
	}
	if e.count == 0 {
		var header [headerSize]byte
		e.start, e.buf = len(e.buf), append(e.buf, header[:]...)
	}
	b := append(binary.AppendVarint(e.buf, int64(size)), 0)
	b = binary.AppendVarint(binary.AppendVarint(b, delta), e.count)
	b = binary.AppendVarint(appendBytes(appendBytes(b, r.Key), r.Value), int64(len(r.Headers)))
	for _, h := range r.Headers {
		b = appendBytes(appendBytes(b, h.Name), h.Value)
	}
	e.buf, e.force, e.maxTime = b, false, max(e.maxTime, r.Time)
	e.count++
	e.added++
	e.next++
}

// finish ends the batch under way, if there is one. None is ever empty: at an
// empty batch kafka-go goes back to the start of the partition.
func (e *encoder) finish() {
	if e.count == 0 {
		return
	}
	b := e.buf[e.start:]
	be.PutUint64(b, uint64(e.next-e.count))
	be.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	be.PutUint32(b[atLeaderEpoch:], math.MaxUint32)
	b[atMagic] = magic
	be.PutUint32(b[atLastDelta:], uint32(e.count-1))
	be.PutUint64(b[atFirstTime:], uint64(e.firstTime))
	be.PutUint64(b[atMaxTime:], uint64(e.maxTime))
	for i := atProducer; i < atCount; i++ {
		b[i] = 0xff // no producer, epoch or sequence
	}
	be.PutUint32(b[atCount:], uint32(e.count))
	be.PutUint32(b[atCRC:], record.Checksum(0, b[atAttributes:]))
	e.count = 0
}

func varintSize(v int64) int {
	var buf [binary.MaxVarintLen64]byte
	return binary.PutVarint(buf[:], v)
}

// bytesSize is right for null too: -1 and 0 both take one byte.
func bytesSize(data []byte) int { return varintSize(int64(len(data))) + len(data) }

func appendBytes(b, data []byte) []byte {
	if data == nil {
		return binary.AppendVarint(b, -1)
	}
	return append(binary.AppendVarint(b, int64(len(data))), data...)
}
