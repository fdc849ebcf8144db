package listener

// Who is connected, for `weir status` and for the log.

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/weirmq/weir/internal/limits"
)

// The protocols, as a [Client] names them.
const (
	Weir  = "weir"
	Kafka = "kafka"
	HTTP  = "http"
)

// Client says who is at the other end of a connection.
type Client struct {
	Protocol string
	Addr     string
	Name     string // the client's own word, which may be any bytes; empty until it has given one
	Token    string // the token's name; empty until one is accepted, and on a broker without tokens
}

// clientTable has a Client for each open connection.
type clientTable struct {
	mu    sync.Mutex
	peers map[*Peer]bool
}

// An identity is a Client that other connections may read while its own changes it.
type identity struct {
	mu sync.Mutex
	Client
}

func (id *identity) get() Client {
	id.mu.Lock()
	defer id.mu.Unlock()
	return id.Client
}

func (id *identity) setToken(name string) {
	id.mu.Lock()
	defer id.mu.Unlock()
	id.Token = name
}

func (t *clientTable) add(p *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.peers[p] = true
}

func (t *clientTable) remove(p *Peer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.peers, p)
}

func (t *clientTable) closeAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for p := range t.peers {
		p.Close()
	}
}

// Clients lists the open connections of all listeners, by protocol, name and address.
func (s *Set) Clients() []Client {
	s.clients.mu.Lock()
	clients := make([]Client, 0, len(s.clients.peers))
	for p := range s.clients.peers {
		clients = append(clients, p.identity.get())
	}
	s.clients.mu.Unlock()
	slices.SortFunc(clients, func(a, b Client) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Addr, b.Addr))
	})
	return clients
}

// SetName notes what the client calls itself, up to limits.NameBytes of it.
func (p *Peer) SetName(name string) {
	name = name[:min(len(name), limits.NameBytes)]
	p.identity.mu.Lock()
	defer p.identity.mu.Unlock()
	if p.identity.Name != name {
		p.identity.Name = strings.Clone(name) // so that the rest can be freed
	}
}
