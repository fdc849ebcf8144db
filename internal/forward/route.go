package forward

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A route leads one topic of the source to its topic at the destination.
type route struct {
	topic string // at the source
	bytes int    // of the backlog

	// stale says that the destination's topic must be looked up, at first or again. No
	// batch is cut meanwhile, and the lookup waits until the old batches have their
	// results, so that a track which changes lanes keeps its order.
	stale   bool
	lanes   []*lane
	waiting []*run // read before there were lanes
}

// route returns a topic's route, which it adds if need be. b.mu is held.
func (b *backlog) route(topic string) *route {
	for _, r := range b.routes {
		if r.topic == topic {
			return r
		}
	}
	r := &route{topic: topic, stale: true}
	b.routes = append(b.routes, r)
	return r
}

// queueOf returns the queue in which a track's runs wait.
func (r *route) queueOf(t *track) *[]*run {
	if len(r.lanes) == 0 {
		return &r.waiting
	}
	return &r.lanes[int(t.index)%len(r.lanes)].queue
}

func (r *route) busy() bool { return slices.ContainsFunc(r.lanes, (*lane).busy) }

// lead gives the route new lanes, and moves the runs that wait into them.
func (r *route) lead(to topicInfo) {
	runs := r.waiting
	for _, l := range r.lanes {
		runs = append(runs, l.queue...)
	}
	r.stale = false
	r.waiting = nil
	r.lanes = make([]*lane, to.partitions)
	for i := range r.lanes {
		r.lanes[i] = newLane(r, to, int32(i))
	}
	for _, queued := range runs {
		queue := r.queueOf(queued.track)
		*queue = append(*queue, queued)
	}
}

// resolveRoutes looks up each route that is stale, until ctx ends.
func (f *forwarder) resolveRoutes(ctx context.Context) error {
	b := f.backlog
	for {
		var r *route
		err := b.await(ctx, func() bool {
			i := slices.IndexFunc(b.routes, func(r *route) bool { return r.stale && !r.busy() })
			if i >= 0 {
				r = b.routes[i]
			}
			return r != nil
		})
		if err != nil {
			return err
		}
		to, err := f.lookUp(ctx, r.topic)
		if err != nil {
			return err
		}
		f.note.printf("forwarding topic %q to %q at %s (partitions: %d)", r.topic, to.name, f.To.Address, to.partitions)
		b.update(func() { r.lead(to) })
	}
}

// lookUp finds or makes the destination's topic for a topic of the source.
func (f *forwarder) lookUp(ctx context.Context, topic string) (topicInfo, error) {
	from, err := f.source.describe(ctx, topic)
	if errors.Is(err, errNoTopic) { // it was deleted, but some of its records may still be here
		from = topicInfo{name: topic, partitions: 1}
	} else if err != nil {
		return topicInfo{}, fmt.Errorf("the source: topic %q: %w", topic, err)
	}
	to, err := f.destination.ensure(ctx, f.Prefix+topic, from.partitions)
	if err != nil {
		return topicInfo{}, fmt.Errorf("the destination: topic %q: %w", f.Prefix+topic, err)
	}
	if f.same(ctx, from, to) {
		return topicInfo{}, fmt.Errorf("cannot forward topic %q into itself: %s and %s are the same broker; give a --prefix",
			topic, f.From.Address, f.To.Address)
	}
	return to, nil
}

// same reports whether a topic of the source is also the destination's, however the addresses are spelled.
func (f *forwarder) same(ctx context.Context, from, to topicInfo) bool {
	switch {
	case from.name != to.name:
		return false
	case f.From.String() == f.To.String():
		return true
	case from.identity != "" && to.identity != "":
		return from.identity == to.identity
	}
	// Weir's Kafka listener gives a topic no identity. But this forwarder is in the
	// source's group by now, so it can look for itself in the destination's.
	group, err := f.destination.group(ctx, f.Group)
	if err != nil { // the token may not see groups
		return false
	}
	return slices.ContainsFunc(group.members, func(member string) bool { return strings.HasPrefix(member, f.Name) })
}
