package cluster

import (
	"context"
	"net"

	"github.com/weirmq/weir/internal/listener"
)

// A Member is its gate's listener.Upstream.

// Changed is closed when the leader or the leadership next changes, or the node stops.
func (m *Member) Changed() <-chan struct{} { return m.node.Changed() }

// RemoteLeader is the id of the leader, or 0 if that is this node or none is known.
func (m *Member) RemoteLeader() uint64 {
	if leader := m.node.Leader(); leader != m.self.ID {
		return leader
	}
	return 0
}

// Relay returns a connection that the leader will serve as the client's own.
func (m *Member) Relay(ctx context.Context, leader uint64, client listener.Relayed) (listener.HalfCloser, error) {
	l, _, err := m.open(ctx, leader, greeting{For: forRelay, Client: &client})
	if err != nil {
		return nil, err
	}
	if err := l.bePatient(); err != nil {
		l.hangUp()
		return nil, err
	}
	return l, nil
}

// serveRelay gives the gate a client that a follower has relayed, and returns once it has been served.
func (m *Member) serveRelay(l *link, client listener.Relayed) error {
	return m.cfg.Gate.ServeRelayed(client, func() (net.Conn, error) {
		if err := writeJSON(l, welcome{}); err != nil {
			return nil, err
		}
		return l, l.bePatient()
	})
}
