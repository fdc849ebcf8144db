// Package listener is what every one of a broker's listeners needs, whatever its
// protocol: accepting, TLS, tokens and the budget for buffers. It knows no
// protocol's bytes. Packages server and kafka each add one protocol to a [Set].
//
//	Set        a broker's listeners: one certificate, one file of tokens, one
//	           limit on connections, one budget of memory, and one stop
//	Principal  what a token may do, apart from any connection
//	Charge     the memory that one request and its reply take from that budget
//	Gate       in a cluster, the sockets, which outlive each leadership's Set
//	Peer       one client's connection, read as frames of a declared length
//
// A protocol that authenticates a connection once is served by [Set.Listen], and
// gets a Peer, which holds its Principal. A protocol that carries a token in each
// request gets a Principal for each from [Set.Authenticate], and over HTTP its
// Charge from [Set.NewExchange].
package listener

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/roster"
)

// Config is what a broker's listeners have in common. Only Broker is required.
type Config struct {
	Broker   *broker.Broker
	Version  string // of the broker, as a status gives it
	Logger   *slog.Logger
	Cluster  roster.Cluster // nil on one machine
	Started  time.Time      // when the broker began to serve; the default is now
	Gated    bool           // a Gate owns the sockets
	TLS      *tls.Config
	Tokens   *access.Tokens
	Insecure bool                                    // allow an address other than loopback without both TLS and tokens
	OnError  func(request string, code errcode.Code) // counts each error that a client is told
}

// Set is a broker's listeners and their connections.
type Set struct {
	Config
	// Limits are the broker's.
	Limits limits.Limits

	budget      *budget
	connections atomic.Int64
	clients     clientTable
	protocols   map[string]func(*Peer) // of a Gated set

	stopping context.Context // ends when Close is called
	stop     context.CancelFunc
	running  sync.WaitGroup // the goroutines of each listener and each connection
	serving  sync.WaitGroup // the connections that may still use the broker
}

// NewSet returns a set with no listeners yet. The caller must close it.
func NewSet(cfg Config) *Set {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if cfg.Started.IsZero() {
		cfg.Started = time.Now()
	}
	if cfg.OnError == nil {
		cfg.OnError = func(string, errcode.Code) {}
	}
	s := &Set{Config: cfg, Limits: cfg.Broker.Limits(), protocols: map[string]func(*Peer){}}
	s.clients.peers = map[*Peer]bool{}
	s.budget = newBudget(s.Limits.BufferBytes)
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

// Connections is how many are open, on all listeners.
func (s *Set) Connections() int { return int(s.connections.Load()) }

// Uptime is how long the broker has been serving.
func (s *Set) Uptime() time.Duration { return time.Since(s.Started) }

// BufferBytes is how much memory requests and replies are charged with, beyond each connection's own.
func (s *Set) BufferBytes() int {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.overdrawn == nil {
		return b.used
	}
	return b.used + b.overdrawn.paid
}

// Scarce reports whether memory is too short for [Charge.SpareBuffer].
func (s *Set) Scarce() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.budget.scarce()
}

// Stopping reports whether Close has been called. A connection that ends then is not at fault.
func (s *Set) Stopping() bool { return s.stopping.Err() != nil }

// Problems lists what makes the broker unhealthy.
func (s *Set) Problems() []string {
	problems := append(s.Broker.Problems(), s.AccessProblems()...)
	if s.Cluster == nil {
		return problems
	}
	view := s.Cluster.View()
	for _, n := range view.Nodes {
		for _, problem := range n.Problems {
			if n.ID != view.Self || !slices.Contains(problems, problem) {
				problems = append(problems, "node "+n.Name+": "+problem)
			}
		}
	}
	return problems
}

// AccessProblems lists what is wrong with the tokens and the certificate.
func (cfg Config) AccessProblems() (problems []string) {
	if err := cfg.Tokens.Err(); err != nil {
		problems = append(problems, err.Error())
	}
	if cert := cfg.Certificate(); cert != nil {
		if err := access.CheckDates(cert); err != nil {
			problems = append(problems, err.Error())
		}
	}
	return problems
}

// Close stops reading requests, answers those in flight, and closes every
// connection. The broker is left open.
func (s *Set) Close() {
	s.stop()
	s.Broker.Hurry()
	s.running.Wait()
}

// Retire is Close for a leadership, which others are waiting for. It gives the requests in flight
// only grace to be answered, and returns as soon as no connection uses the broker. Call Close later.
func (s *Set) Retire(grace time.Duration) {
	s.stop()
	impatient := time.AfterFunc(grace, s.clients.closeAll)
	defer impatient.Stop()
	s.serving.Wait()
}
