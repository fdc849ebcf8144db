package forward

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// A relay is a link to a broker, which a test can break, delay and narrow.
type relay struct {
	listener net.Listener
	tasks    sync.WaitGroup

	down        atomic.Bool  // it hangs up on each new connection
	deaf        atomic.Bool  // it drops what the broker sends
	delay       atomic.Int64 // of what the broker sends, as a time.Duration
	rate        atomic.Int64 // bytes a second, each way of each connection; 0 means any
	oldWelcome  atomic.Bool  // it takes the last field off each welcome, as the first release would
	connections atomic.Int64 // that it has accepted
	sent        atomic.Int64 // bytes, towards the broker

	mu     sync.Mutex
	target string
	open   []net.Conn
}

func newRelay(t *testing.T) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r := &relay{listener: listener}
	var accepting sync.WaitGroup
	accepting.Go(r.accept)
	t.Cleanup(func() {
		check(t, listener.Close())
		accepting.Wait()
		r.cut()
		r.tasks.Wait()
	})
	return r
}

func (r *relay) addr() string { return r.listener.Addr().String() }

// pointAt sends new connections to target, and returns where they went before.
func (r *relay) pointAt(target string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.target
	r.target = target
	return before
}

// cut ends every connection.
func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.open {
		_ = c.Close() // it may be closed already
	}
	r.open = nil
}

func (r *relay) goDown() {
	r.down.Store(true)
	r.cut()
}

func (r *relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.connections.Add(1)
		broker := r.connect(client)
		if broker == nil {
			_ = client.Close() // nothing was sent on it
			continue
		}
		r.tasks.Go(func() { r.carry(broker, client, false) })
		r.tasks.Go(func() {
			if r.oldWelcome.Load() {
				shortenFirstFrame(client, broker)
			}
			r.carry(client, broker, true)
		})
	}
}

func (r *relay) connect(client net.Conn) net.Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.down.Load() {
		return nil
	}
	broker, err := net.Dial("tcp", r.target)
	if err != nil {
		return nil
	}
	r.open = append(r.open, client, broker)
	return broker
}

// shortenFirstFrame leaves any error for carry, which meets it too.
func shortenFirstFrame(to io.Writer, from io.Reader) {
	head := make([]byte, wire.HeaderSize)
	if _, err := io.ReadFull(from, head); err != nil {
		return
	}
	body := make([]byte, wire.ParseHeader(head).Length)
	if _, err := io.ReadFull(from, body); err != nil {
		return
	}
	head[3]--
	_, _ = to.Write(append(head, body[:len(body)-1]...))
}

// A packet is bytes on their way, and when they arrive.
type packet struct {
	data []byte
	due  time.Time
}

// carry copies one direction of a connection. Its sleeps are the link's delay and rate.
func (r *relay) carry(to, from net.Conn, replies bool) {
	packets := make(chan packet, 1024)
	r.tasks.Go(func() {
		for p := range packets {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				_ = from.Close() // which ends the loop below
			}
		}
		_ = to.Close() // it may be closed already
	})
	defer close(packets)
	buf := make([]byte, 64<<10)
	for {
		size := int64(len(buf))
		rate := r.rate.Load()
		if rate > 0 {
			size = min(size, rate/50)
		}
		n, err := from.Read(buf[:size])
		if err != nil {
			return
		}
		if rate > 0 {
			time.Sleep(time.Duration(n) * time.Second / time.Duration(rate))
		}
		p := packet{data: append([]byte(nil), buf[:n]...)}
		switch {
		case !replies:
			r.sent.Add(int64(n))
		case r.deaf.Load():
			continue
		default:
			p.due = time.Now().Add(time.Duration(r.delay.Load()))
		}
		packets <- p
	}
}
