package forward

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// writePiece is how much of a write counts as progress.
	writePiece = 16 << 10
	// slowestRate, in bytes a second, is a little under 64 kbit/s.
	slowestRate = 6000
	// mostUnseen is the most that is taken to lie in buffers between a write and the broker.
	mostUnseen = 1 << 20
)

func (k *kafkaSide) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, k.config.Silence)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	conn := &progressConn{Conn: socket}
	if k.endpoint.TLS == nil {
		return conn, nil
	}
	config := k.endpoint.TLS.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address) // the dial has accepted the address
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close() // nothing was sent on it
		return nil, err
	}
	return secure, nil
}

// A progressConn makes deadlines measure time without progress. franz-go sets one
// deadline for a whole request or response, which a slow link could never meet.
type progressConn struct {
	net.Conn

	mu          sync.Mutex
	read, write time.Duration // how long each may stall; zero if it has no deadline, or one in the past
	unseen      int           // bytes written since the broker last said anything
}

func (c *progressConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *progressConn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.read = max(time.Until(t), 0)
	if c.read == 0 {
		return c.Conn.SetReadDeadline(t)
	}
	return c.renewRead()
}

func (c *progressConn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.write = max(time.Until(t), 0)
	return c.Conn.SetWriteDeadline(t)
}

// renewRead starts the wait for the broker again. Kafka says nothing until it has a whole
// request, so the wait allows for what was written to cross the slowest link. c.mu is held.
func (c *progressConn) renewRead() error {
	if c.read == 0 {
		return nil
	}
	crossing := time.Duration(c.unseen) * time.Second / slowestRate
	return c.Conn.SetReadDeadline(time.Now().Add(c.read + crossing))
}

func (c *progressConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		return n, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unseen = 0
	return n, c.renewRead()
}

func (c *progressConn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, writePiece) {
		n, err := c.Conn.Write(piece)
		written += n
		if err == nil {
			err = c.wrote(n)
		}
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *progressConn) wrote(n int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unseen = min(c.unseen+n, mostUnseen)
	if c.write > 0 {
		if err := c.Conn.SetWriteDeadline(time.Now().Add(c.write)); err != nil {
			return err
		}
	}
	return c.renewRead()
}
