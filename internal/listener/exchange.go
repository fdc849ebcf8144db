package listener

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// An Exchange charges one HTTP request and its reply to the budget:
//
//	x := listeners.NewExchange(w, r)
//	defer x.Close()
//	body, err := x.Body(limit)
//	err = x.Grow(r.Context(), estimate) // before decoding it, or building a reply
//	_, err = x.Write(reply)
type Exchange struct {
	Charge
	w http.ResponseWriter
	r *http.Request

	body bodyReader

	mu     sync.Mutex
	closed bool // the handler has returned, so w must not be used
}

// NewExchange begins to charge for a request. The handler must close the exchange.
func (s *Set) NewExchange(w http.ResponseWriter, r *http.Request) *Exchange {
	x := &Exchange{w: w, r: r}
	x.body = bodyReader{x, s.Limits.FrameTimeout}
	x.account = s.newAccount(r.RemoteAddr, x.hangUp)
	return x
}

// Body reads the request's body, or returns a Limit error if it has more than limit
// bytes. They are good until ReleaseBuffer or Close.
func (x *Exchange) Body(limit int) ([]byte, error) {
	if x.r.ContentLength > int64(limit) {
		return nil, bodyTooLarge(limit)
	}
	size := int(x.r.ContentLength)
	if size < 0 { // chunked: only one byte too many shows that it is too large
		size = limit + 1
	}
	body, err := x.readBody(size)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(body) > limit:
		return nil, bodyTooLarge(limit)
	}
	return body, nil
}

func (x *Exchange) readBody(size int) ([]byte, error) {
	if size > limits.SmallFrame {
		return x.read(x.r.Context(), &x.body, size, firstBytes)
	}
	if err := x.Grow(x.r.Context(), size); err != nil { // from the client's allowance, so it need not wait
		return nil, err
	}
	body := make([]byte, size)
	n, err := x.account.read(&x.body, body)
	return body[:n], err
}

// bodyReader reads a body within the frame timeout. As with frameReader, only the
// time that it waits for the client counts.
type bodyReader struct {
	exchange *Exchange
	left     time.Duration
}

func (r *bodyReader) Read(buf []byte) (int, error) {
	began := time.Now()
	if err := http.NewResponseController(r.exchange.w).SetReadDeadline(began.Add(r.left)); err != nil {
		return 0, err
	}
	n, err := r.exchange.r.Body.Read(buf)
	r.left -= time.Since(began)
	return n, err
}

func bodyTooLarge(limit int) error {
	return errcode.New(errcode.Limit, "the request's body is over the limit of %d bytes", limit)
}

// Write sends part of the reply. It fails if the client stalls while others need the exchange's memory.
func (x *Exchange) Write(data []byte) (int, error) { return x.account.write(x.w, data) }

// Close gives back all that was charged.
func (x *Exchange) Close() {
	x.mu.Lock()
	x.closed = true
	x.mu.Unlock()
	x.ReleaseBuffer()
	x.Release()
}

// hangUp makes the read or write that has stalled fail.
func (x *Exchange) hangUp() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.closed {
		return
	}
	control, past := http.NewResponseController(x.w), time.Unix(1, 0)
	// These fail only if the connection has gone already.
	_ = control.SetReadDeadline(past)
	_ = control.SetWriteDeadline(past)
}
