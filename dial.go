package weir

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// dialPatiently makes a new link, with as many attempts as retry allows.
func (c *Client) dialPatiently(ctx context.Context, retry *retrier) (*link, error) {
	for {
		l, err := c.dial(ctx, c.silence(), false)
		if err == nil {
			return l, nil
		}
		if err = retry.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

// dial makes one attempt at a new link, which will be given up after that much
// silence. A member's link sends heartbeats even when it is idle.
func (c *Client) dial(ctx context.Context, silence time.Duration, member bool) (*link, error) {
	host, _, err := net.SplitHostPort(c.addr)
	if err != nil {
		return nil, invalid("bad broker address %q: use HOST:PORT, such as %s", c.addr, DefaultAddr)
	}
	attempt, cancel := context.WithTimeout(ctx, c.silence())
	defer cancel()
	socket, err := new(net.Dialer).DialContext(attempt, "tcp", c.addr)
	if err != nil {
		return nil, c.dialError(err)
	}
	l := &link{addr: c.addr, socket: socket, conn: socket, pending: map[uint32]*exchange{}, dead: make(chan struct{})}
	if c.tls != nil {
		config := c.tls.Clone()
		if config.ServerName == "" {
			config.ServerName = host
		}
		l.conn = tls.Client(socket, config)
	}
	l.in = bufio.NewReaderSize(l, 16<<10)

	unhook := context.AfterFunc(attempt, l.hangUp)
	err = c.hello(l)
	if !unhook() {
		err = errors.New("it took the connection but did not answer")
	}
	if err != nil {
		l.hangUp()
		return nil, c.dialError(err)
	}
	l.calls = make(chan struct{}, l.share(4))
	l.tasks.Go(l.readFrames)
	l.tasks.Go(func() { l.watch(silence, member) })
	return l, nil
}

func (c *Client) hello(l *link) error {
	hello := wire.Hello{Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version, Token: c.token, Client: c.name}
	if _, err := l.conn.Write(wire.AppendFrame(nil, wire.TypeHello, 1, &hello)); err != nil {
		return err
	}
	// Five bytes hold a frame's type, and even a TLS alert is that long.
	start, err := l.in.Peek(5)
	if err != nil {
		return err
	}
	if t := wire.Type(start[4]); t != wire.TypeReply && t != wire.TypeError {
		return errcode.New(errcode.Unsupported, "%s does not speak Weir's protocol: check the port, and whether it needs TLS", c.addr)
	}
	header, body, err := l.readFrame(limits.SmallFrame)
	if err != nil {
		return err
	}
	if header.Type == wire.TypeError {
		return decodeFailure(body)
	}
	return wire.Decode(body, &l.limits)
}

// dialError tells what another attempt might mend from what it cannot.
func (c *Client) dialError(err error) error {
	if e, ok := errors.AsType[*errcode.Error](err); ok {
		if e.Code == errcode.Limit { // no room for another connection, just now
			return &errcode.Error{Code: e.Code, Class: errcode.Retry, Message: e.Message}
		}
		return e
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errcode.New(errcode.Unsupported, "the broker at %s does not use TLS: connect without it", c.addr)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the broker at %s cannot be trusted: %w", c.addr, err)
	}
	if _, ok := errors.AsType[*net.AddrError](err); ok {
		return invalid("bad broker address %q: %v", c.addr, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // the rest repeats the address
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it hung up before it answered; check the port, and whether it needs TLS")
	}
	return errcode.New(errcode.Unavailable, "cannot reach the broker at %s: %v", c.addr, err)
}
