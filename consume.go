package weir

import (
	"context"

	"github.com/weirmq/weir/internal/client"
)

// Consume joins a group, and calls handler for each record of the partitions that
// the broker gives it. A partition's records are handled in order, one call at a
// time, and a record is committed only after handler has returned nil for it.
// After a crash some are delivered again, so handler should be idempotent.
//
// By default each batch is committed while the next is handled. A crash usually
// repeats the batch in hand; the handler never gets twice [BatchSize] ahead of the
// commits being sent. See [CommitEachRecord] and [CommitEvery].
//
// A record that fails is logged and tried again after a pause, while other
// partitions go on: see [Attempts], [Backoff], [Outage] and [Stop].
//
// The handler's context is cancelled when ctx ends or the partition is lost. A
// partition that is only being handed over lets the current call finish.
//
// Consume blocks until ctx ends, or [UntilEnd] or [Limit] is reached. It then
// commits what is finished, leaves the group and returns nil. It outlasts restarts
// of the broker, and waits for topics that do not exist yet.
func (c *Client) Consume(ctx context.Context, group string, topics []string, handler func(context.Context, Message) error, opts ...Option) error {
	return c.consume(ctx, group, topics, opts, client.Handler[Header]{
		Handle: func(ctx context.Context, msgs []client.Message[Header]) error {
			return handler(ctx, Message(msgs[0]))
		},
	})
}

// ConsumeBatches is [Client.Consume] with a handler that takes consecutive records
// of one partition, and may keep the slice. If it fails, other than with [Outage]
// or [Stop], those records are tried again one at a time.
func (c *Client) ConsumeBatches(ctx context.Context, group string, topics []string, handler func(context.Context, []Message) error, opts ...Option) error {
	return c.consume(ctx, group, topics, opts, client.Handler[Header]{
		Batched: true,
		Handle: func(ctx context.Context, msgs []client.Message[Header]) error {
			return handler(ctx, cloneMessages(msgs))
		},
	})
}

func (c *Client) consume(ctx context.Context, group string, topics []string, opts []Option, handler client.Handler[Header]) error {
	o, err := parseOptions(true, topics, opts)
	if err != nil {
		return err
	}
	return client.Consume(ctx, c.core, group, o, handler)
}

// Outage marks a handler's error as no fault of the record's: it is tried again
// after a pause, and no attempt is counted. Outage(nil) is nil.
func Outage(err error) error {
	if err == nil {
		return nil
	}
	return outageError{client.OutageError{Err: err}}
}

type outageError struct{ client.OutageError }

// Stop, returned by a handler, ends Consume, which returns err (it may be nil).
// The record or batch does not count as handled. What came before is committed.
func Stop(err error) error { return stopError{client.StopError{Err: err}} }

type stopError struct{ client.StopError }
