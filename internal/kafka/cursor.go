package kafka

import "encoding/binary"

var be = binary.BigEndian

// cursor reads Kafka's primitive types without allocating. kmsg decodes the
// small requests; produces and their records are read here, because kmsg
// allocates for a count before it knows that the count is true.
//
// A read past the end sets short and returns zero, as does every later one.
type cursor struct {
	data  []byte
	short bool
}

func (c *cursor) take(n int64) []byte {
	if n < 0 || n > int64(len(c.data)) {
		c.data, c.short = nil, true
		return nil
	}
	b := c.data[:n:n]
	c.data = c.data[n:]
	return b
}

// nullable is take for a length of which -1 means null.
func (c *cursor) nullable(n int64) []byte {
	if n == -1 {
		return nil
	}
	return c.take(n)
}

func (c *cursor) int16() int64 {
	if b := c.take(2); b != nil {
		return int64(int16(be.Uint16(b)))
	}
	return 0
}

func (c *cursor) int32() int64 {
	if b := c.take(4); b != nil {
		return int64(int32(be.Uint32(b)))
	}
	return 0
}

func (c *cursor) varint() int64 {
	v, n := binary.Varint(c.data)
	if n <= 0 {
		c.data, c.short = nil, true
		return 0
	}
	c.data = c.data[n:]
	return v
}
