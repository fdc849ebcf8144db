package record

import (
	"encoding/binary"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// A record begins with a uvarint tag. From 16 up, the record is a bare value of
// tag-16 bytes, so the commonest record costs one byte more than its value.
// Below 16, the tag's bits say which fields follow, in this order.
const (
	hasTime    = 1 // varint, Unix ms
	hasKey     = 2 // uvarint length, bytes
	hasHeaders = 4 // uvarint count; each: uvarint length, name, uvarint length+1 (0 is null), value
	hasValue   = 8 // uvarint length, bytes
	bare       = 16
)

// Record is one message. A nil key or value is null, which differs from empty.
type Record struct {
	Key, Value []byte
	Headers    []Header
	Time       int64 // the producer's own, in Unix ms, if HasTime
	HasTime    bool
}

// Header is a name and a value, which may be null. Names may repeat.
type Header struct{ Name, Value []byte }

// Size is what max-record-bytes bounds: the user's bytes, without framing.
func (r *Record) Size() int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

func (r *Record) tag() (tag uint64) {
	if r.HasTime {
		tag |= hasTime
	}
	if r.Key != nil {
		tag |= hasKey
	}
	if len(r.Headers) > 0 {
		tag |= hasHeaders
	}
	if r.Value != nil {
		tag |= hasValue
	}
	return tag
}

// Append adds a record to a batch that is not yet sealed.
func (b Batch) Append(r *Record) Batch {
	tag := r.tag()
	if tag == hasValue {
		return appendBytes(b, r.Value, bare)
	}
	b = append(b, byte(tag))
	if tag&hasTime != 0 {
		b = binary.AppendVarint(b, r.Time)
	}
	if tag&hasKey != 0 {
		b = appendBytes(b, r.Key, 0)
	}
	if tag&hasHeaders != 0 {
		b = binary.AppendUvarint(b, uint64(len(r.Headers)))
		for _, h := range r.Headers {
			b = appendBytes(b, h.Name, 0)
			if h.Value == nil {
				b = append(b, 0)
			} else {
				b = appendBytes(b, h.Value, 1)
			}
		}
	}
	if tag&hasValue != 0 {
		b = appendBytes(b, r.Value, 0)
	}
	return b
}

func appendBytes(b, data []byte, bias uint64) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))+bias), data...)
}

// Reader decodes the records of one batch.
type Reader struct {
	data []byte
	left int64
	err  error

	skipHeaders bool // measure headers without keeping them
	headerBytes int  // of the last record
}

// Records starts reading a batch that Split has accepted. A gap has none.
func (b Batch) Records() Reader {
	switch {
	case b.Flags()&^flagGap != 0:
		return Reader{err: errcode.New(errcode.Unsupported, "batch flags %#x need a newer Weir", b.Flags())}
	case b.IsGap():
		return Reader{}
	}
	return Reader{data: b[HeaderSize:], left: b.Count()}
}

// Next decodes the next record into rec. The record points into the batch's bytes, and
// rec.Headers is reused. When Next returns false, call Err.
func (r *Reader) Next(rec *Record) bool {
	if r.left == 0 || r.err != nil {
		if r.err == nil && len(r.data) > 0 {
			r.err = malformed("%d bytes follow its last record", len(r.data))
		}
		return false
	}
	r.left--
	r.headerBytes = 0
	rec.Key, rec.Value, rec.Headers, rec.Time = nil, nil, rec.Headers[:0], 0
	tag := r.uvarint()
	if tag >= bare {
		rec.Value, rec.HasTime = r.take(tag-bare), false
		return r.err == nil
	}
	rec.HasTime = tag&hasTime != 0
	if rec.HasTime {
		rec.Time = r.varint()
	}
	if tag&hasKey != 0 {
		rec.Key = r.take(r.uvarint())
	}
	if tag&hasHeaders != 0 {
		r.headers(rec)
	}
	if tag&hasValue != 0 {
		rec.Value = r.take(r.uvarint())
	}
	return r.err == nil
}

// Err reports why Next stopped, or nil at the batch's proper end.
func (r *Reader) Err() error { return r.err }

func (r *Reader) headers(rec *Record) {
	count := r.uvarint()
	if count > limits.Headers {
		r.err = errcode.New(errcode.Limit, "a record has %d headers, and the limit is %d", count, limits.Headers)
	}
	for ; count > 0 && r.err == nil; count-- {
		h := Header{Name: r.take(r.uvarint())}
		if size := r.uvarint(); size > 0 {
			h.Value = r.take(size - 1)
		}
		r.headerBytes += len(h.Name) + len(h.Value)
		if !r.skipHeaders {
			rec.Headers = append(rec.Headers, h)
		}
	}
}

func (r *Reader) uvarint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.cutShort()
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *Reader) varint() int64 {
	v, n := binary.Varint(r.data)
	if n <= 0 {
		r.cutShort()
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *Reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.cutShort()
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}

func (r *Reader) cutShort() {
	if r.err == nil {
		r.err = malformed("its records need more bytes than it has")
	}
}
