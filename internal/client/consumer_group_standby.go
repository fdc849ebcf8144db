package client

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// standbyNotice is how long a member has no partition before it says so. A member
// that has just joined has none until another has handed some over.
const standbyNotice = time.Second

// reportStandby logs each stretch of time in which the member has no partition,
// since an idle worker beside a backlog looks like a fault.
func (m *member) reportStandby(ctx context.Context) {
	var due <-chan time.Time
	checks := 0 // in this stretch
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.assigned:
			if m.hasGrants() {
				due, checks = nil, 0
			} else if checks == 0 && due == nil {
				due = time.After(standbyNotice)
			}
		case <-due:
			due = nil
			checks++
			switch {
			case !m.anyTopicExists(ctx):
				due = time.After(backoff(standbyNotice, time.Minute, checks))
			case !m.hasGrants():
				m.client.log.Info("this member has no partition, and stands by: each partition goes to one member. "+
					"To share single records among any number of workers, use a group with --shared (weir.Shared in Go)", "group", m.group)
			}
		}
	}
}

func (m *member) hasGrants() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.grants) > 0
}

// anyTopicExists reports false if it cannot tell.
func (m *member) anyTopicExists(ctx context.Context) bool {
	topics, err := m.client.metadata(ctx, 0, &wire.Metadata{Names: m.opts.Topics})
	return err == nil && slices.ContainsFunc(topics, func(t Topic) bool { return t.Err == nil })
}
