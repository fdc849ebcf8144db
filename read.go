package weir

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// Read yields a topic's records, each partition in order, with no group and no
// commits. Without [UntilEnd] or [Limit] it follows the topic until the loop is
// left or ctx ends: it waits for a topic that does not exist yet, and reads new
// partitions from their start.
//
// An error is the last thing yielded. It is ctx's error when ctx ends, and
// [ErrUnknownTopic] if the topic is deleted or replaced.
func (c *Client) Read(ctx context.Context, topic string, opts ...Option) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		err := c.read(ctx, []string{topic}, opts, func(msgs []Message) bool {
			for i := range msgs {
				if !yield(msgs[i], nil) {
					return false
				}
				if ctx.Err() != nil {
					break
				}
			}
			return true
		})
		if err != nil {
			yield(Message{}, err)
		}
	}
}

// ReadBatches is [Client.Read] for several topics, a batch at a time. Each batch
// is from one partition, and may be kept.
func (c *Client) ReadBatches(ctx context.Context, topics []string, opts ...Option) iter.Seq2[[]Message, error] {
	return func(yield func([]Message, error) bool) {
		if err := c.read(ctx, topics, opts, func(msgs []Message) bool { return yield(slices.Clone(msgs), nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// A reader finds the partitions that a Read covers.
type reader struct {
	*options
	client     *Client
	feed       *feed
	known      map[string]wire.FetchWatch
	unfinished int // cursors that have a stop and are short of it
}

// read passes batches to deliver, which must not keep the slice, until it returns false.
func (c *Client) read(ctx context.Context, topics []string, opts []Option, deliver func([]Message) bool) error {
	o, err := c.parseOptions(false, topics, opts)
	if err != nil {
		return err
	}
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := c.bind(ctx)
	defer cancel()

	r := &reader{options: o, client: c, feed: newFeed(c), known: map[string]wire.FetchWatch{}}
	if err := r.discover(ctx, true); err != nil {
		return readError(ctx, err)
	}
	tasks.Go(func() { r.feed.run(ctx, c.retrier(o.patience(c))) })
	if !o.untilEnd {
		tasks.Go(func() { r.feed.fail(r.follow(ctx)) })
	}
	return r.pump(ctx, deliver)
}

func (r *reader) pump(ctx context.Context, deliver func([]Message) bool) error {
	left := r.limit
	if left == 0 {
		left = never
	}
	var msgs []Message
	for left > 0 && (!r.untilEnd || r.unfinished > 0) {
		cur, err := r.feed.take()
		var gap *Gap
		if err == nil {
			msgs, gap, err = cur.read(r.feed, msgs, int(min(int64(r.batchSize), left)))
		}
		switch {
		case err != nil || ctx.Err() != nil:
			return readError(ctx, err)
		case gap != nil:
			if err := r.onGap(*gap); err != nil {
				return err
			}
		case len(msgs) > 0 && !deliver(msgs):
			return nil
		case ctx.Err() != nil: // perhaps in the middle of the last batch
			return readError(ctx, nil)
		}
		if left -= int64(len(msgs)); cur.at >= cur.stop {
			r.unfinished--
		}
		r.feed.giveBack(cur, false)
	}
	return nil
}

// readError reports the end of a context as itself, whatever it interrupted.
func readError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, nil)
	}
	return public(err, false)
}

// follow keeps up with topics that appear or grow, until something fails.
func (r *reader) follow(ctx context.Context) error {
	for {
		if len(r.known) == len(r.topics) {
			select {
			case <-r.feed.changed:
			case <-ctx.Done():
				return interrupted(ctx, nil)
			}
		}
		if err := r.discover(ctx, false); err != nil {
			return err
		}
	}
}

// discover gives a cursor to each partition that has none.
func (r *reader) discover(ctx context.Context, first bool) error {
	request := wire.Metadata{Names: r.topics}
	if !first && len(r.known) < len(r.topics) {
		request.WaitMs = 1000
	}
	topics, err := r.client.metadata(ctx, r.patience(r.client), &request)
	if err != nil {
		return err
	}
	var watch []wire.FetchWatch
	for _, topic := range topics {
		known, isKnown := r.known[topic.name]
		missing := codeOf(topic.err) == errcode.UnknownTopic
		switch {
		case isKnown && (missing || topic.err == nil && topic.id != known.Topic):
			return topicGone(topic.name)
		case missing && !r.untilEnd:
			if first {
				r.client.logWaiting(topic.name)
			}
			continue
		case topic.err != nil:
			return topic.err
		case int64(known.Partitions) < topic.settings.Partitions:
			if known, err = r.open(ctx, topic, int(known.Partitions), first); err != nil {
				return err
			}
			r.known[topic.name] = known
		}
		watch = append(watch, known)
	}
	if !r.untilEnd {
		r.feed.setWatch(watch)
	}
	return nil
}

func (c *Client) logWaiting(topic string) {
	c.log.Info("waiting for the topic to be made", "topic", topic)
}

// open makes cursors for a topic's partitions, from the nth on.
func (r *reader) open(ctx context.Context, topic topicMeta, n int, first bool) (wire.FetchWatch, error) {
	from := r.origin
	if !first {
		from = FromOffset(0) // all that they ever held is newer than this call
	}
	ranges, err := r.client.ranges(ctx, r.patience(r.client), topic.id, from)
	if err != nil {
		return wire.FetchWatch{}, err
	}
	if p := r.partition; p != nil && (*p < 0 || *p >= len(ranges)) {
		return wire.FetchWatch{}, noPartition(topic.name, *p, len(ranges))
	}
	for ; n < len(ranges); n++ {
		if r.partition != nil && *r.partition != n {
			continue
		}
		at, err := from.resolve(ranges[n])
		if err != nil {
			return wire.FetchWatch{}, err
		}
		stop := int64(never)
		if r.untilEnd {
			if stop = ranges[n].End; at < stop {
				r.unfinished++
			}
		}
		r.feed.add(newCursor(topic.name, partitionID{topic.id, int32(n)}, at, stop))
	}
	return wire.FetchWatch{Topic: topic.id, Partitions: int32(len(ranges))}, nil
}
