package httpapi

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/weirmq/weir/internal/errcode"
)

const (
	// gzipBytes is the memory of a gzip decoder.
	gzipBytes = 64 << 10
	// zstdBytes is the memory of a zstd decoder, beyond its window.
	zstdBytes = 2 << 20
	// zstdWindow is the largest window that the zstd command uses without --long or --ultra.
	zstdWindow = 8 << 20
	// framingBytes is what compression may add to a body that it cannot shrink, beyond one part in 128.
	framingBytes = 4 << 10
)

// body returns the request's body, inflated if it is compressed. Either way it has at
// most limit bytes; the error for one that has more ends with advice.
func (c *call) body(limit int, advice string) ([]byte, error) {
	encoding := strings.ToLower(strings.Join(c.r.Header.Values("Content-Encoding"), ", "))
	var inflate func(data []byte, limit int) ([]byte, error)
	sentLimit := limit + limit/128 + framingBytes
	switch encoding {
	case "", "identity":
		sentLimit = limit
	case "gzip", "x-gzip":
		inflate = c.gunzip
	case "zstd":
		inflate = c.unzstd
	default:
		c.w.Header().Set("Accept-Encoding", "gzip, zstd")
		return nil, withStatus(http.StatusUnsupportedMediaType,
			errcode.New(errcode.Unsupported, "the Content-Encoding %.60q is not one of gzip and zstd", encoding))
	}

	sent, err := c.exchange.Body(sentLimit)
	if errcode.Is(err, errcode.Limit) {
		return nil, errcode.New(errcode.Limit, "the body is over the limit of %d bytes: %s", limit, advice)
	}
	if err != nil || inflate == nil {
		return sent, c.explainRead(err)
	}
	defer c.exchange.ReleaseBuffer()
	data, err := inflate(sent, limit)
	switch {
	case errors.Is(err, errInflated):
		return nil, errcode.New(errcode.Limit, "the body inflates past the limit of %d bytes: %s", limit, advice)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return nil, errcode.New(errcode.Limit, "the body inflates with a zstd window over the limit of %d bytes: %s, or compress it without --long and --ultra", max(zstdWindow, limit), advice)
	case err != nil && c.ctx.Err() != nil:
		return nil, c.ctx.Err()
	case err != nil:
		return nil, errcode.New(errcode.Malformed, "the body is not the %s that its Content-Encoding says: %v", encoding, err)
	}
	return data, nil
}

// refuseBody keeps a client from thinking that what it sent in a body was heeded.
func (c *call) refuseBody() error {
	_, err := c.exchange.Body(0)
	if errcode.Is(err, errcode.Limit) {
		return errcode.New(errcode.Invalid, "this request takes no body: its parameters go in the URL's query")
	}
	return c.explainRead(err)
}

// explainRead says why a body did not arrive.
func (c *call) explainRead(err error) error {
	switch {
	case err == nil:
		return nil
	case c.Listeners.Stopping():
		return errStopping
	case errors.Is(err, os.ErrDeadlineExceeded):
		return withStatus(http.StatusRequestTimeout,
			errcode.New(errcode.Limit, "the body was not finished within the frame timeout of %v", c.Listeners.Limits.FrameTimeout))
	}
	return errcode.New(errcode.Malformed, "cannot read the body: %v", err)
}

var errInflated = errors.New("inflates past the limit")

func (c *call) gunzip(data []byte, limit int) ([]byte, error) {
	if err := c.charge(gzipBytes); err != nil {
		return nil, err
	}
	decoder, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return c.drain(decoder, limit)
}

func (c *call) unzstd(data []byte, limit int) ([]byte, error) {
	window := max(zstdWindow, limit)
	if err := c.charge(window + zstdBytes); err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(bytes.NewReader(data),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(uint64(window)))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return c.drain(decoder, limit)
}

// drain reads all that a decoder gives, and pays for the memory as it goes.
func (c *call) drain(decoder io.Reader, limit int) (data []byte, err error) {
	for len(data) <= limit {
		if data, err = c.makeRoom(data, 1, limit+1); err != nil {
			return nil, err
		}
		n, err := decoder.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case errors.Is(err, io.EOF) && len(data) <= limit:
			return data, nil
		case err != nil && len(data) <= limit:
			return nil, err
		}
	}
	return nil, errInflated
}

// makeRoom returns buf with room for n more bytes, and charges for what it has grown by.
// It doubles, but not past ceiling unless it must.
func (c *call) makeRoom(buf []byte, n, ceiling int) ([]byte, error) {
	if len(buf)+n <= cap(buf) {
		return buf, nil
	}
	capacity := max(len(buf)+n, 2*cap(buf), 512)
	if capacity > ceiling*3/4 { // a small last step would copy everything once more
		capacity = max(len(buf)+n, ceiling)
	}
	if err := c.charge(capacity - cap(buf)); err != nil {
		return nil, err
	}
	return append(make([]byte, 0, capacity), buf...), nil
}
