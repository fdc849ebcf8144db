package listener

import (
	"errors"
	"os"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// Header waits for the next frame, and returns its first n bytes without consuming them.
func (p *Peer) Header(n int) ([]byte, error) {
	if p.in.Buffered() == 0 { // between frames a client may be silent for as long as it likes
		if err := p.readBy(p.helloBy); err != nil {
			return nil, err
		}
		if _, err := p.in.Peek(1); err != nil {
			return nil, p.explain(err)
		}
	}
	return p.peek(n)
}

// NewCharge begins the charge for a request. Both its parts must be released.
func (p *Peer) NewCharge() *Charge { return &Charge{account: p.account} }

// Frame consumes a whole frame of size bytes, which the caller has checked against
// its limit. They are good until the next Header, or until the charge's buffer is
// released. If the budget is used up it waits, and so this client is not read from.
func (p *Peer) Frame(charge *Charge, size int) ([]byte, error) {
	// Nothing is charged until the connection's own buffer is full.
	frame, err := p.peek(min(size, p.in.Size()))
	if err != nil {
		return nil, err
	}
	if len(frame) == size {
		_, err = p.in.Discard(size)
		return frame, err
	}
	// A client that sends large frames is believed up to the size of its last, so they are not copied.
	reader := &frameReader{peer: p, left: p.Listeners.Limits.FrameTimeout}
	frame, err = charge.read(p.ctx, reader, size, max(firstBytes, p.lastLarge))
	p.lastLarge = len(frame)
	return frame, p.explain(err)
}

// slowFrameInterval is the least time between two calls of Peer.OnSlowFrame.
const slowFrameInterval = 250 * time.Millisecond

// frameReader reads a large frame, each pieceBytes of it within the frame timeout. Only
// the time that it waits for the client counts, and not the time that it waits for memory.
type frameReader struct {
	peer       *Peer
	left       time.Duration // to finish this piece
	got        int           // bytes of this piece
	unreported time.Duration // waited since the last call of OnSlowFrame
}

func (r *frameReader) Read(buf []byte) (int, error) {
	began := time.Now()
	if err := r.peer.readBy(began.Add(r.left)); err != nil {
		return 0, err
	}
	n, err := r.peer.in.Read(buf)
	waited := time.Since(began)

	r.left -= waited
	r.got += n
	if r.got >= pieceBytes {
		r.left = r.peer.Listeners.Limits.FrameTimeout
		r.got = 0
	}
	r.unreported += waited
	if n > 0 && r.unreported >= slowFrameInterval && r.peer.OnSlowFrame != nil {
		r.unreported = 0
		r.peer.OnSlowFrame()
	}
	return n, err
}

// Buffered reports whether more of the client's bytes are already here.
func (p *Peer) Buffered() bool { return p.in.Buffered() > 0 }

func (p *Peer) peek(n int) ([]byte, error) {
	if p.in.Buffered() < n {
		if err := p.startFrameClock(); err != nil {
			return nil, err
		}
	}
	b, err := p.in.Peek(n)
	return b, p.explain(err)
}

func (p *Peer) startFrameClock() error {
	if !p.helloBy.IsZero() {
		return p.readBy(p.helloBy)
	}
	return p.readBy(time.Now().Add(p.Listeners.Limits.FrameTimeout))
}

// readBy checks the context last, so that it never undoes the deadline that wakes the reader.
func (p *Peer) readBy(deadline time.Time) error {
	if err := p.conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	return p.ctx.Err()
}

// explain turns a missed deadline into an error that names the limit.
func (p *Peer) explain(err error) error {
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded) || p.ctx.Err() != nil:
		return err
	case !p.helloBy.IsZero():
		return errcode.New(errcode.Limit, "no hello within the hello timeout of %v", p.Listeners.Limits.HelloTimeout)
	}
	return errcode.New(errcode.Limit, "a frame was not finished within the frame timeout of %v", p.Listeners.Limits.FrameTimeout)
}
