package weir

// UntilEnd in a group. A member knows from its own commits when its partitions
// have reached their ends, and must ask about the others'. m.mu guards m.short.

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

func (m *member) noteCommitted(cl *claim, offset int64) {
	if cl.committed = max(cl.committed, offset); !m.untilEnd {
		return
	}
	if cur := cl.cursor; cl.committed >= cur.stop {
		delete(m.short, cur.partitionID)
	} else {
		m.short[cur.partitionID] = cur.stop
	}
}

func (m *member) checkEnd() {
	if m.untilEnd && len(m.short) == 0 {
		m.stopLocked(nil)
	}
}

// watchOthers serves UntilEnd: with nothing left to do itself, the member asks
// how far the rest of the group has come.
func (m *member) watchOthers(ctx context.Context) {
	ticker := time.NewTicker(50 * time.Millisecond)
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
		if err := m.askAfterOthers(ctx); err != nil && ctx.Err() == nil {
			m.stop(err)
		}
	}
}

func (m *member) caughtUp() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, cl := range m.claims {
		if !cl.void && cl.committed < cl.cursor.stop {
			return false
		}
	}
	return m.joined
}

func (m *member) askAfterOthers(ctx context.Context) error {
	group, err := m.client.DescribeGroup(ctx, m.group)
	if err != nil {
		return err
	}
	// Afterwards, so that the commits are known to be of these very topics.
	topics, err := m.client.metadata(ctx, m.client.retryFor, &wire.Metadata{Names: m.topics})
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, topic := range topics {
		if topic.id != m.ids[topic.name] {
			return public(topicGone(topic.name), false)
		}
	}
	for _, p := range group.Partitions {
		if id := (partitionID{m.ids[p.Topic], int32(p.Partition)}); max(p.Committed, 0) >= m.ends[id] {
			delete(m.short, id)
		}
	}
	m.checkEnd()
	return nil
}
