package listener

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

const (
	// drainTime is how long a stopping broker keeps a connection, to answer what is in flight.
	drainTime = 5 * time.Second
	// lingerTime is how long a client has to read its last frame. To close at
	// once, with its bytes unread, would send a reset that can overtake that frame.
	lingerTime = 200 * time.Millisecond
)

// Peer is one client's connection, whatever its protocol. One goroutine reads
// from it, and one at a time writes.
type Peer struct {
	// Principal has its Pass once Authenticate has succeeded.
	Principal
	identity identity
	// OnSlowFrame, if set, is called by the reader now and then while a large frame
	// is arriving slowly. It must not block.
	OnSlowFrame func()

	raw, conn net.Conn    // the socket, and the same or TLS over it
	overLimit bool        // accepted beyond max-connections, only to be told so
	doubted   atomic.Bool // see Doubt
	ctx       context.Context
	cancel    context.CancelFunc
	closed    chan struct{}
	closeOnce sync.Once
	unhook    []func() bool

	account   *account
	in        *bufio.Reader
	helloBy   time.Time // zero once authenticated
	lastLarge int       // the size of the last frame that did not fit in's buffer
}

func (s *Set) newPeer(protocol string, c net.Conn, overLimit bool) *Peer {
	p := &Peer{
		Principal: Principal{Listeners: s},
		raw:       c,
		conn:      c,
		overLimit: overLimit,
		closed:    make(chan struct{}),
		helloBy:   time.Now().Add(s.Limits.HelloTimeout),
	}
	p.identity.Client = Client{Protocol: protocol, Addr: p.RemoteAddr()}
	if err := limitUnsent(c); err != nil {
		s.Logger.Debug("could not bound a connection's send queue", "client", p.RemoteAddr(), "error", err)
	}
	if _, relayed := c.(relayedConn); s.TLS != nil && !relayed { // a follower has ended its client's TLS
		p.conn = tls.Server(c, s.TLS)
	}
	p.account = s.newAccount(p.RemoteAddr(), p.Close)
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
		return p.Listeners.tooManyConnections()
	}
	principal, err := p.Listeners.Authenticate(token)
	if err != nil {
		return err
	}
	p.Pass, p.helloBy = principal.Pass, time.Time{}
	p.identity.setToken(p.Pass.Name())
	p.unhook = append(p.unhook, context.AfterFunc(p.Pass.Context(), p.Close))
	return nil
}

func (s *Set) tooManyConnections() error {
	return errcode.New(errcode.Unavailable, "the broker has its max-connections of %d", s.Limits.Connections)
}

// Write sends some of a reply. A client that does not take each pieceBytes of it
// in time loses its connection, as does one after any other failure.
//
// Nothing is sent once the broker's leadership has ended. The client sees its connection close,
// which is how every protocol says that an outcome is unknown.
func (p *Peer) Write(data []byte) (n int, err error) {
	b := p.Listeners.Broker
	if p.doubted.Swap(false) {
		err = b.Confirm()
	}
	if b.Deposed() {
		err = errDeposed
	}
	for n < len(data) && err == nil {
		var sent int
		sent, err = p.writePiece(data[n:min(n+pieceBytes, len(data))])
		n += sent
	}
	if err != nil {
		p.Listeners.Logger.Debug("could not write to a client", "client", p.RemoteAddr(), "error", err)
		p.Close()
	}
	return n, err
}

var errDeposed = errors.New("the leadership has ended")

// Doubt says that a reply is about to be sent which would be false if another node had become the
// leader: an end, a grant, or that something does not exist. The next Write first has the cluster
// confirm the leadership. Doubt does not block, and on one machine it changes nothing.
func (p *Peer) Doubt() { p.doubted.Store(true) }

func (p *Peer) writePiece(piece []byte) (int, error) {
	if err := p.conn.SetWriteDeadline(time.Now().Add(p.Listeners.Limits.FrameTimeout)); err != nil {
		return 0, err
	}
	return p.account.write(p.conn, piece)
}

// Close ends the connection at once.
func (p *Peer) Close() {
	p.closeOnce.Do(func() {
		close(p.closed)
		p.cancel()
		if err := p.raw.Close(); err != nil {
			p.Listeners.Logger.Debug("could not close a connection", "client", p.RemoteAddr(), "error", err)
		}
	})
}

// finish ends the connection politely, once its protocol has nothing more to say.
func (p *Peer) finish() {
	defer p.Close()
	for _, unhook := range p.unhook {
		unhook()
	}
	if half, ok := p.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil &&
		p.raw.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, p.raw) // ends in an error unless the client closes first
	}
}
