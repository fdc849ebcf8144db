package client

import (
	"context"
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// A directConsumer is one call of Read. It has no group, so it finds its
// partitions itself.
type directConsumer struct {
	client     *Client
	opts       *Options
	fetcher    *fetcher
	known      map[string]wire.FetchWatch // each topic's identity and partitions, by name
	unfinished int                        // cursors that have a stop and are short of it
}

// Read passes batches of messages to deliver, until deliver returns false, ctx
// ends, or the options say to stop. deliver must not keep the slice.
func Read[H Header](ctx context.Context, c *Client, opts *Options, deliver func([]Message[H]) bool) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := c.bind(ctx)
	defer cancel()

	d := &directConsumer{client: c, opts: opts, fetcher: newFetcher(c), known: map[string]wire.FetchWatch{}}
	if err := d.discover(ctx, true); err != nil {
		return d.readError(ctx, err)
	}
	tasks.Go(func() { d.fetcher.run(ctx, c.newRetrier(opts.retryFor(c))) })
	if !opts.UntilEnd {
		tasks.Go(func() { d.fetcher.fail(d.followTopics(ctx)) })
	}
	return deliverLoop(ctx, d, deliver)
}

// deliverLoop reads the cursors as they become ready, a batch from each in turn.
func deliverLoop[H Header](ctx context.Context, d *directConsumer, deliver func([]Message[H]) bool) error {
	remaining := d.opts.Limit
	if remaining == 0 {
		remaining = unbounded
	}
	var msgs []Message[H]
	for remaining > 0 && (!d.opts.UntilEnd || d.unfinished > 0) {
		cur, err := d.fetcher.take()
		var gap *Gap
		if err == nil {
			msgs, gap, err = readCursor(d.fetcher, cur, msgs, int(min(int64(d.opts.BatchSize), remaining)))
		}
		switch {
		case err != nil || ctx.Err() != nil:
			return d.readError(ctx, err)
		case gap != nil:
			if err := d.opts.reportGap(d.client, *gap); err != nil {
				return err
			}
		case len(msgs) > 0 && !deliver(msgs):
			return nil
		case ctx.Err() != nil: // deliver may have stopped in the middle of the batch
			return d.readError(ctx, nil)
		}
		remaining -= int64(len(msgs))
		if cur.position >= cur.stop {
			d.unfinished--
		}
		d.fetcher.putBack(cur, false)
	}
	return nil
}

// readError is what Read returns after err. If ctx has ended, that is the
// context's error, whatever it interrupted.
func (d *directConsumer) readError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, nil)
	}
	return d.client.public(err, false)
}

// followTopics keeps up with topics that appear or grow, until something fails.
func (d *directConsumer) followTopics(ctx context.Context) error {
	for {
		if len(d.known) == len(d.opts.Topics) {
			select {
			case <-d.fetcher.topicChanged:
			case <-ctx.Done():
				return interrupted(ctx, nil)
			}
		}
		if err := d.discover(ctx, false); err != nil {
			return err
		}
	}
}

// discover gives a cursor to each partition that has none. first says that the
// Read is just starting.
func (d *directConsumer) discover(ctx context.Context, first bool) error {
	request := wire.Metadata{Names: d.opts.Topics}
	if !first && len(d.known) < len(d.opts.Topics) {
		request.WaitMs = 1000
	}
	topics, err := d.client.metadata(ctx, d.opts.retryFor(d.client), &request)
	if err != nil {
		return err
	}
	var watch []wire.FetchWatch
	for _, topic := range topics {
		known, isKnown := d.known[topic.Name]
		missing := CodeOf(topic.Err) == errcode.UnknownTopic
		switch {
		case isKnown && (missing || topic.Err == nil && topic.ID != known.Topic):
			return topicGone(topic.Name)
		case missing && !d.opts.UntilEnd:
			if first {
				d.client.logWaitingForTopic(topic.Name)
			}
			continue
		case topic.Err != nil:
			return topic.Err
		case int64(known.Partitions) < topic.Settings.Partitions:
			known, err = d.addCursors(ctx, topic, int(known.Partitions), first)
			if err != nil {
				return err
			}
			d.known[topic.Name] = known
		}
		watch = append(watch, known)
	}
	if !d.opts.UntilEnd {
		d.fetcher.setWatch(watch)
	}
	return nil
}

// addCursors makes cursors for a topic's partitions, from the nth on.
func (d *directConsumer) addCursors(ctx context.Context, topic Topic, n int, first bool) (wire.FetchWatch, error) {
	from := d.opts.From
	if !first {
		// These partitions were made after the Read began, so all their records are new.
		from = settings.Position{Kind: settings.AtOffset, Value: 0}
	}
	ranges, err := d.client.ranges(ctx, d.opts.retryFor(d.client), topic.ID, from)
	if err != nil {
		return wire.FetchWatch{}, err
	}
	only := d.opts.Partition
	if only != nil && (*only < 0 || *only >= len(ranges)) {
		return wire.FetchWatch{}, noPartition(topic.Name, *only, len(ranges))
	}
	untils := ranges
	if d.opts.Until != nil {
		untils, err = d.client.ranges(ctx, d.opts.retryFor(d.client), topic.ID, *d.opts.Until)
		if err != nil {
			return wire.FetchWatch{}, err
		}
	}
	if len(untils) < len(ranges) { // only a restored or a faulty broker loses partitions
		return wire.FetchWatch{}, topicGone(topic.Name)
	}
	for ; n < len(ranges); n++ {
		if only != nil && *only != n {
			continue
		}
		start, err := startOffset(from, ranges[n])
		if err != nil {
			return wire.FetchWatch{}, err
		}
		stop, err := d.stopOffset(ranges[n].End, untils[n])
		if err != nil {
			return wire.FetchWatch{}, err
		}
		if d.opts.UntilEnd && start < stop {
			d.unfinished++
		}
		d.fetcher.add(newCursor(topic.Name, partitionID{topic.ID, int32(n)}, start, stop))
	}
	return wire.FetchWatch{Topic: topic.ID, Partitions: int32(len(ranges))}, nil
}

// startOffset is where to begin reading a partition. An offset that has expired
// stays as it was asked for, so that the reader is told of the gap.
func startOffset(from settings.Position, r wire.Range) (int64, error) {
	if from.Kind == settings.AtOffset && from.Value < r.Start {
		return from.Value, nil
	}
	if r.Err != nil {
		return 0, r.Err
	}
	return r.At, nil
}

// stopOffset is the first offset not to read in a partition that ends at end.
// until says where the option Until lies in that partition, if the option is given.
func (d *directConsumer) stopOffset(end int64, until wire.Range) (int64, error) {
	place := d.opts.Until
	switch {
	case !d.opts.UntilEnd:
		return unbounded, nil
	case place == nil:
		return end, nil
	case place.Kind == settings.AtOffset: // which need not be in range
		return min(place.Value, end), nil
	case until.Err != nil:
		return 0, until.Err
	}
	return min(until.At, end), nil
}
