package client

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// A Link is one connection, with heartbeats and with no retries. It is for a caller
// that keeps its own queues and decides for itself what to send again.
type Link struct{ cn *conn }

// A LinkDialer makes links to one broker or cluster, and remembers where it last found the leader.
type LinkDialer struct {
	client  *Client // only for its dial
	silence time.Duration
}

// NewLinkDialer uses the token, TLS and name of config. A link ends if the broker owes an
// answer and is silent for silence, or for the shorter time that a cluster is allowed.
func NewLinkDialer(addrs []string, config Config, silence time.Duration) *LinkDialer {
	config.RetryFor = silence // which bounds the hello too
	return &LinkDialer{&Client{config: config, addresses: newAddressBook(addrs)}, silence}
}

// Dial makes one attempt to connect.
func (d *LinkDialer) Dial(ctx context.Context) (*Link, error) {
	cn, err := d.client.dial(ctx, d.silence, true)
	if err != nil {
		return nil, err
	}
	cn.lendsParts.Store(true)
	return &Link{cn}, nil
}

// Welcome is what the broker said of itself.
func (l *Link) Welcome() wire.Welcome { return l.cn.limits }

// Call makes a request and waits for its answer. After an error, reply must not be read.
func (l *Link) Call(ctx context.Context, t wire.Type, request, reply wire.Message) error {
	return l.cn.call(ctx, t, request, reply)
}

// Send writes a request, whose memory is the caller's again when Send returns. onPart,
// which may be nil, gets each part of the answer and must not keep its memory. onDone is
// called exactly once. Neither may wait for the link.
func (l *Link) Send(t wire.Type, request, reply wire.Message, onPart func(body []byte) error, onDone func(error)) {
	if err := l.cn.send(t, request, &exchange{reply: reply, onPart: onPart, onDone: onDone}); err != nil {
		onDone(err)
	}
}

// Lost is closed when the link ends.
func (l *Link) Lost() <-chan struct{} { return l.cn.dead }

// Err says why the link has ended, or is nil.
func (l *Link) Err() error {
	l.cn.mu.Lock()
	defer l.cn.mu.Unlock()
	if l.cn.cause == nil {
		return nil
	}
	return l.cn.lostError(l.cn.cause, errcode.Retry)
}

// Close ends the link, and returns once every request has had its onDone.
func (l *Link) Close() { l.cn.close() }
