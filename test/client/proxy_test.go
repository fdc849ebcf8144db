package client_test

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/wire"
)

// A proxy passes frames between clients and a broker, and can lose, hold or
// change them. Errors of its sockets are what it is there to cause.
type proxy struct {
	listener net.Listener
	tasks    sync.WaitGroup

	mu       sync.Mutex
	thawed   sync.Cond
	conns    []net.Conn
	frozen   bool // nothing passes, not even a close
	dropping bool // replies are lost
	counts   map[wire.Type]int
	tap      func(t wire.Type, body []byte) // sees each frame, and may change or delay it
}

func startProxy(t *testing.T, target func() string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &proxy{listener: listener, counts: map[wire.Type]int{}}
	p.thawed.L = &p.mu
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.connect(client, target())
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.cut()
		p.freeze(false)
		p.tasks.Wait()
	})
	return p
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) connect(client net.Conn, target string) {
	if target == "" {
		_ = client.Close()
		return
	}
	broker, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.with(func() { p.conns = append(p.conns, client, broker) })
	p.tasks.Go(func() { p.pass(broker, client) })
	p.tasks.Go(func() { p.pass(client, broker) })
}

func (p *proxy) pass(to, from net.Conn) {
	defer func() { _ = to.Close() }()
	for {
		frame := make([]byte, wire.HeaderSize)
		_, err := io.ReadFull(from, frame)
		header := wire.ParseHeader(frame)
		if err == nil {
			frame = append(frame, make([]byte, header.Length)...)
			_, err = io.ReadFull(from, frame[wire.HeaderSize:])
		}
		p.mu.Lock()
		p.counts[header.Type]++
		for p.frozen {
			p.thawed.Wait()
		}
		tap, drop := p.tap, p.dropping && header.Type >= wire.TypeReply
		p.mu.Unlock()
		if err != nil {
			return
		}
		if tap != nil {
			tap(header.Type, frame[wire.HeaderSize:])
		}
		if !drop {
			_, _ = to.Write(frame)
		}
	}
}

func (p *proxy) with(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.thawed.Broadcast()
}

func (p *proxy) freeze(on bool)                     { p.with(func() { p.frozen = on }) }
func (p *proxy) dropReplies(on bool)                { p.with(func() { p.dropping = on }) }
func (p *proxy) setTap(tap func(wire.Type, []byte)) { p.with(func() { p.tap = tap }) }

// count is how many frames of a type have reached the proxy.
func (p *proxy) count(t wire.Type) (n int) {
	p.with(func() { n = p.counts[t] })
	return n
}

// cut closes every connection.
func (p *proxy) cut() {
	p.with(func() {
		for _, c := range p.conns {
			_ = c.Close()
		}
		p.conns = nil
	})
}
