package weir

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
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
	return c.consume(ctx, &consumer{group: group, handle: func(ctx context.Context, msgs []Message) error {
		return handler(ctx, msgs[0])
	}}, topics, opts)
}

// ConsumeBatches is [Client.Consume] with a handler that takes consecutive records
// of one partition, and may keep the slice. If it fails, other than with [Outage]
// or [Stop], those records are tried again one at a time.
func (c *Client) ConsumeBatches(ctx context.Context, group string, topics []string, handler func(context.Context, []Message) error, opts ...Option) error {
	return c.consume(ctx, &consumer{group: group, batched: true, handle: func(ctx context.Context, msgs []Message) error {
		return handler(ctx, slices.Clone(msgs))
	}}, topics, opts)
}

// Outage marks a handler's error as no fault of the record's: it is tried again
// after a pause, and no attempt is counted. Outage(nil) is nil.
func Outage(err error) error {
	if err == nil {
		return nil
	}
	return outageError{err}
}

type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// Stop, returned by a handler, ends Consume, which returns err (it may be nil).
// The record or batch does not count as handled. What came before is committed.
func Stop(err error) error { return stopError{err} }

type stopError struct{ err error }

func (e stopError) Unwrap() error { return e.err }

func (e stopError) Error() string {
	if e.err == nil {
		return "the handler stopped the consumer"
	}
	return e.err.Error()
}

// A consumer is one call of Consume. It outlives its memberships (member.go),
// of which it has one at a time, and whose mutex guards what changes here.
type consumer struct {
	*options
	client  *Client
	group   string
	batched bool
	handle  func(context.Context, []Message) error

	surveyed []uint64 // the identity of each of topics at the start, or 0

	ids  map[string]uint64     // each topic's identity, when last seen
	left int64                 // of the limit
	ends map[partitionID]int64 // where UntilEnd stops
}

func (c *Client) consume(ctx context.Context, k *consumer, topics []string, opts []Option) (err error) {
	if k.options, err = c.parseOptions(true, topics, opts); err != nil {
		return err
	}
	if err := settings.CheckGroupName(k.group); err != nil {
		return public(err, false)
	}
	k.client, k.left = c, k.limit
	ctx, cancel := c.bind(ctx)
	defer cancel()

	if err = k.survey(ctx); err == nil {
		err = k.run(ctx)
	} else if ctx.Err() != nil {
		err = nil
	}
	if err == nil && errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}

// survey notes each topic's identity and, for UntilEnd, its ends.
func (k *consumer) survey(ctx context.Context) error {
	c := k.client
	topics, err := c.metadata(ctx, k.patience(c), &wire.Metadata{Names: k.topics})
	if err != nil {
		return err
	}
	k.ids, k.ends = map[string]uint64{}, map[partitionID]int64{}
	for _, topic := range topics {
		if codeOf(topic.err) == errcode.UnknownTopic && !k.untilEnd {
			c.logWaiting(topic.name)
			continue
		}
		if topic.err != nil {
			return topic.err
		}
		if k.ids[topic.name] = topic.id; k.untilEnd {
			ranges, err := c.ranges(ctx, c.retryFor, topic.id, FromStart())
			if err != nil {
				return err
			}
			for i, r := range ranges {
				k.ends[partitionID{topic.id, int32(i)}] = r.End
			}
		}
	}
	for _, name := range k.topics {
		k.surveyed = append(k.surveyed, k.ids[name])
	}
	return nil
}

// run joins the group, and joins it again whenever the membership is lost.
func (k *consumer) run(ctx context.Context) error {
	c := k.client
	retry := c.retrier(k.patience(c))
	for {
		l, err := c.dial(ctx, k.session, true)
		if err == nil {
			m := newMember(k, l)
			var finished bool
			if finished, err = m.run(ctx, retry); finished {
				return err
			}
			if m.joined && ctx.Err() == nil && transient(err) {
				c.log.Warn("lost the group's partitions; joining again", "group", k.group, "error", err)
			}
		}
		if err = retry.wait(ctx, err); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return public(err, false)
		}
	}
}
