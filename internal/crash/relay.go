package crash

import (
	"io"
	"net"
	"sync"
)

// A relay gives clients one address for all of a broker's lives. While it
// points nowhere it holds their connections, so that each recovered log is
// audited before a retry can fill in what it had lost.
type relay struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex // guards the rest, and is held while target is dialled
	changed *sync.Cond
	target  string
	closed  bool
	severed bool
	clients []net.Conn // all that it has passed on
}

func newRelay() (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener}
	r.changed = sync.NewCond(&r.mu)
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client) })
		}
	})
	return r, nil
}

func (r *relay) addr() string { return r.listener.Addr().String() }

// point sends new connections to target, or holds them if it is empty.
func (r *relay) point(target string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.target = target
	r.changed.Broadcast()
}

func (r *relay) serve(client net.Conn) {
	defer func() { _ = client.Close() }()
	broker, err := r.dial(client)
	if err != nil {
		return // the client sees a closed connection, and tries again
	}
	defer func() { _ = broker.Close() }()
	// Either end may die at any moment, and the other then only needs to hear of it.
	r.running.Go(func() {
		_, _ = io.Copy(broker, client)
		_ = broker.Close()
	})
	_, _ = io.Copy(client, broker)
}

func (r *relay) dial(client net.Conn) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.target == "" && !r.closed && !r.severed {
		r.changed.Wait()
	}
	if r.closed || r.severed {
		return nil, net.ErrClosed
	}
	r.clients = append(r.clients, client)
	return net.Dial("tcp", r.target)
}

// sever ends every connection, and refuses new ones. Nothing that a client sends after it gets through.
func (r *relay) sever() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.severed = true
	r.changed.Broadcast()
	for _, client := range r.clients {
		_ = client.Close() // it may have ended already
	}
}

// close waits for the connections to end, as they do when the broker is gone.
func (r *relay) close() error {
	r.mu.Lock()
	r.closed = true
	r.changed.Broadcast()
	r.mu.Unlock()
	defer r.running.Wait()
	return r.listener.Close()
}
