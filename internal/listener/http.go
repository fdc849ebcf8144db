package listener

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// ListenHTTP serves HTTP/1.1 on addr, and returns the address bound. Each connection
// is a Peer, and so has the same TLS, limits and stop as those of other protocols.
// A request's context ends when its client goes or the set is closed.
//
// A client that disagrees with the broker about TLS gets the bytes that refusal
// returns, which are a whole response.
func (s *Set) ListenHTTP(addr string, handler http.Handler, refusal func(client string, err error) []byte) (string, error) {
	return s.Listen(HTTP, addr, s.httpProtocol(handler, refusal))
}

// httpProtocol returns the function that serves one connection.
func (s *Set) httpProtocol(handler http.Handler, refusal func(client string, err error) []byte) func(*Peer) {
	server := &http.Server{
		Handler:                      handler,
		DisableGeneralOptionsHandler: true,
		MaxHeaderBytes:               limits.SmallFrame,
		ReadHeaderTimeout:            s.Limits.HelloTimeout,
		ReadTimeout:                  s.Limits.FrameTimeout, // for a body that the handler leaves unread
		IdleTimeout:                  limits.HTTPIdle,
		ErrorLog:                     slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
		ConnContext: func(_ context.Context, c net.Conn) context.Context {
			peer := c.(*httpConn).peer
			return context.WithValue(peer.ctx, peerKey{}, peer)
		},
	}
	return func(p *Peer) {
		if err := p.awaitHTTP(); err != nil {
			if errcode.Is(err, errcode.Unsupported) || errcode.Is(err, errcode.Malformed) {
				_, _ = p.Write(refusal(p.RemoteAddr(), err)) // Write logs its own failure
			}
			return
		}
		served := make(chan struct{})
		c := &httpConn{Conn: p.conn, peer: p, done: sync.OnceFunc(func() { close(served) })}
		_ = server.Serve(&oneConn{conn: c, addr: p.LocalAddr()}) // fails at its second Accept, while c is being served
		<-served
	}
}

// awaitHTTP waits for the first bytes of the first request, and so for any TLS handshake.
func (p *Peer) awaitHTTP() error {
	head, err := p.Header(2)
	switch {
	case p.AbandonTLS(err):
		return errcode.New(errcode.Unsupported, "this broker needs TLS: use https")
	case err != nil:
		p.Listeners.Logger.Debug("a connection ended", "client", p.RemoteAddr(), "cause", err)
		return err
	}
	return RefuseTLS(head)
}

type peerKey struct{}

// AuthenticateHTTP is Authenticate for a request that ListenHTTP has accepted.
// It also refuses one whose connection is beyond max-connections.
func (s *Set) AuthenticateHTTP(r *http.Request, token string) (Principal, error) {
	p, accepted := r.Context().Value(peerKey{}).(*Peer)
	if accepted && p.overLimit {
		return Principal{}, s.tooManyConnections()
	}
	principal, err := s.Authenticate(token)
	if accepted { // a connection goes by its latest request
		p.SetName(r.UserAgent())
		p.identity.setToken(principal.Pass.Name())
	}
	return principal, err
}

// httpConn is a Peer as package http sees it.
type httpConn struct {
	net.Conn
	peer *Peer
	done func()
}

func (c *httpConn) Read(buf []byte) (int, error) { return c.peer.in.Read(buf) }

// Write doubts every reply, since most of HTTP's give an end or a lease.
func (c *httpConn) Write(data []byte) (int, error) {
	c.peer.Doubt()
	return c.peer.Write(data)
}

// SetReadDeadline never undoes the deadline that wakes the reader at a stop.
func (c *httpConn) SetReadDeadline(deadline time.Time) error {
	err := c.Conn.SetReadDeadline(deadline)
	if c.peer.ctx.Err() != nil {
		return c.Conn.SetReadDeadline(time.Unix(1, 0))
	}
	return err
}

// Close hands the connection back to accept, which ends it politely.
func (c *httpConn) Close() error {
	c.done()
	return nil
}

// oneConn is a listener that has accepted one connection, and will accept no other.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (net.Conn, error) {
	c := l.conn
	if c == nil {
		return nil, net.ErrClosed
	}
	l.conn = nil
	return c, nil
}

func (l *oneConn) Addr() net.Addr { return l.addr }

func (l *oneConn) Close() error { return nil }
