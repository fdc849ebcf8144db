package server

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

// keptBatches is the longest list of batches that a connection keeps for its next produce.
const keptBatches = 256

// conn speaks Weir's protocol to one peer. Its reader starts each request in
// the order sent and never waits for the answer: a produce or commit is answered
// by a callback, and anything else that can wait has a goroutine. Answers
// collect in the reply queue, which its writer sends.
type conn struct {
	*listener.Peer
	replyQueue
	b           *broker.Broker
	ctx         context.Context // ends with the reader
	client      string
	writeBackup BackupFunc // nil if this broker makes no backups

	slots   chan struct{} // one for each request whose answer has not been sent
	workers sync.WaitGroup

	worker     atomic.Pointer[broker.Worker] // set once the connection has joined a shared group
	readerDone chan struct{}

	// The reader's own.
	produce   wire.Produce // reused
	joined    bool         // it has asked to join a group
	member    *broker.Member
	lastFetch lastFetch
}

// request is what is needed to answer one.
type request struct {
	kind        wire.Type
	correlation uint32
	charge      *listener.Charge // released once the reply has been sent
}

func serveConn(p *listener.Peer, backup BackupFunc) {
	ctx, cancel := context.WithCancel(p.Context())
	c := &conn{Peer: p, b: p.Listeners.Broker, ctx: ctx, writeBackup: backup, slots: make(chan struct{}, limits.InFlight)}
	c.wake, c.readerDone = make(chan struct{}, 1), make(chan struct{})
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() { c.writer(stop) })

	err := c.read()
	close(c.readerDone)
	cancel()
	if c.member != nil {
		c.member.Leave()
	}
	c.workers.Wait()
	for range limits.InFlight { // with every slot taken, all has been answered
		if !c.takeSlot() {
			break
		}
	}
	close(stop)
	writer.Wait()
	c.abandonReplies()
	c.sayWhy(err)
}

// read serves requests until the connection ends, and returns why it did.
func (c *conn) read() error {
	for greeted := false; ; greeted = true {
		head, err := c.Header(wire.HeaderSize)
		if err != nil {
			return err
		}
		h := wire.ParseHeader(head)
		if !greeted && (h.Type != wire.TypeHello || h.Length > limits.SmallFrame-wire.HeaderSize) {
			return notHello(head)
		}
		if limit := c.Listeners.Limits.FrameBytes(); int64(h.Length) > int64(limit) {
			return errcode.New(errcode.Limit, "a frame of %d bytes is over the limit of %d, which follows from max-record-bytes", h.Length, limit)
		}
		if !c.takeSlot() {
			return nil
		}
		r := request{h.Type, h.Correlation, c.NewCharge()}
		if err := c.start(r, int(h.Length), greeted); err != nil {
			r.charge.ReleaseBuffer()
			r.charge.Release()
			<-c.slots
			return err
		}
	}
}

// start reads a request's body and starts the request. After an error there will be no reply.
func (c *conn) start(r request, length int, greeted bool) error {
	frame, err := c.Frame(r.charge, wire.HeaderSize+length)
	if err != nil {
		return err
	}
	body := frame[wire.HeaderSize:]
	if err := r.charge.Grow(c.ctx, c.cost(r.kind, body)); err != nil {
		return err
	}
	c.cork()
	defer c.uncork()
	defer r.charge.ReleaseBuffer() // first, since uncork may wait for this client and others must not
	if !greeted {
		err := c.hello(r, body)
		c.SetName(c.client)
		return err
	}
	c.route(r, body)
	if cap(c.produce.Batches) > keptBatches {
		c.produce.Batches = nil
	}
	return nil
}

// storing is the context of a change that is on its way to the disk. It does not
// end, since to stop waiting would be to answer "nothing was written".
func (c *conn) storing() context.Context { return context.WithoutCancel(c.ctx) }

func (c *conn) takeSlot() bool {
	select {
	case c.slots <- struct{}{}:
		return true
	case <-c.Closed():
		return false
	}
}

// sayWhy tells the client and the log what ended the connection, if the client is at fault.
func (c *conn) sayWhy(err error) {
	if c.AbandonTLS(err) {
		err = errcode.New(errcode.Unsupported, "this broker needs TLS: connect with --tls")
	}
	e, ok := errors.AsType[*errcode.Error](err)
	if !ok {
		c.Listeners.Logger.Debug("a connection ended", "client", c.RemoteAddr(), "cause", err)
		return
	}
	c.Listeners.Logger.Warn("refused a connection", "client", c.RemoteAddr(), "error", e.Message)
	c.Listeners.OnError("connection", e.Code)
	_, _ = c.Write(Refusal(e)) // Write logs its own failure
}
