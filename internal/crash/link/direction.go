package link

import (
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	packetBytes   = 8 << 10
	queuedPackets = 1024 // of one connection in one direction
	// readAhead is how long a packet may wait for its turn before the link stops reading.
	// It covers a late timer, which would otherwise leave the link idle.
	readAhead = 20 * time.Millisecond
)

// A direction is one half of a link. Its bandwidth is shared by all connections.
type direction struct {
	shape   Shape
	carried atomic.Int64

	mu     sync.Mutex
	freeAt time.Time // when the last packet will have been sent
}

type packet struct {
	bytes []byte
	due   time.Time
}

// reserve takes the next turn for so many bytes, and returns when that turn ends.
func (d *direction) reserve(bytes int) time.Time {
	now := time.Now()
	if d.shape.BitsPerSecond == 0 {
		return now
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.freeAt.Before(now) {
		d.freeAt = now
	}
	d.freeAt = d.freeAt.Add(time.Duration(bytes) * 8 * time.Second / time.Duration(d.shape.BitsPerSecond))
	return d.freeAt
}

// carry copies from one socket to the other. When the sender closes, what is
// queued still arrives, and then the connection ends. A silent link passes on no close.
func (d *direction) carry(c *connection, from, to net.Conn) {
	queue := make(chan packet, queuedPackets)
	var reading sync.WaitGroup
	reading.Go(func() { d.read(c, from, queue) })
	d.write(c, to, queue)
	if !c.muted.Load() {
		c.end()
	}
	for range queue { // so that read is never left waiting for room
	}
	reading.Wait()
}

func (d *direction) read(c *connection, from net.Conn, queue chan<- packet) {
	defer close(queue)
	buffer := make([]byte, packetBytes)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		sent := d.reserve(n)
		c.inFlight.Add(int64(n))
		queue <- packet{slices.Clone(buffer[:n]), sent.Add(d.shape.Delay)}
		if !c.waitUntil(sent.Add(-readAhead)) {
			return
		}
	}
}

func (d *direction) write(c *connection, to net.Conn, queue <-chan packet) {
	for p := range queue {
		if !c.waitUntil(p.due) {
			return
		}
		c.inFlight.Add(-int64(len(p.bytes)))
		if c.muted.Load() {
			continue
		}
		n, err := to.Write(p.bytes)
		d.carried.Add(int64(n))
		if err != nil {
			return
		}
	}
}

// waitUntil reports false if the connection ends first.
func (c *connection) waitUntil(t time.Time) bool {
	wait := time.Until(t)
	if wait <= 0 {
		return true
	}
	select {
	case <-time.After(wait):
		return true
	case <-c.ended:
		return false
	}
}
