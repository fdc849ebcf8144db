package kafka

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Kafka's numbers for its codecs.
const (
	codecNone = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

var errInflated = errors.New("inflates past the limit")

// inflater undoes a batch's compression. Each decoder is made on first use, and
// inflaters live in a pool that the garbage collector empties, so a broker that
// sees no compressed batch pays for none.
type inflater struct {
	buf    []byte
	source bytes.Reader
	gzip   *gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

// inflate returns at most limit bytes, which are valid until the next call.
// The limit must be the same at every call. The headers of zstd frames in data may be changed.
func (f *inflater) inflate(codec int, data []byte, limit int) ([]byte, error) {
	f.buf = f.buf[:0]
	f.source.Reset(data)
	defer f.source.Reset(nil)
	var err error
	switch codec {
	case codecGzip:
		if f.gzip == nil {
			f.gzip = new(gzip.Reader)
		}
		if err = f.gzip.Reset(&f.source); err == nil {
			err = f.drain(f.gzip, limit)
		}
	case codecSnappy:
		err = f.unsnappy(data, limit)
	case codecLZ4:
		if f.lz4 == nil {
			f.lz4 = lz4.NewReader(nil)
		}
		f.lz4.Reset(&f.source)
		err = f.drain(f.lz4, limit)
	case codecZstd:
		err = f.unzstd(data, limit)
	}
	return f.buf, err
}

func (f *inflater) drain(r io.Reader, limit int) error {
	for {
		if len(f.buf) == cap(f.buf) {
			f.buf = slices.Grow(f.buf, min(max(len(f.buf), 32<<10), limit+1-len(f.buf)))
		}
		n, err := r.Read(f.buf[len(f.buf):cap(f.buf)])
		f.buf = f.buf[:len(f.buf)+n]
		switch {
		case len(f.buf) > limit:
			return errInflated
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

func (f *inflater) unzstd(data []byte, limit int) (err error) {
	window := zstdWindowFor(limit)
	if f.zstd == nil {
		// Used only for DecodeAll, a decoder has no goroutine and needs no Close.
		f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(window.size()))
		if err != nil {
			return err
		}
	}
	narrowZstdWindows(data, window)
	f.buf, err = f.zstd.DecodeAll(data, f.buf)
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || len(f.buf) > limit {
		return errInflated
	}
	return err
}

// unsnappy takes one raw block, or the blocks in the xerial framing that Java
// writes: a magic number, two versions, and then each block after its length.
func (f *inflater) unsnappy(data []byte, limit int) error {
	framed, ok := bytes.CutPrefix(data, []byte("\x82SNAPPY\x00"))
	if !ok {
		return f.snappyBlock(data, limit)
	}
	c := cursor{data: framed}
	for c.take(8); len(c.data) > 0; {
		if err := f.snappyBlock(c.take(c.int32()), limit); err != nil {
			return err
		}
	}
	return nil
}

func (f *inflater) snappyBlock(block []byte, limit int) error {
	size, err := s2.DecodedLen(block)
	if err != nil {
		return err
	}
	at := len(f.buf)
	if size > limit-at {
		return errInflated
	}
	f.buf = slices.Grow(f.buf, size)[:at+size]
	_, err = s2.Decode(f.buf[at:], block)
	return err
}
