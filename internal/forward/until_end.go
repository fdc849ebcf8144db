package forward

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// groupPoll is how often the group is asked how far its other members have come.
const groupPoll = 250 * time.Millisecond

// loadExtents returns the extent of every partition that is to be forwarded.
func (f *forwarder) loadExtents(ctx context.Context) (map[partition]extent, error) {
	all := map[partition]extent{}
	for _, topic := range f.Topics {
		extents, err := f.source.extents(ctx, topic)
		if err != nil {
			return nil, fmt.Errorf("the source: topic %q: %w", topic, err)
		}
		for i, e := range extents {
			all[partition{topic, int32(i)}] = e
		}
	}
	return all, nil
}

// awaitEnds returns once the group has committed up to the end of every extent, and
// every topic exists at the destination.
func (f *forwarder) awaitEnds(ctx context.Context, extents map[partition]extent) error {
	b := f.backlog
	if err := b.await(ctx, func() bool { return b.joined }); err != nil {
		return err
	}
	b.update(func() {
		for _, topic := range f.Topics {
			b.route(topic)
		}
	})
	for {
		if err := b.await(ctx, b.ownPartDone); err != nil {
			return err
		}
		group, err := f.source.group(ctx, f.Group)
		if err != nil {
			return fmt.Errorf("the source: group %q: %w", f.Group, err)
		}
		if reached(group, extents) {
			return nil
		}
		if err := sleep(ctx, groupPoll); err != nil {
			return err
		}
	}
}

// ownPartDone reports whether this member has nothing left to do for now. b.mu is held.
func (b *backlog) ownPartDone() bool {
	for _, t := range b.tracks {
		if t.held && t.committed < t.stop {
			return false
		}
	}
	return !slices.ContainsFunc(b.routes, func(r *route) bool { return r.stale })
}

func reached(group groupInfo, extents map[partition]extent) bool {
	for p, e := range extents {
		if e.start < e.end && group.commits[p] < e.end {
			return false
		}
	}
	return true
}
