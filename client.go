package weir

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/weirmq/weir/internal/client"
)

// DefaultAddr is where `weir serve` listens unless told otherwise.
const DefaultAddr = "127.0.0.1:7420"

// Client talks to one broker, or to one cluster. It is safe for concurrent use.
//
// Produces and administration share one connection. Each Read has one more, and
// each Consume has two, so that neither records nor a full disk can delay a
// member's heartbeats.
type Client struct {
	_    [0]func() // keeps the type incomparable, so that it may gain any field
	core *client.Client
}

func init() {
	client.Of = func(public any) *client.Client { return public.(*Client).core }
}

// A DialOption changes how a [Client] connects.
type DialOption func(*dialConfig)

type dialConfig struct {
	token    *func() string // a pointer keeps this type comparable, as it was when released
	tls      *tls.Config
	retryFor time.Duration
	log      *slog.Logger
	name     string
}

// Token is the secret that `weir token create` printed.
func Token(token string) DialOption { return TokenFunc(func() string { return token }) }

// TokenFunc is [Token] for a secret that may be rotated. token is called for each
// new connection, from any goroutine.
func TokenFunc(token func() string) DialOption { return func(c *dialConfig) { c.token = &token } }

// TLS encrypts every connection. An empty config trusts the system's roots, and
// nil means no TLS.
func TLS(config *tls.Config) DialOption { return func(c *dialConfig) { c.tls = config } }

// RetryFor is how long a call keeps trying while the broker is away or a topic
// is full. The default is 30 seconds. A Read or Consume without [UntilEnd] tries
// for ever.
func RetryFor(d time.Duration) DialOption { return func(c *dialConfig) { c.retryFor = d } }

// Logger sets the logger for outages, gaps and failed records. The default is [slog.Default].
func Logger(l *slog.Logger) DialOption { return func(c *dialConfig) { c.log = l } }

// Name is shown as the owner of this client's partitions. The default is the
// host's name and the process id.
func Name(name string) DialOption { return func(c *dialConfig) { c.name = name } }

// Dial connects to the broker at addr, a host and a port. It keeps trying until
// ctx ends or [RetryFor] passes, but a bad token or certificate fails at once.
// Once Dial has returned, ctx no longer matters.
//
// For a cluster, addr lists its nodes with commas between them, as in
// "host1:7420,host2:7420,host3:7420". Any live node will do. The client finds the
// leader, and finds the next leader when that one stops or goes silent. Once it
// has reached a cluster, it refuses any address in the list that answers as
// another cluster or as a broker on one machine.
func Dial(ctx context.Context, addr string, opts ...DialOption) (*Client, error) {
	config := dialConfig{token: new(func() string), retryFor: 30 * time.Second}
	for _, opt := range opts {
		opt(&config)
	}
	core, err := client.Dial(ctx, client.Config{
		Addr:        addr,
		Token:       *config.token,
		TLS:         config.tls,
		RetryFor:    config.retryFor,
		Logger:      config.log,
		Name:        config.name,
		ExampleAddr: DefaultAddr,
		WrapError:   public,
	})
	if err != nil {
		return nil, err
	}
	return &Client{core: core}, nil
}

// Close gives the records of [Client.ProduceAsync] five seconds to be acknowledged, and returns
// the error that [Client.Flush] would return. Calls that are still running end with [ErrClosed].
func (c *Client) Close() error { return c.core.Close() }
