package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// A follower ends a client's TLS, and passes its bytes to the leader unread. The leader checks the
// token. So a client that knows nothing of clusters works with any live node's address.

// relayBuffer is the memory that each direction of a relayed connection takes.
const relayBuffer = 16 << 10

var errNoRemoteLeader = errors.New("no other node is known to lead")

// relay serves a connection through the leader, until either side ends it or the leader changes. It
// returns an error, having used nothing of the connection, if no leader takes it before waiting ends.
func (g *Gate) relay(waiting context.Context, d door, c net.Conn) error {
	leader := g.upstream.RemoteLeader()
	if leader == 0 {
		return errNoRemoteLeader
	}
	ctx, cancel := context.WithCancel(g.closing)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer cancel()
	helpers.Go(func() {
		g.awaitOtherLeader(ctx, leader)
		cancel()
	})

	unhook := context.AfterFunc(waiting, cancel)
	from, to := c.RemoteAddr().(*net.TCPAddr), c.LocalAddr().(*net.TCPAddr)
	server, err := g.upstream.Relay(ctx, leader, Relayed{d.protocol, from.AddrPort(), to.AddrPort(), g.cfg.Tokens != nil})
	inTime := unhook()
	if err != nil {
		g.cfg.Logger.Debug("could not relay a client", "client", from, "error", err)
		return err
	}
	defer hangUp(server)
	if !inTime {
		return waiting.Err()
	}

	defer hangUp(c)
	client, ok := g.secure(ctx, d, c)
	if !ok {
		return nil
	}
	if err := limitUnsent(c); err != nil {
		g.cfg.Logger.Debug("could not bound a connection's send queue", "client", from, "error", err)
	}
	defer context.AfterFunc(ctx, func() {
		hangUp(c)
		hangUp(server)
	})()
	sent := make(chan struct{})
	helpers.Go(func() {
		pipe(server, client, 0) // the leader may rightly stop reading, while its disk is behind
		close(sent)
	})
	pipe(client, server, g.limits.FrameTimeout)
	select { // as in Peer.finish, the client gets a moment to read its last frame
	case <-sent:
	case <-time.After(lingerTime):
	}
	return nil
}

func (g *Gate) awaitOtherLeader(ctx context.Context, leader uint64) {
	for {
		changed := g.upstream.Changed()
		if g.upstream.RemoteLeader() != leader {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// pipe copies until either side fails, and then tells the receiver that no more will come. Unless
// patience is 0, the receiver must take each piece within it.
func pipe(to HalfCloser, from io.Reader, patience time.Duration) {
	buf := make([]byte, relayBuffer)
	for {
		n, readErr := from.Read(buf)
		if patience > 0 && to.SetWriteDeadline(time.Now().Add(patience)) != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
		if readErr != nil {
			_ = to.CloseWrite() // fails only if the receiver has gone
			return
		}
	}
}

// secure does the TLS handshake, if the node has TLS. It tells a client that does not begin one.
func (g *Gate) secure(ctx context.Context, d door, c net.Conn) (client HalfCloser, ok bool) {
	plain := c.(*net.TCPConn)
	if g.cfg.TLS == nil {
		return plain, true
	}
	ctx, cancel := context.WithTimeout(ctx, g.limits.HelloTimeout)
	defer cancel()
	secured := tls.Server(c, g.cfg.TLS)
	err := secured.HandshakeContext(ctx)
	if errors.As(err, new(tls.RecordHeaderError)) {
		d.refuse(plain, errcode.New(errcode.Unsupported, "this broker needs TLS: connect with --tls, or use https"))
	}
	if err != nil {
		g.cfg.Logger.Debug("a connection ended", "client", c.RemoteAddr(), "cause", err)
	}
	return secured, err == nil
}

// refuse tells a client of an error, if its protocol has a way. Any failure means that the client has gone.
func (d door) refuse(client HalfCloser, why error) {
	if d.refusal == nil || client.SetDeadline(time.Now().Add(lingerTime)) != nil {
		return
	}
	if _, err := client.Write(d.refusal(why)); err == nil && client.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, client) // ends in an error unless the client closes first
	}
}

// hangUp closes a connection on which nothing more is owed.
func hangUp(c net.Conn) { _ = c.Close() }
