package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A producer queues records by partition, and sends them over the client's
// shared connection.
//
//	call --records--> topicQueue --> partitionQueue --batches--> produceRequest
//
// It has two goroutines: the sender (sendLoop), and the one that runs the
// callbacks of ProduceAsync (callbackLoop).
//
// There is no linger timer. A lone Produce writes its own request and reads the
// answer. Otherwise the sender writes all that has gathered since its last write,
// so batches grow exactly when the broker is the slower side.
type producer struct {
	client        *Client
	wakeSender    chan struct{}
	wakeCallbacks chan struct{}
	senderDone    chan struct{}
	callbacksDone chan struct{}

	// mu guards the fields below, every topicQueue, partitionQueue and batch, and
	// every call that has unresolved records.
	mu     sync.Mutex
	topics map[string]*topicQueue
	ready  []*partitionQueue // the partitions that may have a batch to send
	stale  []*topicQueue     // the topics that must be looked up again
	closed bool

	writing      bool // a goroutine is writing a request; one at a time keeps batches in order
	inFlight     int  // requests
	freeRequests []*produceRequest
	retryErr     error // an attempt failed with this error, so the sender should back off
	converter    converter

	bufferedBytes int
	// changed is closed when bufferedBytes or asyncReported changes, or inFlight
	// reaches 0. It is nil if nobody waits.
	changed chan struct{}

	// The calls of ProduceAsync whose callbacks have yet to run are a linked list,
	// in the order of the calls.
	asyncHead     *call
	asyncTail     **call // where the next call is linked in
	asyncAccepted uint64 // calls so far
	asyncReported uint64 // calls whose callbacks have returned
	asyncErr      error  // the first failure since the last Flush
}

func startProducer(c *Client) *producer {
	p := &producer{
		client:        c,
		wakeSender:    make(chan struct{}, 1),
		wakeCallbacks: make(chan struct{}, 1),
		senderDone:    make(chan struct{}),
		callbacksDone: make(chan struct{}),
		topics:        map[string]*topicQueue{},
	}
	p.asyncTail = &p.asyncHead
	go p.sendLoop(c.lifetime)
	go p.callbackLoop()
	return p
}

// stop fails the records that are left. The connection is closed by now, so only
// a caller that was about to write can have a request in flight, and that write
// fails at once.
func (p *producer) stop() error {
	<-p.senderDone
	p.mu.Lock()
	for p.inFlight > 0 {
		_ = p.waitForChange(context.Background()) // it fails only if its context ends
	}
	p.closed = true
	for _, tq := range p.topics {
		p.failTopic(tq, ErrClosed)
	}
	p.broadcastChange()
	p.mu.Unlock()

	signal(p.wakeCallbacks)
	select {
	case <-p.callbacksDone:
		return p.takeAsyncErr()
	case <-time.After(time.Second):
		return p.client.public(errors.New("a callback of ProduceAsync has not returned"), true)
	}
}

// waitForChange releases p.mu until the next broadcastChange, or until ctx ends.
func (p *producer) waitForChange(ctx context.Context) error {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return interrupted(ctx, nil)
	}
}

func (p *producer) broadcastChange() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}
