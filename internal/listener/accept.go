package listener

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"
)

// CheckAddr resolves an address to listen on, and refuses one that other
// machines can reach unless it is protected or Insecure is set.
func (cfg Config) CheckAddr(addr string) (*net.TCPAddr, error) {
	tcp, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q, which should be HOST:PORT: %w", addr, err)
	}
	if !tcp.IP.IsLoopback() && !cfg.Insecure && (cfg.TLS == nil || cfg.Tokens == nil) {
		return nil, fmt.Errorf("will not listen on %s, which is not loopback, without both TLS and tokens: give --tls-cert, --tls-key and --tokens, or --insecure", addr)
	}
	return tcp, nil
}

func (cfg Config) bind(addr string) (net.Listener, error) {
	tcp, err := cfg.CheckAddr(addr)
	if err != nil {
		return nil, err
	}
	socket, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return nil, fmt.Errorf("%w: stop what is there, or choose another address", err)
	}
	return socket, nil
}

// Listen runs serve for each connection to addr, and returns the address bound.
// serve should finish what is in flight and return once reading fails. A Gated
// set binds nothing, and runs serve for the connections that its gate gives it.
func (s *Set) Listen(protocol, addr string, serve func(*Peer)) (string, error) {
	if s.Gated {
		s.protocols[protocol] = serve
		return addr, nil
	}
	socket, err := s.bind(addr)
	if err != nil {
		return "", err
	}
	s.running.Go(func() {
		<-s.stopping.Done()
		if err := socket.Close(); err != nil {
			s.Logger.Warn("could not close a listener", "error", err)
		}
	})
	s.running.Go(func() {
		acceptAll(s.stopping, socket, s.Logger, func(c net.Conn) { s.adopt(protocol, c, serve) })
	})
	return socket.Addr().String(), nil
}

// acceptAll calls take, which must not block, with each connection until the socket is closed.
func acceptAll(stopping context.Context, socket net.Listener, log *slog.Logger, take func(net.Conn)) {
	for {
		c, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			take(c)
			continue
		}
		log.Warn("could not accept a connection", "error", err) // out of descriptors, most likely: others may close
		select {
		case <-time.After(100 * time.Millisecond):
		case <-stopping.Done():
		}
	}
}

// refusals is how many connections over the limit may be open, to be told why
// they are refused. Any more are just closed.
const refusals = 64

// adopt serves a connection, and returns a channel that is closed when the connection is.
func (s *Set) adopt(protocol string, c net.Conn, serve func(*Peer)) <-chan struct{} {
	open := int(s.connections.Add(1))
	p := s.newPeer(protocol, c, open > s.Limits.Connections)
	if open > s.Limits.Connections+refusals || serve == nil {
		p.Close()
		s.connections.Add(-1)
		return p.closed
	}
	s.clients.add(p)
	s.serving.Add(1)
	s.running.Go(func() {
		defer s.connections.Add(-1)
		defer p.finish()
		defer s.serving.Done()
		defer s.clients.remove(p)
		serve(p)
	})
	return p.closed
}
