package listener

import (
	"context"
	"io"
	"math/bits"
	"sync"
)

const (
	// firstBytes is the most that a request's buffer takes on the client's word alone.
	firstBytes = 64 << 10
	// pooledClass is log2 of the capacity of the largest buffer that is kept for reuse.
	pooledClass = 22
)

// buffers holds *[]byte, by log2 of their capacity.
var buffers [pooledClass + 1]sync.Pool

func sizeClass(size int) int { return bits.Len(uint(max(size, 1) - 1)) }

// capacityFor is what a buffer for size bytes takes from the budget.
func capacityFor(size int) int {
	if class := sizeClass(size); class <= pooledClass {
		return 1 << class
	}
	return size
}

func newBuffer(capacity int) *[]byte {
	if class := sizeClass(capacity); class <= pooledClass {
		if buf, ok := buffers[class].Get().(*[]byte); ok {
			return buf
		}
	}
	return new(make([]byte, 0, capacity))
}

// Buffer returns the charge's buffer, empty and with room for size bytes. It waits
// for the budget, and fails only if ctx ends first.
func (c *Charge) Buffer(ctx context.Context, size int) ([]byte, error) {
	return c.growBuffer(ctx, nil, size)
}

// SpareBuffer is Buffer for a reply that could as well be smaller. It never waits:
// if memory is scarce it returns nil, unless the charge has such a buffer already.
func (c *Charge) SpareBuffer(size int) []byte {
	if c.buffer == nil || cap(*c.buffer) < size {
		c.ReleaseBuffer()
		capacity := capacityFor(size)
		if !c.account.budget.takeSpare(c, capacity) {
			return nil
		}
		c.buffer = newBuffer(capacity)
	}
	return *c.buffer
}

// growBuffer moves data to a new buffer with room for size bytes.
func (c *Charge) growBuffer(ctx context.Context, data []byte, size int) ([]byte, error) {
	capacity := capacityFor(size)
	if err := c.account.budget.take(ctx, c, capacity); err != nil {
		return nil, err
	}
	grown := newBuffer(capacity)
	data = append(*grown, data...)
	c.ReleaseBuffer()
	c.buffer = grown
	return data, nil
}

// read reads from the client into the charge's buffer, until it has size bytes or
// r fails. Memory follows the bytes that arrive: the buffer begins with room for
// first bytes, and grows only when it is full.
func (c *Charge) read(ctx context.Context, r io.Reader, size, first int) (data []byte, err error) {
	for next := first; len(data) < size && err == nil; next = 4 * cap(data) {
		if next > size/2 { // a small last step would copy everything once more
			next = size
		}
		if data, err = c.growBuffer(ctx, data, next); err != nil {
			return nil, err
		}
		var n int
		n, err = c.account.read(r, data[len(data):min(size, cap(data))])
		data = data[:len(data)+n]
	}
	if len(data) == size {
		return data, nil
	}
	return data, err
}

// ReleaseBuffer gives back the buffer, whose bytes must not be used afterwards.
func (c *Charge) ReleaseBuffer() {
	if c.buffer == nil {
		return
	}
	capacity := cap(*c.buffer)
	if class := sizeClass(capacity); class <= pooledClass {
		buffers[class].Put(c.buffer)
	}
	c.buffer = nil
	c.account.budget.adjust(c, -capacity)
}
