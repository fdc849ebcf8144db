// Package envelope wraps the small things that Weir stores (a segment's
// header, an index, a checkpoint, a topic's settings) in one shape:
//
//	0  u32   CRC-32C of all that follows
//	4  u32   length of the whole envelope
//	8  [4]   magic: what kind of thing this is
//	12 u32   format version
//	16       payload
//
// The shape never changes, and the checksum covers the version. So a file from
// a newer release is never mistaken for damage, nor damage for a newer release.
package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	// Version is the storage format that this release writes. It reads every earlier one too.
	Version = 2
	// Overhead is the size of an envelope with nothing in it.
	Overhead = 16
)

// What Open can find.
var (
	ErrDamaged = errors.New("checksum mismatch")
	ErrNewer   = errors.New("written by a newer Weir")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Seal wraps a payload.
func Seal(magic string, payload []byte) []byte {
	b := make([]byte, Overhead, Overhead+len(payload))
	binary.BigEndian.PutUint32(b[4:], uint32(cap(b)))
	copy(b[8:12], magic)
	binary.BigEndian.PutUint32(b[12:], Version)
	b = append(b, payload...)
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return b
}

// Open returns the payload of the envelope at the start of b.
func Open(magic string, b []byte) ([]byte, error) {
	if len(b) < Overhead {
		return nil, ErrDamaged
	}
	size := int64(binary.BigEndian.Uint32(b[4:]))
	if size < Overhead || size > int64(len(b)) || string(b[8:12]) != magic ||
		binary.BigEndian.Uint32(b) != crc32.Checksum(b[4:size], castagnoli) {
		return nil, ErrDamaged
	}
	if v := binary.BigEndian.Uint32(b[12:]); v > Version {
		return nil, fmt.Errorf("%w (format %d; this one reads up to %d): upgrade weir", ErrNewer, v, Version)
	}
	return b[Overhead:size], nil
}

// VersionOf is the format version of an envelope that Open has accepted.
func VersionOf(b []byte) int { return int(binary.BigEndian.Uint32(b[12:])) }

// SealInts wraps a payload of big-endian 64-bit integers.
func SealInts(magic string, ints ...int64) []byte {
	payload := make([]byte, 0, 8*len(ints))
	for _, n := range ints {
		payload = binary.BigEndian.AppendUint64(payload, uint64(n))
	}
	return Seal(magic, payload)
}

// OpenInts undoes SealInts. Fewer than atLeast integers is damage.
func OpenInts(magic string, b []byte, atLeast int) ([]int64, error) {
	payload, err := Open(magic, b)
	if err != nil {
		return nil, err
	}
	if len(payload) < 8*atLeast {
		return nil, ErrDamaged
	}
	ints := make([]int64, len(payload)/8)
	for i := range ints {
		ints[i] = int64(binary.BigEndian.Uint64(payload[8*i:]))
	}
	return ints, nil
}
