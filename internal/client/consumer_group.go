package client

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// A groupConsumer is one call of Consume. In an ordered group it has one member at
// a time, and makes a new one whenever the membership is lost. In a shared group it
// is part of a sharedConsumer.
type groupConsumer struct {
	client *Client
	opts   *Options
	group  string

	// stopping ends with the caller's context, or by beginStopping. No handler call starts after that.
	stopping      context.Context
	beginStopping context.CancelFunc
	// drainCtx is the parent of the handlers' contexts. It ends opts.DrainTimeout after the caller's context.
	drainCtx context.Context

	// runWorker runs one worker of a member, until fetching ends. The handler is
	// inside it, so that only the workers depend on the type of a header.
	runWorker func(fetching context.Context, m *member)

	// Set by loadTopics, at the start.
	initialIDs []uint64              // the identity of each of opts.Topics, or 0 if it did not exist
	ends       map[partitionID]int64 // where UntilEnd stops

	// Guarded by the mutex of the current member, or of the sharedConsumer.
	topicIDs  map[string]uint64 // each topic's identity, when last seen
	remaining int64             // records, of opts.Limit
}

// Consume passes a group's records to handler, until ctx ends or the options say
// to stop.
func Consume[H Header](ctx context.Context, c *Client, group string, opts *Options, handler Handler[H]) error {
	if err := settings.CheckGroupName(group); err != nil {
		return c.public(err, false)
	}
	g := &groupConsumer{client: c, opts: opts, group: group, remaining: opts.Limit}
	g.runWorker = func(fetching context.Context, m *member) {
		w := &worker[H]{member: m, handler: handler}
		w.run(fetching)
	}
	ctx, cancel := c.bind(ctx)
	defer cancel()
	g.stopping, g.beginStopping = context.WithCancel(ctx)
	defer g.beginStopping()
	drainCtx, endDrain := c.outlast(ctx, opts.DrainTimeout)
	defer endDrain()
	g.drainCtx = drainCtx

	err := g.loadTopics(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		err = nil
	case err != nil:
	case opts.Shared:
		err = consumeShared(g, handler)
	default:
		err = g.run(ctx)
	}
	if err == nil && errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}

// outlast returns a context that ends d after ctx does, or when the client is closed.
func (c *Client) outlast(ctx context.Context, d time.Duration) (context.Context, func()) {
	if d == 0 {
		return ctx, func() {}
	}
	longer, cancel := c.bind(context.WithoutCancel(ctx))
	unhook := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(d):
			cancel()
		case <-longer.Done():
		}
	})
	return longer, func() {
		unhook()
		cancel()
	}
}

// loadTopics notes each topic's identity and, for UntilEnd, its ends.
func (g *groupConsumer) loadTopics(ctx context.Context) error {
	c := g.client
	topics, err := c.metadata(ctx, g.opts.retryFor(c), &wire.Metadata{Names: g.opts.Topics})
	if err != nil {
		return err
	}
	g.topicIDs = map[string]uint64{}
	g.ends = map[partitionID]int64{}
	for _, topic := range topics {
		if CodeOf(topic.Err) == errcode.UnknownTopic && !g.opts.UntilEnd {
			c.logWaitingForTopic(topic.Name)
			continue
		}
		if topic.Err != nil {
			return topic.Err
		}
		g.topicIDs[topic.Name] = topic.ID
		if g.opts.UntilEnd {
			ranges, err := c.ranges(ctx, c.config.RetryFor, topic.ID, settings.Position{Kind: settings.AtStart})
			if err != nil {
				return err
			}
			for i, r := range ranges {
				g.ends[partitionID{topic.ID, int32(i)}] = r.End
			}
		}
	}
	for _, name := range g.opts.Topics {
		g.initialIDs = append(g.initialIDs, g.topicIDs[name])
	}
	return nil
}

// run joins the group, and joins it again whenever the membership is lost.
func (g *groupConsumer) run(ctx context.Context) error {
	c := g.client
	retry := c.newRetrier(g.opts.retryFor(c))
	for {
		cn, err := c.dial(ctx, g.opts.SessionTimeout, true)
		if err == nil {
			m := newMember(g, cn)
			var stopped bool
			stopped, err = m.run(ctx, retry)
			if stopped {
				return err
			}
			if m.joined && ctx.Err() == nil && transient(err) {
				c.log.Warn("lost the group's partitions; joining again", "group", g.group, "error", err)
			}
		}
		err = retry.wait(ctx, err)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return c.public(err, false)
		}
	}
}
