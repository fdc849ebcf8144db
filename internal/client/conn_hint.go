package client

// Leaving a follower's relay for the leader itself, which saves a hop.

import (
	"context"
	"errors"
	"net/netip"
	"syscall"
	"time"
)

// followHint returns a connection to the leader that relay's welcome names, and closes relay.
// If the hint cannot be trusted, or the leader does not answer promptly, it returns relay.
func (c *Client) followHint(ctx context.Context, relay *conn) *conn {
	book, hint, remote := c.addresses, relay.limits.Leader, relay.socket.RemoteAddr().String()
	if hint == "" || hint == relay.addr || hint == remote || book.shuns(hint, time.Now()) {
		return relay
	}
	terms := hintTerms{listed: book.isSeed(hint), tls: c.config.TLS != nil, token: relay.sentToken}
	vet := func(_, resolved string, _ syscall.RawConn) error {
		if !terms.trusts(remote, resolved) {
			return errors.New("the hint is not trusted")
		}
		return nil
	}

	const roundTrips = 4 // for TCP, TLS and the hello, and one to spare
	attempt, cancel := context.WithTimeout(ctx, book.times.hint+roundTrips*relay.roundTrip)
	defer cancel()
	direct, err := c.greet(attempt, hint, vet)
	if err == nil && direct.limits.Cluster == relay.limits.Cluster {
		relay.closeSocket()
		return direct
	}
	if err == nil {
		direct.closeSocket()
	}
	if ctx.Err() == nil {
		book.shun(hint, time.Now())
	}
	return relay
}

// hintTerms are what decides whether a hint is trusted, apart from its address.
type hintTerms struct {
	listed bool // the user gave the same address
	tls    bool // the hinted node must prove who it is before it is sent anything
	token  bool // the hello carries a secret
}

// trusts reports whether to leave the node at from for the node at to. Each is an IP address and a port.
func (t hintTerms) trusts(from, to string) bool {
	source, sourceErr := netip.ParseAddrPort(from)
	target, targetErr := netip.ParseAddrPort(to)
	fromLoopback, toLoopback := source.Addr().IsLoopback(), target.Addr().IsLoopback()
	switch {
	case sourceErr != nil, targetErr != nil, target.Addr().Unmap().IsUnspecified():
		return false
	case toLoopback && !fromLoopback: // the leader's loopback is not this machine's
		return false
	case t.listed, t.tls:
		return true
	default: // a plain connection to loopback may be a tunnel, which the records must not bypass
		return !t.token && fromLoopback == toLoopback
	}
}
