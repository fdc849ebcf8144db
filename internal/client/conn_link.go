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

// DialLink makes one attempt to connect. It uses the address, token, TLS and name of
// config. The link ends if the broker owes an answer and is silent for silence.
func DialLink(ctx context.Context, config Config, silence time.Duration) (*Link, error) {
	config.RetryFor = silence // which bounds the hello too
	dialer := &Client{config: config}
	cn, err := dialer.dial(ctx, silence, true)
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
