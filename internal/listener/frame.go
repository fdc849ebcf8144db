package listener

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// pooledFrameBytes is the capacity of the largest buffer that is kept for reuse.
const pooledFrameBytes = 2 << 20

var frames = sync.Pool{New: func() any { return new([]byte) }}

// Header waits for the next frame, and returns its first n bytes without consuming them.
func (p *Peer) Header(n int) ([]byte, error) {
	p.ReleaseFrame()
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

// Frame consumes a whole frame of size bytes, which the caller has checked
// against its limit. They are good until the next Header. If the budget for
// requests is used up it waits, and so this client is not read from.
func (p *Peer) Frame(size int) ([]byte, error) {
	if size <= p.in.Size() {
		frame, err := p.peek(size)
		if err == nil {
			_, err = p.in.Discard(size)
		}
		return frame, err
	}
	cost := p.Listeners.requests.Cost(size)
	if err := p.Listeners.requests.Acquire(p.ctx, cost); err != nil {
		return nil, err
	}
	p.held = cost
	p.large, _ = frames.Get().(*[]byte)
	err := p.startFrameClock()
	frame := (*p.large)[:0]
	for len(frame) < size && err == nil { // memory follows the bytes that arrive, not the claim
		frame = slices.Grow(frame, min(size-len(frame), max(len(frame), 4*limits.SmallFrame)))
		var n int
		n, err = p.in.Read(frame[len(frame):min(size, cap(frame))])
		frame = frame[:len(frame)+n]
	}
	*p.large = frame
	return frame, p.explain(err)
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

// ReleaseFrame gives back the last frame's memory without waiting for the next
// Header. The frame's bytes must not be used afterwards.
func (p *Peer) ReleaseFrame() {
	if p.large == nil {
		return
	}
	if cap(*p.large) <= pooledFrameBytes {
		frames.Put(p.large)
	}
	p.Listeners.requests.Release(p.held)
	p.large = nil
}
