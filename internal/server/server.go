// Package server puts a broker on the network. Server and Peer are what every
// listener shares: accepting, limits, TLS and tokens. The rest is Weir's own
// protocol, with a short handler for each request.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// Config says how to serve a broker. Only Broker is required.
type Config struct {
	Broker   *broker.Broker
	Logger   *slog.Logger
	TLS      *tls.Config
	Tokens   *access.Tokens
	Insecure bool                                         // allow an address other than loopback without both
	Backup   func(ctx context.Context, w io.Writer) error // writes an archive of the broker
	OnError  func(request string, code errcode.Code)      // counts each error that a client is told
}

// Server is a broker's listeners and their connections.
type Server struct {
	Config
	limits      limits.Limits
	addr        string
	buffers     *semaphore.Weighted // bytes of large frames in memory
	connections atomic.Int64

	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start serves Weir's protocol on addr.
func Start(cfg Config, addr string) (s *Server, err error) {
	if cfg.Logger = cmp.Or(cfg.Logger, slog.Default()); cfg.OnError == nil {
		cfg.OnError = func(string, errcode.Code) {}
	}
	s = &Server{Config: cfg, limits: cfg.Broker.Limits()}
	s.buffers = semaphore.NewWeighted(int64(s.limits.BufferBytes))
	s.stopping, s.stop = context.WithCancel(context.Background())
	if s.addr, err = s.Listen(addr, serveNative); err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// Addr is where Weir's protocol is served.
func (s *Server) Addr() string { return s.addr }

// Connections is how many are open, on all listeners.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Problems lists what makes the broker unhealthy.
func (s *Server) Problems() []string {
	problems := s.Broker.Problems()
	if s.Tokens != nil {
		if err := s.Tokens.Err(); err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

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
func (s *Server) Listen(addr string, serve func(*Peer)) (string, error) {
	tcp, err := s.CheckAddr(addr)
	if err != nil {
		return "", err
	}
	listener, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return "", fmt.Errorf("%w: stop what is there, or choose another address", err)
	}
	s.running.Go(func() {
		<-s.stopping.Done()
		if err := listener.Close(); err != nil {
			s.Logger.Warn("could not close a listener", "error", err)
		}
	})
	s.running.Go(func() { s.accept(listener, serve) })
	return listener.Addr().String(), nil
}

// refusals is how many connections over the limit may be open, to be told why
// they are refused. Any more are just closed.
const refusals = 64

func (s *Server) accept(listener net.Listener, serve func(*Peer)) {
	for {
		c, err := listener.Accept()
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
			p := s.newPeer(c, open > s.limits.Connections)
			if open > s.limits.Connections+refusals {
				p.Close()
				return
			}
			defer p.finish()
			serve(p)
		})
	}
}

// Close stops reading requests, answers those in flight, and closes every
// connection. The broker is left open.
func (s *Server) Close() {
	s.stop()
	s.Broker.Hurry()
	s.running.Wait()
}
