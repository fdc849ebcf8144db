package kafka

// Heartbeat. Only a member whose own partitions change is told to join again.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
)

func (c *conn) heartbeat(req *kmsg.HeartbeatRequest) kmsg.Response {
	var behind bool
	m, err := c.member(instanceOf(req.Group, req.InstanceID), req.MemberID)
	if err == nil {
		behind, err = m.behind(req.Generation)
	}
	if err == nil && behind {
		return &kmsg.HeartbeatResponse{ErrorCode: rebalanceInProgress}
	}
	return &kmsg.HeartbeatResponse{ErrorCode: c.groupCode(err)}
}

// behind reports whether the member has partitions to give up, or some waiting.
func (m *member) behind(generation int32) (bool, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.current(generation); err != nil {
		return false, err
	}
	for p, h := range m.held {
		h.forgotten = h.omitted
		m.held[p] = h
	}
	grants, err := m.Grants(false)
	return len(grants) != len(m.held) || slices.ContainsFunc(grants, func(g broker.Grant) bool {
		return g.Revoked || m.held[g.Partition].grant != g.ID
	}), err
}
