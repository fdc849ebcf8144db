// Package link is a network link on loopback that can be slow, break and fall silent.
//
//	client -> read, at Shape.BitsPerSecond -> queue, for Shape.Delay -> write -> target
//
// Each direction is the same. A break discards the queues, so a request or its
// reply can be lost after its sender has written it.
package link

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Shape is what a link does to the bytes that cross it. The zero value does nothing.
type Shape struct {
	Delay         time.Duration // in each direction
	BitsPerSecond int           // in each direction, for all connections together; 0 is no limit
}

type state int

const (
	up     state = iota
	down         // new connections are closed at once
	silent       // connections stay open, and their bytes are discarded
)

// A Link passes the connections that it accepts to one target.
type Link struct {
	listener net.Listener
	target   string
	out      direction // towards the target
	back     direction
	running  sync.WaitGroup

	mu          sync.Mutex // guards the rest
	state       state
	connections map[*connection]bool
}

// A connection is a client's socket, and the socket to the target that stands for it.
type connection struct {
	client, target net.Conn
	inFlight       atomic.Int64 // bytes that were read and are not yet written
	muted          atomic.Bool
	ended          chan struct{}
	ending         sync.Once
}

func (c *connection) end() {
	c.ending.Do(func() {
		close(c.ended)
		_ = c.client.Close() // either peer may have gone already
		_ = c.target.Close()
	})
}

// New starts a link to target, on a free loopback port.
func New(target string, shape Shape) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{listener: listener, target: target, connections: map[*connection]bool{}}
	l.out.shape = shape
	l.back.shape = shape
	l.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.serve(client) })
		}
	})
	return l, nil
}

// Addr is the address for clients.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Carried is how many bytes have reached the target.
func (l *Link) Carried() int64 { return l.out.carried.Load() }

// Break ends every connection and refuses new ones, until Restore. It returns how many bytes were on their way.
func (l *Link) Break() (discarded int64) { return l.reset(down) }

// Restore ends the connections that are left from a silence, and accepts new ones.
func (l *Link) Restore() { l.reset(up) }

// Silence discards all bytes until Restore, and closes nothing, as a pulled cable does.
func (l *Link) Silence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = silent
	for c := range l.connections {
		c.muted.Store(true)
	}
}

// Close ends every connection, and frees the port.
func (l *Link) Close() error {
	l.Break()
	defer l.running.Wait()
	return l.listener.Close()
}

func (l *Link) reset(next state) (discarded int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = next
	for c := range l.connections {
		discarded += c.inFlight.Load()
		c.end()
	}
	clear(l.connections)
	return discarded
}

func (l *Link) serve(client net.Conn) {
	c, err := l.connect(client)
	if err != nil {
		_ = client.Close() // which tells the client to try again
		return
	}
	var directions sync.WaitGroup
	directions.Go(func() { l.out.carry(c, c.client, c.target) })
	directions.Go(func() { l.back.carry(c, c.target, c.client) })
	directions.Wait()
	c.end()
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.connections, c)
}

func (l *Link) connect(client net.Conn) (*connection, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state == down {
		return nil, errors.New("the link is down")
	}
	target, err := net.Dial("tcp", l.target)
	if err != nil {
		return nil, err
	}
	c := &connection{client: client, target: target, ended: make(chan struct{})}
	c.muted.Store(l.state == silent)
	l.connections[c] = true
	return c, nil
}
