package listener

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// A Gate owns the sockets of a cluster's node, which outlive its leaderships. It gives each new
// connection to the Set of this node's leadership, or relays it to the leader (relay.go), or holds
// it until there is one of those. A connection never moves: it ends with the leadership that served it.
type Gate struct {
	cfg    Config // its Broker is nil
	limits limits.Limits

	upstream Upstream
	doors    []door
	open     atomic.Int64 // connections that are held or relayed

	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex    // guards the rest
	set     *Set          // nil unless this node leads
	changed chan struct{} // closed and replaced when set is
}

// Upstream is how a gate reaches the leader.
type Upstream interface {
	// Changed is closed when the leader may have changed.
	Changed() <-chan struct{}
	// RemoteLeader identifies the leader. It is 0 if that is this node, or if none is known.
	RemoteLeader() uint64
	// Relay returns a connection that the leader has given to ServeRelayed.
	Relay(ctx context.Context, leader uint64, client Relayed) (HalfCloser, error)
	// NoLeader is what to tell a client that has waited in vain.
	NoLeader() error
}

// A door is one of the gate's sockets.
type door struct {
	protocol string
	socket   net.Listener
	refusal  func(error) []byte
}

// patience is how long a connection waits for a leader. Weir's own client has other nodes to try.
// The others are held for as long as an election may take.
func patience(protocol string) time.Duration {
	if protocol == Weir {
		return time.Second
	}
	return 4 * time.Second
}

// NewGate returns a gate with no sockets yet. The caller must close it.
func NewGate(cfg Config, l limits.Limits) *Gate {
	g := &Gate{cfg: cfg, limits: l, changed: make(chan struct{})}
	g.closing, g.close = context.WithCancel(context.Background())
	return g
}

// Bind opens a protocol's socket, and returns the address bound. refusal makes the bytes that tell
// a client of an error before it has been served, and may be nil.
func (g *Gate) Bind(protocol, addr string, refusal func(error) []byte) (string, error) {
	socket, err := g.cfg.bind(addr)
	if err != nil {
		return "", err
	}
	g.doors = append(g.doors, door{protocol, socket, refusal})
	return socket.Addr().String(), nil
}

// Open begins to accept connections.
func (g *Gate) Open(upstream Upstream) {
	g.upstream = upstream
	for _, d := range g.doors {
		g.running.Go(func() {
			acceptAll(g.closing, d.socket, g.cfg.Logger, func(c net.Conn) { g.running.Go(func() { g.direct(d, c) }) })
		})
	}
}

// Serve gives new connections to a set whose Config is Gated, or with nil stops doing so.
func (g *Gate) Serve(set *Set) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.set = set
	close(g.changed)
	g.changed = make(chan struct{})
}

// Connections is how many connections are being held or relayed.
func (g *Gate) Connections() int { return int(g.open.Load()) }

// Close closes the sockets, and ends the connections that are held or relayed.
func (g *Gate) Close() (err error) {
	g.close()
	for _, d := range g.doors {
		err = errors.Join(err, d.socket.Close())
	}
	g.running.Wait()
	return err
}

// adopt gives a connection to this node's set, if it has one. Otherwise it returns a channel that
// is closed when that may have changed. served is closed when the connection has ended.
func (g *Gate) adopt(protocol string, c net.Conn) (served, changed <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.set == nil || g.set.Broker.Deposed() {
		return nil, g.changed
	}
	return g.set.adopt(protocol, c, g.set.protocols[protocol]), nil
}

// direct finds a server for a new connection.
func (g *Gate) direct(d door, c net.Conn) {
	crowded := int(g.open.Add(1)) > g.limits.Connections+refusals
	defer g.open.Add(-1)
	waiting, cancel := context.WithTimeout(g.closing, patience(d.protocol))
	defer cancel()
	var refusal error
	for waiting.Err() == nil {
		leaderChanged := g.upstream.Changed()
		served, setChanged := g.adopt(d.protocol, c)
		if served != nil {
			return
		}
		if crowded {
			break
		}
		err := g.relay(waiting, d, c)
		if err == nil {
			return
		}
		if errcode.Is(err, errcode.Unauthenticated) || errcode.Is(err, errcode.Unsupported) { // the client may go on trying: the nodes' flags are at fault
			g.cfg.Logger.Warn("refused a connection", "client", c.RemoteAddr(), "error", err)
			refusal = errcode.New(errcode.Unavailable, "%v", err)
			break
		}
		select {
		case <-leaderChanged:
		case <-setChanged:
		case <-time.After(50 * time.Millisecond):
		case <-waiting.Done():
		}
	}
	if crowded || g.closing.Err() != nil {
		hangUp(c)
		return
	}
	if client, ok := g.secure(g.closing, d, c); ok {
		d.refuse(client, cmp.Or(refusal, g.upstream.NoLeader()))
	}
	hangUp(c)
}

// ServeRelayed serves a client that a follower has relayed, and returns once the client has gone.
// It calls accept for the connection only if this node can serve it, and otherwise returns why not.
// A node that has just been elected may need a moment.
func (g *Gate) ServeRelayed(client Relayed, accept func() (net.Conn, error)) error {
	if client.NeedsToken && g.cfg.Tokens == nil {
		return errcode.New(errcode.Unauthenticated, "this node requires a token, and the leader has no tokens to check it with: give every node the same --tokens")
	}
	waiting, cancel := context.WithTimeout(g.closing, 250*time.Millisecond)
	defer cancel()
	for {
		g.mu.Lock()
		set, changed := g.set, g.changed
		g.mu.Unlock()
		if set != nil && set.protocols[client.Protocol] == nil {
			return errcode.New(errcode.Unsupported, "the leader has no %s listener: give every node its --%[1]s", client.Protocol)
		}
		if set != nil && !set.Broker.Deposed() {
			break
		}
		select {
		case <-changed:
		case <-waiting.Done():
			return errcode.New(errcode.Unavailable, "that node does not lead")
		}
	}
	if c, err := accept(); err == nil {
		if served, _ := g.adopt(client.Protocol, relayedConn{c, client}); served != nil {
			<-served
		}
	}
	return nil
}

// Relayed describes a client that has connected to a follower.
type Relayed struct {
	Protocol string         `json:"protocol"`
	From     netip.AddrPort `json:"from"`
	To       netip.AddrPort `json:"to"` // the address that it dialled
	// NeedsToken says that the follower would have asked for a token. A leader that would not must refuse.
	NeedsToken bool `json:"needs_token,omitempty"`
}

// A relayedConn comes from a follower, and has its client's addresses.
type relayedConn struct {
	net.Conn
	client Relayed
}

func (c relayedConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.client.From) }
func (c relayedConn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.client.To) }

func (c relayedConn) CloseWrite() error {
	if half, ok := c.Conn.(HalfCloser); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// A HalfCloser is a connection that can stop writing and go on reading, as *net.TCPConn and *tls.Conn can.
type HalfCloser interface {
	net.Conn
	CloseWrite() error
}
