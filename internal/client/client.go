package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// closeGrace is how long Close lets buffered records finish.
const closeGrace = 5 * time.Second

// Config says how to connect. Package weir documents each setting, at the dial
// option of the same name.
type Config struct {
	Addr     string        // one address, or a list for SplitAddrs
	Token    func() string // nil means none
	TLS      *tls.Config
	RetryFor time.Duration
	Logger   *slog.Logger // nil means slog.Default
	Name     string       // empty means the host's name and the process id

	// ExampleAddr is suggested to a user whose Addr is malformed.
	ExampleAddr string

	// WrapError makes the error that a caller sees, and returns nil for nil.
	// unknown says that some attempt may have taken effect. The result must unwrap
	// to err, and match ErrOutcomeUnknown if unknown is true or err matches it.
	WrapError func(err error, unknown bool) error
}

// Client talks to one broker, or to the leader of one cluster. It is safe for concurrent use.
type Client struct {
	config    Config
	log       *slog.Logger
	addresses *addressBook

	lifetime    context.Context // ends at Close, with the cause ErrClosed
	endLifetime context.CancelCauseFunc

	// shared carries produces and administrative requests. It is never nil once
	// Dial has returned, but it may be dead.
	shared  atomic.Pointer[conn]
	dialing chan struct{} // a lock, held by whoever replaces shared

	producer  *producer
	closeOnce func() error
}

// Dial connects to a broker. It keeps trying until ctx ends or config.RetryFor passes.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if config.Logger == nil {
		config.Logger = slog.Default()
	}
	if config.Name == "" {
		config.Name = defaultName()
	}
	addrs, err := SplitAddrs(config.Addr, config.ExampleAddr)
	if err != nil {
		return nil, config.WrapError(err, false)
	}
	c := &Client{config: config, log: config.Logger, addresses: newAddressBook(addrs), dialing: make(chan struct{}, 1)}

	retry := c.newRetrier(config.RetryFor)
	retry.quiet = config.RetryFor != forever // a Dial that gives up says why in its error
	cn, err := c.dialWithRetry(ctx, retry)
	if err != nil {
		return nil, c.public(err, false)
	}
	c.shared.Store(cn)
	c.lifetime, c.endLifetime = context.WithCancelCause(context.Background())
	c.producer = startProducer(c)
	c.closeOnce = sync.OnceValue(c.shutDown)
	return c, nil
}

func defaultName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "client"
	}
	return fmt.Sprintf("%.100s-%d", host, os.Getpid())
}

// Close gives buffered records closeGrace to finish, and then ends every call.
// It returns what Flush would.
func (c *Client) Close() error { return c.closeOnce() }

func (c *Client) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = c.producer.drain(ctx) // producer.stop fails and reports the records that are left
	c.endLifetime(ErrClosed)
	c.dialing <- struct{}{}
	c.shared.Load().close()
	<-c.dialing
	return c.producer.stop()
}

// MaxRecordBytes is the broker's limit on the size of a record.
func (c *Client) MaxRecordBytes() int { return int(c.shared.Load().limits.RecordBytes) }

// public makes the error that a caller sees: see Config.WrapError.
func (c *Client) public(err error, unknown bool) error { return c.config.WrapError(err, unknown) }

// answerTimeout is how long a connection may owe an answer before it counts as dead.
func (c *Client) answerTimeout() time.Duration {
	return min(max(c.config.RetryFor, 2*time.Second), 10*time.Second)
}

// bind returns a context that also ends when the client is closed.
func (c *Client) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.lifetime.Err() != nil {
		cancel(ErrClosed)
	}
	unhook := context.AfterFunc(c.lifetime, func() { cancel(ErrClosed) })
	return ctx, func() {
		unhook()
		cancel(nil)
	}
}

// connect returns the shared connection. If that is dead, connect makes one
// attempt to replace it.
func (c *Client) connect(ctx context.Context) (*conn, error) {
	if cn := c.shared.Load(); cn.alive() {
		return cn, nil
	}
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, interrupted(ctx, nil)
	}
	if c.lifetime.Err() != nil {
		return nil, ErrClosed
	}
	if cn := c.shared.Load(); cn.alive() {
		return cn, nil
	}
	cn, err := c.dial(ctx, c.answerTimeout(), false)
	if err == nil {
		c.shared.Swap(cn).close()
	}
	return cn, err
}

// do makes a request on the shared connection, and retries it for up to retryFor.
func (c *Client) do(ctx context.Context, retryFor time.Duration, t wire.Type, request, reply wire.Message) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	retry := c.newRetrier(retryFor)
	unknown := false // whether an attempt may have changed something
	for {
		cn, err := c.connect(ctx)
		if err == nil {
			err = cn.call(ctx, t, request, reply)
			if err == nil {
				retry.succeeded()
				return nil
			}
			if inDoubt(err) && changesState(t, request) {
				unknown = true
			}
		}
		if err = retry.wait(ctx, err); err != nil {
			return c.public(err, unknown)
		}
	}
}

func changesState(t wire.Type, request wire.Message) bool {
	switch request := request.(type) {
	case *wire.Seek:
		return !request.DryRun
	case *wire.AskKey:
		return request.Rotate
	}
	switch t {
	case wire.TypeCreateTopic, wire.TypeAlterTopic, wire.TypeDeleteTopic, wire.TypeDeleteGroup, wire.TypePurge, wire.TypeClusterRemove:
		return true
	default:
		return false
	}
}

// signal leaves a token in a channel of capacity one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// doOnce is do for a request that must not take effect twice. It tries again only
// while it knows that no attempt has changed anything. A second "skip all", say, would
// also skip the records that had failed since the first.
func (c *Client) doOnce(ctx context.Context, t wire.Type, request, reply wire.Message) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	retry := c.newRetrier(c.config.RetryFor)
	for {
		cn, err := c.connect(ctx)
		if err == nil {
			err = cn.call(ctx, t, request, reply)
			if err == nil {
				retry.succeeded()
				return nil
			}
			if inDoubt(err) && ctx.Err() != nil {
				return c.public(interrupted(ctx, nil), true)
			}
			if inDoubt(err) {
				return c.public(err, true)
			}
		}
		if err = retry.wait(ctx, err); err != nil {
			return c.public(err, false)
		}
	}
}
