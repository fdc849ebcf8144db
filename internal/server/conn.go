package server

import (
	"context"
	"crypto/tls"
	"errors"
	"sync"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// conn speaks Weir's protocol to one peer. Its reader starts each request in
// the order sent and never waits for the answer: a produce or commit is answered
// by a callback, and anything else that can wait has a goroutine. Answers
// collect in the outbox, which its writer sends.
type conn struct {
	*Peer
	outbox
	b      *broker.Broker
	ctx    context.Context // ends with the reader
	client string

	slots   chan struct{} // one for each request whose answer has not been sent
	workers sync.WaitGroup

	// The reader's own.
	produce   wire.Produce // reused
	member    *broker.Member
	lastFetch *fetch
}

// request is what is needed to answer one.
type request struct {
	kind        wire.Type
	correlation uint32
}

func serveNative(p *Peer) {
	ctx, cancel := context.WithCancel(p.Context())
	c := &conn{Peer: p, b: p.Server.Broker, ctx: ctx, slots: make(chan struct{}, limits.InFlight)}
	c.wake = make(chan struct{}, 1)
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() { c.writer(stop) })

	err := c.read()
	if cancel(); c.member != nil {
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
		if limit := c.Server.limits.FrameBytes(); int64(h.Length) > int64(limit) {
			return errcode.New(errcode.Limit, "a frame of %d bytes is over the limit of %d, which follows from max-record-bytes", h.Length, limit)
		}
		if !c.takeSlot() {
			return nil
		}
		frame, err := c.Frame(wire.HeaderSize + int(h.Length))
		if err == nil {
			c.cork()
			r, body := request{h.Type, h.Correlation}, frame[wire.HeaderSize:]
			if greeted {
				c.route(r, body)
			} else {
				err = c.hello(r, body)
			}
			c.uncork()
		}
		if err != nil {
			<-c.slots
			return err
		}
	}
}

func (c *conn) takeSlot() bool {
	select {
	case c.slots <- struct{}{}:
		return true
	case <-c.Closed():
		return false
	}
}

func notHello(head []byte) error {
	if head[0] == 0x16 && head[1] == 0x03 {
		return errcode.New(errcode.Malformed, "this broker does not use TLS: connect without it")
	}
	return errcode.New(errcode.Malformed, "this is a Weir broker, and its protocol begins with a hello, not with %q", head)
}

func (c *conn) hello(r request, body []byte) error {
	var hello wire.Hello
	switch err := wire.Decode(body, &hello); {
	case err != nil:
		return err
	case hello.Magic != wire.Magic:
		return errcode.New(errcode.Malformed, "this is a Weir broker, and a hello begins with %q", wire.Magic)
	case hello.MinVersion > wire.Version || hello.MaxVersion < wire.Version:
		return errcode.New(errcode.Unsupported, "the client speaks versions %d to %d, and this broker speaks %d", hello.MinVersion, hello.MaxVersion, wire.Version)
	case len(hello.Client) > limits.NameBytes:
		return errcode.New(errcode.Limit, "a client's name may have %d bytes at most", limits.NameBytes)
	}
	if err := c.Authenticate(hello.Token); err != nil {
		return err
	}
	c.client = hello.Client
	l := c.Server.limits
	c.reply(r, &wire.Welcome{
		Version: wire.Version, RecordBytes: int32(l.RecordBytes), FrameBytes: int32(l.FrameBytes()),
		Headers: limits.Headers, InFlight: limits.InFlight,
	}, nil)
	return nil
}

// sayWhy tells the client and the log what ended the connection, if the client is at fault.
func (c *conn) sayWhy(err error) {
	w := c.conn
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		w, err = plain.Conn, errcode.New(errcode.Unsupported, "this broker needs TLS: connect with --tls")
	}
	e, ok := errors.AsType[*errcode.Error](err)
	if !ok {
		c.Server.Logger.Debug("a connection ended", "client", c.RemoteAddr(), "cause", err)
		return
	}
	c.Server.Logger.Warn("refused a connection", "client", c.RemoteAddr(), "error", e.Message)
	c.Server.OnError("connection", e.Code)
	c.conn = w
	_, _ = c.Write(wire.AppendFrame(nil, wire.TypeError, 0, &wire.Failure{Err: e})) // Write logs its own failure
}
