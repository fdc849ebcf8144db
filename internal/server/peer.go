package server

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

const (
	// drainTime is how long a stopping server keeps a connection, to answer what is in flight.
	drainTime = 5 * time.Second
	// lingerTime is how long a client has to read its last frame. To close at
	// once, with its bytes unread, would send a reset that can overtake that frame.
	lingerTime = 200 * time.Millisecond
)

var frames = sync.Pool{New: func() any { return new([]byte) }}

// Peer is one client's connection, whatever its protocol. One goroutine reads
// from it, and one at a time writes.
type Peer struct {
	Server *Server
	// Pass is what the client may do, once Authenticate has succeeded.
	Pass *access.Pass

	raw, conn net.Conn // the socket, and the same or TLS over it
	overLimit bool
	ctx       context.Context
	cancel    context.CancelFunc
	closed    chan struct{}
	closeOnce sync.Once
	unhook    []func() bool

	in      *bufio.Reader
	helloBy time.Time // zero once authenticated
	large   *[]byte   // the last frame, if it did not fit in's buffer
	held    int64     // its share of the server's buffers
}

func (s *Server) newPeer(c net.Conn, overLimit bool) *Peer {
	p := &Peer{Server: s, raw: c, conn: c, overLimit: overLimit, closed: make(chan struct{}), helloBy: time.Now().Add(s.limits.HelloTimeout)}
	if err := limitUnsent(c); err != nil {
		s.Logger.Debug("could not bound a connection's send queue", "client", p.RemoteAddr(), "error", err)
	}
	if s.TLS != nil {
		p.conn = tls.Server(c, s.TLS)
	}
	p.in = bufio.NewReaderSize(p.conn, limits.SmallFrame)
	p.ctx, p.cancel = context.WithCancel(s.stopping)
	context.AfterFunc(p.ctx, func() {
		_ = c.SetReadDeadline(time.Unix(1, 0)) // wakes the reader; fails only if closed already
		select {
		case <-p.closed:
		case <-s.stopping.Done():
			drained := time.NewTimer(drainTime)
			defer drained.Stop()
			select {
			case <-p.closed:
			case <-drained.C:
				p.Close()
			}
		}
	})
	return p
}

// Context ends when no more requests will be read: waiting ones should end too.
func (p *Peer) Context() context.Context { return p.ctx }

// storing is the context of a change that is on its way to the disk. It does not
// end, since to stop waiting would be to answer "nothing was written".
func (p *Peer) storing() context.Context { return context.WithoutCancel(p.ctx) }

// Closed is closed once nothing more can be sent.
func (p *Peer) Closed() <-chan struct{} { return p.closed }

// RemoteAddr is the client's address.
func (p *Peer) RemoteAddr() string { return p.raw.RemoteAddr().String() }

// LocalAddr is the address that the client connected to.
func (p *Peer) LocalAddr() net.Addr { return p.raw.LocalAddr() }

// Authenticate admits the client, and ends its time to say hello. If its token
// is later revoked, the connection closes.
func (p *Peer) Authenticate(token string) error {
	if p.overLimit {
		return errcode.New(errcode.Unavailable, "the broker has its max-connections of %d", p.Server.limits.Connections)
	}
	pass, err := p.Server.Tokens.Check(token)
	if err != nil {
		return errcode.New(errcode.Unauthenticated, "%v", err)
	}
	p.Pass, p.helloBy = pass, time.Time{}
	p.unhook = append(p.unhook, context.AfterFunc(pass.Context(), p.Close))
	return nil
}

// Allow returns Forbidden unless the client has one of the rights to a topic.
func (p *Peer) Allow(right access.Right, topic string) error {
	if p.Pass.Allows(right, topic) {
		return nil
	}
	return errcode.New(errcode.Forbidden, "token %q lacks the right (%v) to topic %.200q", p.Pass.Name(), right, topic)
}

// Header waits for the next frame, and returns its first n bytes without consuming them.
func (p *Peer) Header(n int) ([]byte, error) {
	p.releaseFrame()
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
// against its limit. They are good until the next Header. If the server's
// buffers are full it waits, and so this client is not read from.
func (p *Peer) Frame(size int) ([]byte, error) {
	if size <= p.in.Size() {
		frame, err := p.peek(size)
		if err == nil {
			_, err = p.in.Discard(size)
		}
		return frame, err
	}
	share := int64(min(size, p.Server.limits.BufferBytes))
	if err := p.Server.buffers.Acquire(p.ctx, share); err != nil {
		return nil, err
	}
	p.held = share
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
	return p.readBy(time.Now().Add(p.Server.limits.FrameTimeout))
}

// readBy checks the context last, so that it never undoes the deadline that wakes the reader.
func (p *Peer) readBy(deadline time.Time) error {
	if err := p.conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	return p.ctx.Err()
}

func (p *Peer) explain(err error) error {
	switch {
	case !errors.Is(err, os.ErrDeadlineExceeded) || p.ctx.Err() != nil:
		return err
	case !p.helloBy.IsZero():
		return errcode.New(errcode.Limit, "no hello within the hello timeout of %v", p.Server.limits.HelloTimeout)
	}
	return errcode.New(errcode.Limit, "a frame was not finished within the frame timeout of %v", p.Server.limits.FrameTimeout)
}

func (p *Peer) releaseFrame() {
	if p.large == nil {
		return
	}
	if cap(*p.large) <= 2<<20 {
		frames.Put(p.large)
	}
	p.Server.buffers.Release(p.held)
	p.large = nil
}

// Write sends one piece of a reply. A client that does not take it in time
// loses its connection, as does one after any other failure.
func (p *Peer) Write(piece []byte) (n int, err error) {
	if err = p.conn.SetWriteDeadline(time.Now().Add(p.Server.limits.FrameTimeout)); err == nil {
		n, err = p.conn.Write(piece)
	}
	if err != nil {
		p.Server.Logger.Debug("could not write to a client", "client", p.RemoteAddr(), "error", err)
		p.Close()
	}
	return n, err
}

// Close ends the connection at once.
func (p *Peer) Close() {
	p.closeOnce.Do(func() {
		close(p.closed)
		p.cancel()
		if err := p.raw.Close(); err != nil {
			p.Server.Logger.Debug("could not close a connection", "client", p.RemoteAddr(), "error", err)
		}
	})
}

// finish ends the connection politely, once its protocol has nothing more to say.
func (p *Peer) finish() {
	defer p.Close()
	p.releaseFrame()
	for _, unhook := range p.unhook {
		unhook()
	}
	if half, ok := p.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil &&
		p.raw.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, p.raw) // ends in an error unless the client closes first
	}
}
