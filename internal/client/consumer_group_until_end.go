package client

// UntilEnd in a group. A member knows from its own commits when its partitions
// have reached their ends, and must ask the broker about the other members'.

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// untilEndPoll is how often a consumer asks how far its group has come.
const untilEndPoll = 50 * time.Millisecond

// noteCommitted records that the group has committed offset in a claim's
// partition. m.mu is held.
func (m *member) noteCommitted(cl *claim, offset int64) {
	cl.committed = max(cl.committed, offset)
	if !m.opts.UntilEnd {
		return
	}
	if cur := cl.cursor; cl.committed >= cur.stop {
		delete(m.unreached, cur.partitionID)
	} else {
		m.unreached[cur.partitionID] = cur.stop
	}
}

// stopIfAtEnd ends Consume if the group has reached every end. m.mu is held.
func (m *member) stopIfAtEnd() {
	if m.opts.UntilEnd && len(m.unreached) == 0 {
		m.stopLocked(nil)
	}
}

// pollGroup asks how far the rest of the group has come, whenever the member has
// nothing left to do itself.
func (m *member) pollGroup(ctx context.Context) {
	ticker := time.NewTicker(untilEndPoll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if !m.caughtUp() {
			continue
		}
		if err := m.loadGroupCommits(ctx); err != nil && ctx.Err() == nil {
			m.stop(err)
		}
	}
}

// caughtUp reports whether the member has committed each of its partitions to the end.
func (m *member) caughtUp() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cl := range m.claims {
		if !cl.ended && cl.committed < cl.cursor.stop {
			return false
		}
	}
	return m.joined
}

// loadGroupCommits removes from m.unreached the ends that the group has reached.
func (m *member) loadGroupCommits(ctx context.Context) error {
	c := m.client
	group, err := c.DescribeGroup(ctx, m.group)
	if err != nil {
		return err
	}
	// The topics are looked up second, to prove that the commits belong to them
	// and not to topics that have replaced them.
	topics, err := c.metadata(ctx, c.config.RetryFor, &wire.Metadata{Names: m.opts.Topics})
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, topic := range topics {
		if topic.ID != m.topicIDs[topic.Name] {
			return c.public(topicGone(topic.Name), false)
		}
	}
	for _, p := range group.Partitions {
		id := partitionID{m.topicIDs[p.Topic], p.Partition}
		if max(p.Committed, 0) >= m.ends[id] {
			delete(m.unreached, id)
		}
	}
	m.stopIfAtEnd()
	return nil
}
