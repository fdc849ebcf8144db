package weir

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/client"
)

// Consume joins a group, and calls handler for each record of the partitions that
// the broker gives it. A partition's records are handled in order, one call at a
// time, and a record is committed only after handler has returned nil for it.
// After a crash some are delivered again, so handler should be idempotent.
//
// By default each batch is committed while the next is handled. A crash usually repeats the batch
// that was being handled. The handler is always less than twice [BatchSize] ahead of the commits
// being sent. See [CommitEachRecord] and [CommitEvery].
//
// A record that fails is logged and tried again after a pause, while other
// partitions go on: see [Attempts], [Backoff], [Permanent], [RetryAfter], [Outage]
// and [Stop].
//
// The handler's context is cancelled when ctx ends (but see [DrainTimeout]) or the
// partition is lost. A partition that is only being handed over lets the current
// call finish.
//
// Consume blocks until ctx ends, or [UntilEnd] or [Limit] is reached. It then commits what is
// finished, leaves the group and returns nil. It keeps running through restarts of the broker,
// and waits for topics that do not exist yet.
//
// With [Shared], the broker hands out single records, in order for each key, and each record is
// acknowledged when handler returns nil for it. The handler's context is cancelled if the
// record's lease ends. When Consume returns nil, every acknowledgement is durable, except any
// that were lost with a connection that Consume has since replaced.
func (c *Client) Consume(ctx context.Context, group string, topics []string, handler func(context.Context, Message) error, opts ...Option) error {
	return c.consume(ctx, group, topics, opts, client.Handler[Header]{
		Handle: func(ctx context.Context, msgs []client.Message[Header]) error {
			return handler(ctx, Message(msgs[0]))
		},
	})
}

// ConsumeBatches is [Client.Consume] with a handler that takes consecutive records of one
// partition, and may keep the slice. If the handler fails, other than with [Outage] or [Stop],
// those records are tried again one at a time.
//
// With [Shared], a batch is of one topic, from any of its partitions, and is no more
// than this handler's share of the records that are ready. [RetryAfter] then counts
// an attempt for each record of the batch, and delays them all.
func (c *Client) ConsumeBatches(ctx context.Context, group string, topics []string, handler func(context.Context, []Message) error, opts ...Option) error {
	return c.consume(ctx, group, topics, opts, client.Handler[Header]{
		Batched: true,
		Handle: func(ctx context.Context, msgs []client.Message[Header]) error {
			return handler(ctx, cloneMessages(msgs))
		},
	})
}

func (c *Client) consume(ctx context.Context, group string, topics []string, opts []Option, handler client.Handler[Header]) error {
	to := callConsume
	if handler.Batched {
		to = callConsumeBatches
	}
	o, err := parseOptions(to, topics, opts)
	if err != nil {
		return err
	}
	return client.Consume(ctx, c.core, group, o, handler)
}

// Permanent marks a handler's error as one that no further attempt can fix. The record is treated
// as if it had used up its [Attempts]. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return client.PermanentError{Err: err}
}

// RetryAfter, returned by a handler, is a failed attempt whose pause is d rather than
// the [Backoff]. A negative d counts as 0, and one over 10 years as 10 years. The
// attempt fails even if err is nil. In an ordered group the partition waits too.
func RetryAfter(d time.Duration, err error) error {
	return client.RetryAfterError{Delay: d, Err: err}
}

// Outage marks a handler's error as not the record's fault. The record is tried again after a
// pause, and no attempt is counted. Outage(nil) is nil.
func Outage(err error) error {
	if err == nil {
		return nil
	}
	return outageError{client.OutageError{Err: err}}
}

type outageError struct{ client.OutageError }

// Stop, returned by a handler, ends Consume, which returns err (it may be nil). The record or
// batch does not count as handled. The records before it are committed. In a shared group the
// record is ready again at once, or after the backoff if err is an [Outage].
func Stop(err error) error { return stopError{client.StopError{Err: err}} }

type stopError struct{ client.StopError }
