package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
)

// strangers are the links that have yet to show a certificate of this cluster, oldest first. Their
// number is bounded. The oldest gives way, so idle connections cannot keep a peer out.
type strangers struct {
	mu    sync.Mutex
	links []*link
}

const maxStrangers = 256

func (s *strangers) add(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.links) == maxStrangers {
		s.links[0].hangUp()
		s.links = slices.Delete(s.links, 0, 1)
	}
	s.links = append(s.links, l)
}

func (s *strangers) remove(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = slices.DeleteFunc(s.links, func(other *link) bool { return other == l })
}

// accept serves the peers' port until it is closed.
func (m *Member) accept() {
	unknown := new(strangers)
	for {
		socket, err := m.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely: others may close
			m.log.Warn("could not accept a peer's connection", "error", err)
			pause(m.life, 100*time.Millisecond)
			continue
		}
		l := &link{Conn: tls.Server(socket, m.listenTLS), socket: socket}
		unknown.add(l)
		m.tasks.Go(func() { m.serveLink(l, func() { unknown.remove(l) }) })
	}
}

// serveLink reads a greeting and does what it asks. It calls known once the caller is no stranger, or has gone.
func (m *Member) serveLink(l *link, known func()) {
	defer l.hangUp()
	defer context.AfterFunc(m.life, l.hangUp)()
	g, from, err := m.readGreeting(l)
	if err == nil && g.For == forJoin {
		defer known()
		err = m.admit(l, g)
	} else {
		known()
		if err == nil {
			err = m.serveMember(l, g, from)
		}
	}
	if refusal, ok := errors.AsType[*errcode.Error](err); ok {
		err = errors.Join(err, writeJSON(l, welcome{Refusal: refusal, Leader: m.leaderAddress()}))
	}
	if err != nil {
		m.log.Debug("a peer's connection ended", "peer", l.RemoteAddr(), "cause", err)
	}
}

func (m *Member) readGreeting(l *link) (g greeting, from uint64, err error) {
	if err := l.SetDeadline(time.Now().Add(silence)); err != nil {
		return g, 0, err
	}
	if err := readJSON(l, greetingBytes, &g); err != nil {
		m.noteDistrust(l, err)
		return g, 0, err
	}
	l.patience = silence
	if g.Version != protocolVersion {
		return g, 0, errcode.New(errcode.Unsupported, "node %s speaks version %d of the cluster's protocol, and not version %d: run the same release of Weir on both",
			m.self.Name, protocolVersion, g.Version)
	}
	if g.For == forJoin {
		return g, 0, nil
	}
	if from, err = m.cluster.idOf(l.ConnectionState()); err != nil {
		return g, 0, errcode.New(errcode.Unauthenticated, "node %s belongs to another cluster", m.self.Name)
	}
	if g.To != m.self.ID {
		return g, 0, errcode.New(errcode.Unavailable, "another node, %s, has that address now", m.self.Name)
	}
	return g, from, nil
}

// noteDistrust warns, now and then, of callers that refuse this node's certificate with a TLS alert.
// They may be a whole cluster that still counts this address as its own.
func (m *Member) noteDistrust(l *link, err error) {
	if alert, ok := errors.AsType[*net.OpError](err); !ok || alert.Op != "remote error" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Since(m.distrustedAt) > time.Minute {
		m.distrustedAt = time.Now()
		m.log.Warn("a caller expects another cluster at this address: it has another cluster's join key, or is a node of a cluster that this one has replaced", "from", l.RemoteAddr())
	}
}

func (m *Member) serveMember(l *link, g greeting, from uint64) error {
	if g.For == forMessages { // a removed node's too, so that it can be told
		return m.receive(l, from, g.Peer)
	}
	if m.node.Members().HasRemoved(from) {
		return errcode.New(errcode.Forbidden, "that node has been removed from the cluster")
	}
	switch {
	case g.For == forPull:
		return m.servePull(l)
	case g.For == forRelay && g.Client != nil:
		return m.serveRelay(l, *g.Client)
	case g.For == forVerify:
		return m.serveVerify(l)
	}
	return errcode.New(errcode.Unsupported, "node %s has no link for %.50q", m.self.Name, g.For)
}

// open opens a link to a member.
func (m *Member) open(ctx context.Context, id uint64, g greeting) (*link, welcome, error) {
	address := m.addressOf(id)
	if address == "" {
		return nil, welcome{}, errors.New("the node's address is not known yet")
	}
	g.Peer, g.To = m.self.Peer, id
	return dial(ctx, address, m.dialTLS, g)
}

// addressOf finds a node's peer address. A node that is new, or has been removed, is known only from its greeting.
func (m *Member) addressOf(id uint64) string {
	if member, found := m.node.Members().Member(id); found {
		return member.Peer
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.greeted[id]
}

func (m *Member) leaderAddress() string {
	if leader := m.node.Leader(); leader != m.self.ID {
		return m.addressOf(leader)
	}
	return ""
}

// pause sleeps for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
