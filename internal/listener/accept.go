package listener

import (
	"errors"
	"fmt"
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

// Listen runs serve for each connection to addr, and returns the address bound.
// serve should finish what is in flight and return once reading fails.
func (s *Set) Listen(protocol, addr string, serve func(*Peer)) (string, error) {
	tcp, err := s.CheckAddr(addr)
	if err != nil {
		return "", err
	}
	socket, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return "", fmt.Errorf("%w: stop what is there, or choose another address", err)
	}
	s.running.Go(func() {
		<-s.stopping.Done()
		if err := socket.Close(); err != nil {
			s.Logger.Warn("could not close a listener", "error", err)
		}
	})
	s.running.Go(func() { s.accept(protocol, socket, serve) })
	return socket.Addr().String(), nil
}

// refusals is how many connections over the limit may be open, to be told why
// they are refused. Any more are just closed.
const refusals = 64

func (s *Set) accept(protocol string, socket net.Listener, serve func(*Peer)) {
	for {
		c, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely: others may close
			s.Logger.Warn("could not accept a connection", "error", err)
			select {
			case <-time.After(100 * time.Millisecond):
			case <-s.stopping.Done():
			}
			continue
		}
		open := int(s.connections.Add(1))
		s.running.Go(func() {
			defer s.connections.Add(-1)
			p := s.newPeer(protocol, c, open > s.Limits.Connections)
			if open > s.Limits.Connections+refusals {
				p.Close()
				return
			}
			defer p.finish()
			s.clients.add(p)
			defer s.clients.remove(p)
			serve(p)
		})
	}
}
