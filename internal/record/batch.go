// Package record is the format of a batch, the one unit on the wire and on disk. A producer
// encodes it, the broker checks and stamps it, and a consumer gets the same bytes that were
// stored.
//
//	0  u32  CRC-32C of all that follows
//	4  u32  length of the whole batch
//	8  i64  offset of the first record     stamped by the broker
//	16 i64  append time, Unix ms           stamped by the broker
//	24 u64  producer, or 0 for none
//	32 u32  sequence of the first record
//	36 u32  count of records
//	40 u16  flags
//	42      records
//
// Integers are big-endian. Unlike Kafka's, the checksum covers the length and
// the offset too: the broker pays a second pass to stamp a batch, and in return
// no byte of a log can change unnoticed.
package record

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

const (
	// HeaderSize is the size of a batch with no records.
	HeaderSize = 42
	// MaxSequence is the highest sequence. The next one is 0, as in Kafka.
	MaxSequence = 1<<31 - 1

	flagGap = 1 // the batch has no records, and stands for Count offsets that are lost
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Batch is an encoded batch. Its accessors need only the header's bytes.
type Batch []byte

// CRC is the checksum that the batch claims.
func (b Batch) CRC() uint32 { return be.Uint32(b) }

// Size is the length that the batch claims.
func (b Batch) Size() int64 { return int64(be.Uint32(b[4:])) }

// Offset is the offset of the first record.
func (b Batch) Offset() int64 { return int64(be.Uint64(b[8:])) }

// Time is when the broker appended the batch, in Unix ms.
func (b Batch) Time() int64 { return int64(be.Uint64(b[16:])) }

// Producer identifies the producer that numbered the batch. It is 0 if there is none.
func (b Batch) Producer() uint64 { return be.Uint64(b[24:]) }

// Sequence is the producer's number for the first record.
func (b Batch) Sequence() uint32 { return be.Uint32(b[32:]) }

// Count is how many offsets the batch takes.
func (b Batch) Count() int64 { return int64(be.Uint32(b[36:])) }

// Flags are the flag bits.
func (b Batch) Flags() uint16 { return be.Uint16(b[40:]) }

// End is one past the offset of the last record.
func (b Batch) End() int64 { return b.Offset() + b.Count() }

// IsGap reports whether the batch stands in for records that were lost.
func (b Batch) IsGap() bool { return b.Flags()&flagGap != 0 }

// NextSequence is the sequence that follows count records numbered from sequence.
func NextSequence(sequence uint32, count int64) uint32 {
	return (sequence + uint32(count)) & MaxSequence
}

// Checksum continues a CRC-32C, so that a large batch can be checked in pieces.
// A batch's checksum starts from 0 at its fifth byte.
func Checksum(crc uint32, piece []byte) uint32 { return crc32.Update(crc, castagnoli, piece) }

// Begin starts a batch in buf's memory. Append records to it, then Seal it.
func Begin(buf []byte) Batch {
	var header [HeaderSize]byte
	return append(buf[:0], header[:]...)
}

// Seal finishes a batch of count records.
func (b Batch) Seal(producer uint64, sequence uint32, count int) {
	be.PutUint32(b[4:], uint32(len(b)))
	be.PutUint64(b[24:], producer)
	be.PutUint32(b[32:], sequence)
	be.PutUint32(b[36:], uint32(count))
	b.Stamp(0, 0)
}

// Stamp sets the batch's offset and append time, which give it its place in a log.
func (b Batch) Stamp(offset, time int64) {
	be.PutUint64(b[8:], uint64(offset))
	be.PutUint64(b[16:], uint64(time))
	be.PutUint32(b, Checksum(0, b[4:]))
}

// Gap makes a batch that stands for count lost offsets. count is at most MaxSequence.
func Gap(offset, time int64, count int) Batch {
	b := Begin(nil)
	be.PutUint16(b[40:], flagGap)
	b.Seal(0, 0, count)
	b.Stamp(offset, time)
	return b
}

// Split takes the first batch off data, and checks its length and checksum.
func Split(data []byte) (b Batch, rest []byte, err error) {
	if len(data) < HeaderSize {
		return nil, nil, malformed("%d bytes are too few for a header", len(data))
	}
	size := Batch(data).Size()
	if size < HeaderSize || size > int64(len(data)) {
		return nil, nil, malformed("it claims %d bytes and has %d", size, len(data))
	}
	b = data[:size:size]
	if b.CRC() != Checksum(0, b[4:]) {
		return nil, nil, malformed("its checksum does not match")
	}
	return b, data[size:], nil
}

// Check reports whether data is exactly one batch that a producer may send,
// with no record larger than maxRecord. It allocates nothing.
func Check(data []byte, maxRecord int) error {
	b, rest, err := Split(data)
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		return malformed("%d bytes follow its end", len(rest))
	case len(b) > limits.FrameCeiling:
		return errcode.New(errcode.Limit, "a batch of %d bytes is over the limit of %d", len(b), limits.FrameCeiling)
	case b.Flags() != 0:
		return errcode.New(errcode.Unsupported, "a producer may not set batch flags %#x", b.Flags())
	case b.Count() == 0 || b.Sequence() > MaxSequence:
		return malformed("count %d or sequence %d is out of range", b.Count(), b.Sequence())
	}
	r := b.Records()
	r.skipHeaders = true
	var rec Record
	for r.Next(&rec) {
		if size := len(rec.Key) + len(rec.Value) + r.headerBytes; size > maxRecord {
			return TooLarge(size, maxRecord)
		}
	}
	return r.Err()
}

// TooLarge is the error for a record over the limit.
func TooLarge(size, maxRecord int) error {
	return errcode.New(errcode.Limit, "a record of %d bytes is over the broker's max-record-bytes of %d", size, maxRecord)
}

func malformed(format string, args ...any) error {
	return errcode.New(errcode.Malformed, "malformed batch: "+format, args...)
}
