package client

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// dialWithRetry makes a new connection, with as many attempts as retry allows.
func (c *Client) dialWithRetry(ctx context.Context, retry *retrier) (*conn, error) {
	for {
		cn, err := c.dial(ctx, c.answerTimeout(), false)
		if err == nil {
			return cn, nil
		}
		if err = retry.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

// dial makes one attempt at a new connection, to any of the client's addresses.
// timeout and alwaysHeartbeat are for conn.monitor.
func (c *Client) dial(ctx context.Context, timeout time.Duration, alwaysHeartbeat bool) (*conn, error) {
	cn, err := c.search(ctx)
	if err != nil {
		return nil, err
	}
	cn = c.followHint(ctx, cn)
	c.addresses.noteWelcome(cn.addr, cn.limits, time.Now())
	cn.callSlots = make(chan struct{}, cn.inFlightShare(4))
	cn.tasks.Go(cn.readLoop)
	cn.tasks.Go(func() { cn.monitor(c.addresses, timeout, alwaysHeartbeat) })
	return cn, nil
}

// greet connects to one address and says hello. The connection has no goroutines yet, so
// closeSocket is enough to discard it. vet, if not nil, may refuse what addr resolves to.
func (c *Client) greet(ctx context.Context, addr string, vet func(network, resolved string, _ syscall.RawConn) error) (*conn, error) {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, dialError(addr, err)
	}
	attempt, cancel := context.WithTimeout(ctx, c.answerTimeout())
	defer cancel()
	began := time.Now()
	socket, err := (&net.Dialer{Control: vet}).DialContext(attempt, "tcp", addr)
	if err != nil {
		return nil, dialError(addr, err)
	}
	cn := &conn{
		addr:         addr,
		socket:       socket,
		stream:       socket,
		roundTrip:    time.Since(began),
		wakeReadLoop: make(chan struct{}, 1),
		dead:         make(chan struct{}),
		pending:      map[uint32]*exchange{},
	}
	if c.config.TLS != nil {
		config := c.config.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName = host
		}
		cn.stream = tls.Client(socket, config)
	}
	cn.in = bufio.NewReaderSize(cn, 16<<10)

	unhook := context.AfterFunc(attempt, cn.closeSocket)
	err = c.hello(cn)
	if !unhook() {
		err = errors.New("it took the connection but did not answer")
	}
	if err == nil {
		err = c.addresses.admit(addr, cn.limits)
	}
	if err != nil {
		cn.closeSocket()
		return nil, dialError(addr, err)
	}
	return cn, nil
}

// hello introduces the client, and reads the broker's limits into cn.limits.
func (c *Client) hello(cn *conn) error {
	hello := wire.Hello{
		Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version,
		Client: c.config.Name, Progress: true,
	}
	if c.config.Token != nil {
		hello.Token = c.config.Token()
	}
	cn.sentToken = hello.Token != ""
	if _, err := cn.stream.Write(wire.AppendFrame(nil, wire.TypeHello, 1, &hello)); err != nil {
		return err
	}
	// Five bytes hold a frame's type, and even a TLS alert is that long.
	start, err := cn.in.Peek(5)
	if err != nil {
		return err
	}
	if t := wire.Type(start[4]); t != wire.TypeReply && t != wire.TypeError {
		return errcode.New(errcode.Unsupported, "%s does not speak Weir's protocol: check the port, and whether it needs TLS", cn.addr)
	}
	header, body, err := cn.readFrame(limits.SmallFrame)
	if err != nil {
		return err
	}
	if header.Type == wire.TypeError {
		return decodeFailure(body)
	}
	return wire.Decode(body, &cn.limits)
}

// dialError explains a failed dial. The result is transient if another attempt
// might succeed.
func dialError(addr string, err error) error {
	if e, ok := errors.AsType[*errcode.Error](err); ok {
		if e.Code == errcode.Limit { // the broker has no room for another connection just now
			return &errcode.Error{Code: e.Code, Class: errcode.Retry, Message: e.Message}
		}
		return e
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errcode.New(errcode.Unsupported, "the broker at %s does not use TLS: connect without it", addr)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the broker at %s cannot be trusted: %w", addr, err)
	}
	if _, ok := errors.AsType[*net.AddrError](err); ok {
		return errcode.New(errcode.Invalid, "bad broker address %q: %v", addr, err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // the rest repeats the address
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it hung up before it answered; check the port, and whether it needs TLS")
	}
	return errcode.New(errcode.Unavailable, "cannot reach the broker at %s: %v", addr, err)
}
