package wire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

// Message is a frame's body. It names its fields once, in order, and that one
// description both encodes and decodes it, so the two cannot drift apart.
type Message interface{ fields(c *codec) }

type codec struct {
	buf      []byte // what has been encoded, or what is left to decode
	decoding bool
	problem  string // the first one met
}

func (c *codec) fail(problem string) {
	if c.problem == "" {
		c.problem = problem
	}
	c.buf = nil
}

// take consumes n bytes, or fails if the body has fewer.
func (c *codec) take(n uint64) []byte {
	if n > uint64(len(c.buf)) {
		c.fail("it ends in the middle of a field")
		return nil
	}
	b := c.buf[:n:n]
	c.buf = c.buf[n:]
	return b
}

// more reports whether the fields that follow are there. A message from an older release ends before them.
func (c *codec) more() bool { return !c.decoding || len(c.buf) > 0 }

// lastFlag is a flag at the end of a message that has grown. It is left out when false.
func (c *codec) lastFlag(v *bool) {
	switch {
	case c.decoding && len(c.buf) == 0:
		*v = false
	case c.decoding || *v:
		c.flag(v)
	}
}

// number is a uvarint. Negative numbers do not occur in fields of this kind.
func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int32 | ~int64](c *codec, v *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	u, n := binary.Uvarint(c.buf)
	if n <= 0 || T(u) < 0 || uint64(T(u)) != u {
		c.fail("a number is cut short or out of range")
		*v = 0
		return
	}
	*v, c.buf = T(u), c.buf[n:]
}

// signed is a zigzag varint.
func (c *codec) signed(v *int64) {
	if !c.decoding {
		c.buf = binary.AppendVarint(c.buf, *v)
		return
	}
	value, n := binary.Varint(c.buf)
	if n <= 0 {
		c.fail("a number is cut short or out of range")
		*v = 0
		return
	}
	*v, c.buf = value, c.buf[n:]
}

func (c *codec) flag(v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	number(c, &n)
	if c.decoding {
		*v = n != 0
	}
}

// id is a topic's identity: eight bytes, big-endian.
func (c *codec) id(v *uint64) {
	if !c.decoding {
		c.buf = binary.BigEndian.AppendUint64(c.buf, *v)
	} else if b := c.take(8); b != nil {
		*v = binary.BigEndian.Uint64(b)
	}
}

func (c *codec) bytes(v *[]byte) {
	size := uint64(len(*v))
	number(c, &size)
	if c.decoding {
		*v = c.take(size)
	} else {
		c.buf = append(c.buf, *v...)
	}
}

func (c *codec) text(v *string) {
	size := uint64(len(*v))
	number(c, &size)
	if c.decoding {
		*v = string(c.take(size))
	} else {
		c.buf = append(c.buf, *v...)
	}
}

// failure is a code, and unless that is 0, a class and a sentence.
func (c *codec) failure(v **errcode.Error) {
	var e errcode.Error
	if *v != nil && !c.decoding {
		e = **v
	}
	number(c, &e.Code)
	if e.Code != 0 {
		number(c, &e.Class)
		c.text(&e.Message)
	}
	if c.decoding {
		*v = nil
		if e.Code != 0 {
			*v = new(e)
		}
	}
}

func (c *codec) position(p *settings.Position) {
	number(c, &p.Kind)
	c.signed(&p.Value)
}

func (c *codec) setting(v *settings.Value) {
	c.text(&v.Name)
	c.signed(&v.Value)
}

// list is a count and that many entries. It grows as entries are really found,
// so a false count allocates nothing.
func list[T any](c *codec, v *[]T, entry func(*codec, *T)) {
	count := uint64(len(*v))
	number(c, &count)
	if !c.decoding {
		for i := range *v {
			entry(c, &(*v)[i])
		}
		return
	}
	if count > limits.ListLength {
		c.fail(fmt.Sprintf("a list of %d entries is over the limit of %d", count, limits.ListLength))
	}
	for *v = (*v)[:0]; count > 0 && c.problem == ""; count-- {
		*v = append(*v, *new(T))
		entry(c, &(*v)[len(*v)-1])
	}
}

// resultList is list for entries that may each have an error's sentence, and so come to
// megabytes. A long one is measured first: a buffer that grew to that size step by step
// would leave four times as much garbage, which no request is charged for.
func resultList[T any](c *codec, v *[]T, entry func(*codec, *T)) {
	const long, rest = 4096, 64 // entries; bytes for the count, and for any fields that follow
	if !c.decoding && len(*v) >= long {
		scratch, size := new(codec), rest
		for i := range *v {
			scratch.buf = scratch.buf[:0]
			entry(scratch, &(*v)[i])
			size += len(scratch.buf)
		}
		c.buf = slices.Grow(c.buf, size)
	}
	list(c, v, entry)
}
