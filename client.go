package weir

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// DefaultAddr is where `weir serve` listens unless told otherwise.
const DefaultAddr = "127.0.0.1:7420"

// forever is the patience of a call that only its context ends.
const forever time.Duration = math.MaxInt64

// closeGrace is how long Close lets buffered records finish.
const closeGrace = 5 * time.Second

// Client talks to one broker. It is safe for concurrent use.
//
// Produces and administration share one connection. Each Read has one more, and
// each Consume has two, so that neither records nor a full disk can delay a
// member's heartbeats.
type Client struct {
	addr string
	dialConfig

	life context.Context // ends, with ErrClosed, at Close
	end  context.CancelCauseFunc

	dialing chan struct{}        // held by whoever replaces shared
	shared  atomic.Pointer[link] // never nil once Dial has returned, but may be dead

	producer *producer
	close    func() error
}

// A DialOption changes how a [Client] connects.
type DialOption func(*dialConfig)

type dialConfig struct {
	token    string
	tls      *tls.Config
	retryFor time.Duration
	log      *slog.Logger
	name     string
}

// Token is the secret that `weir token create` printed.
func Token(token string) DialOption { return func(c *dialConfig) { c.token = token } }

// TLS encrypts every connection. An empty config trusts the system's roots, and
// nil means no TLS.
func TLS(config *tls.Config) DialOption { return func(c *dialConfig) { c.tls = config } }

// RetryFor is how long a call keeps trying while the broker is away or a topic
// is full. The default is 30 seconds. A Read or Consume without [UntilEnd] tries
// for ever.
func RetryFor(d time.Duration) DialOption { return func(c *dialConfig) { c.retryFor = d } }

// Logger gets word of outages, gaps and failed records. The default is [slog.Default].
func Logger(l *slog.Logger) DialOption { return func(c *dialConfig) { c.log = l } }

// Name is shown as the owner of this client's partitions. The default is the
// host's name and the process id.
func Name(name string) DialOption { return func(c *dialConfig) { c.name = name } }

// Dial connects to the broker at addr, a host and a port. It keeps trying until
// ctx ends or [RetryFor] passes, but a bad token or certificate fails at once.
// Once Dial has returned, ctx no longer matters.
func Dial(ctx context.Context, addr string, opts ...DialOption) (*Client, error) {
	c := &Client{addr: addr, dialing: make(chan struct{}, 1)}
	c.retryFor = 30 * time.Second
	for _, opt := range opts {
		opt(&c.dialConfig)
	}
	if c.log == nil {
		c.log = slog.Default()
	}
	if c.name == "" {
		c.name = defaultName()
	}
	retry := c.retrier(c.retryFor)
	retry.quiet = c.retryFor != forever // the error will say it all
	l, err := c.dialPatiently(ctx, retry)
	if err != nil {
		return nil, public(err, false)
	}
	c.shared.Store(l)
	c.life, c.end = context.WithCancelCause(context.Background())
	c.producer = startProducer(c)
	c.close = sync.OnceValue(c.shutDown)
	return c, nil
}

func defaultName() string {
	host, err := os.Hostname()
	if err != nil {
		host = "client"
	}
	return fmt.Sprintf("%.100s-%d", host, os.Getpid())
}

// Close gives the records of [Client.ProduceAsync] five seconds to be
// acknowledged, and returns what [Client.Flush] would. Calls that are still
// running end with [ErrClosed].
func (c *Client) Close() error { return c.close() }

func (c *Client) shutDown() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = c.producer.drain(ctx) // what is left fails below, and is reported then
	c.end(ErrClosed)
	c.dialing <- struct{}{}
	c.shared.Load().close()
	<-c.dialing
	return c.producer.stop()
}

// MaxRecordBytes is the broker's limit on a record's key, value and headers together.
func (c *Client) MaxRecordBytes() int { return int(c.shared.Load().limits.RecordBytes) }

// silence is how long a connection may owe an answer before it counts as dead.
func (c *Client) silence() time.Duration { return min(max(c.retryFor, 2*time.Second), 10*time.Second) }

// bind returns a context that also ends when the client is closed.
func (c *Client) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	if c.life.Err() != nil {
		cancel(ErrClosed)
	}
	unhook := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func() { unhook(); cancel(nil) }
}

// connect returns the shared link, making one attempt to replace it if it is dead.
func (c *Client) connect(ctx context.Context) (*link, error) {
	if l := c.shared.Load(); l.alive() {
		return l, nil
	}
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
		return nil, interrupted(ctx, nil)
	}
	if c.life.Err() != nil {
		return nil, ErrClosed
	}
	if l := c.shared.Load(); l.alive() {
		return l, nil
	}
	l, err := c.dial(ctx, c.silence(), false)
	if err == nil {
		c.shared.Swap(l).close()
	}
	return l, err
}

// do makes a request on the shared link, trying for as long as patience allows.
func (c *Client) do(ctx context.Context, patience time.Duration, t wire.Type, request, reply wire.Message) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	retry, unknown := c.retrier(patience), false
	for {
		l, err := c.connect(ctx)
		if err == nil {
			if err = l.call(ctx, t, request, reply); err == nil {
				retry.succeeded()
				return nil
			}
			unknown = unknown || inDoubt(err) && changesState(t, request)
		}
		if err = retry.wait(ctx, err); err != nil {
			return public(err, unknown)
		}
	}
}

func changesState(t wire.Type, request wire.Message) bool {
	if seek, ok := request.(*wire.Seek); ok {
		return !seek.DryRun
	}
	return t == wire.TypeCreateTopic || t == wire.TypeAlterTopic || t == wire.TypeDeleteTopic || t == wire.TypeDeleteGroup
}

// signal leaves a token in a channel of capacity one.
func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
