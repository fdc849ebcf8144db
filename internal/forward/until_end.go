package forward

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// groupPoll is how often the group is asked how far its other members have come.
const groupPoll = 250 * time.Millisecond

// topicPoll is how often the source is asked whether its topics are still there.
const topicPoll = 2 * time.Second

// loadIdentities returns the identity of each topic that is to be forwarded.
func (f *forwarder) loadIdentities(ctx context.Context) (map[string]string, error) {
	identities := map[string]string{}
	for _, topic := range f.Topics {
		info, err := f.source.describe(ctx, topic)
		if err != nil {
			return nil, fmt.Errorf("the source: topic %q: %w", topic, err)
		}
		identities[topic] = info.identity
	}
	return identities, nil
}

// checkIdentities returns an error if a topic has been deleted, since its ends can then never be reached.
func (f *forwarder) checkIdentities(ctx context.Context, first map[string]string) error {
	now, err := f.loadIdentities(ctx)
	if err != nil {
		return err
	}
	for _, topic := range f.Topics {
		if now[topic] != first[topic] {
			return fmt.Errorf("the source: topic %q was deleted and made again before its end was forwarded", topic)
		}
	}
	return nil
}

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
	identities, err := f.loadIdentities(ctx)
	if err != nil {
		return err
	}
	if err := b.await(ctx, func() bool { return b.joined }); err != nil {
		return err
	}
	b.update(func() {
		for _, topic := range f.Topics {
			b.route(topic)
		}
	})
	for {
		waiting, cancel := context.WithTimeout(ctx, topicPoll)
		done := b.await(waiting, b.ownPartDone) == nil
		cancel()
		if err := cmp.Or(ctx.Err(), f.checkIdentities(ctx, identities)); err != nil {
			return err
		}
		if !done {
			continue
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
