package server

import (
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

// notHello is the error for a connection that begins with anything but a hello.
func notHello(head []byte) error {
	if err := listener.RefuseTLS(head); err != nil {
		return err
	}
	return errcode.New(errcode.Malformed, "this is a Weir broker, and its protocol begins with a hello of at most %d bytes, not with %q",
		limits.SmallFrame-wire.HeaderSize, head)
}

// hello agrees on a version, authenticates the client and tells it the limits.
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
	if hello.Progress {
		c.OnSlowFrame = c.reportProgress
	}
	l := c.Listeners.Limits
	welcome := wire.Welcome{
		Version: wire.Version, RecordBytes: int32(l.RecordBytes), FrameBytes: int32(l.FrameBytes()),
		Headers: limits.Headers, InFlight: limits.InFlight, Durable: true,
	}
	if cluster := c.Listeners.Cluster; cluster != nil {
		view := cluster.View()
		welcome.Cluster, welcome.Leader, welcome.Term = view.Cluster, leaderOf(view).Address, view.Term
	}
	c.reply(r, &welcome, nil)
	return nil
}

// reportProgress tells the client that its frame is still arriving. The client cannot
// see that for itself, and its heartbeats wait behind the frame.
func (c *conn) reportProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.out) == 0 { // or else the client is about to hear something anyway
		c.out = wire.AppendFrame(c.out, wire.TypePart, 0, &wire.Empty{})
	}
	c.markDue()
}
