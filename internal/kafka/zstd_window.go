package kafka

// A zstd frame declares a window, which is how far back it may refer. An encoder
// that streams declares the window of its level, 128 MiB at level 22, however
// little it is then given. The decoder has one bound for both the window and the
// output, so it would refuse such a frame. But a frame cannot refer back further
// than it is long: if its output is within the limit, it decodes the same with its
// window narrowed to the limit. No checksum of zstd's covers the window.

import "github.com/klauspost/compress/zstd"

// zstdWindow is a frame's window descriptor: five bits of exponent, and three of
// mantissa. A larger descriptor is a larger window.
type zstdWindow byte

const (
	atZstdWindow        = 5 // after the magic number and the flags
	zstdBlockHeaderSize = 3
	zstdChecksumSize    = 4
	zstdRunBlock        = 1 // the type of a block that repeats one byte
)

func (w zstdWindow) size() uint64 {
	eighth := uint64(128) << (w >> 3)
	return eighth * uint64(8+w&7)
}

// zstdWindowFor is the smallest window that holds limit bytes. It is at most an eighth larger.
func zstdWindowFor(limit int) (w zstdWindow) {
	for w.size() < uint64(limit) {
		w++
	}
	return w
}

// narrowZstdWindows changes, in place, each frame that declares more than widest.
// It stops at anything malformed, which the decoder then refuses.
func narrowZstdWindows(data []byte, widest zstdWindow) {
	for len(data) > 0 {
		var h zstd.Header
		if h.Decode(data) != nil {
			return
		}
		if h.WindowSize > widest.size() {
			data[atZstdWindow] = byte(widest)
		}
		data = afterZstdFrame(data, &h)
	}
}

// afterZstdFrame returns what follows the frame that begins data, or nothing if the frame is cut short.
func afterZstdFrame(data []byte, h *zstd.Header) []byte {
	c := cursor{data: data[h.HeaderSize:]}
	if h.Skippable {
		c.take(int64(h.SkippableSize))
		return c.data
	}
	for last := false; !last; {
		header := c.take(zstdBlockHeaderSize)
		if c.short {
			return nil
		}
		// From the lowest bit: whether the block is the last, two bits of type, and the size.
		bits := int64(header[0]) | int64(header[1])<<8 | int64(header[2])<<16
		last = bits&1 == 1
		size := bits >> 3
		if bits>>1&3 == zstdRunBlock {
			size = 1
		}
		c.take(size)
	}
	if h.HasCheckSum {
		c.take(zstdChecksumSize)
	}
	return c.data
}
