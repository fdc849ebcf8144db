package kafka

// SyncGroup. The assignment is the member's grants at this moment, perhaps none:
// a partition that is still with its old owner comes in a later generation.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
)

func (c *conn) syncGroup(req *kmsg.SyncGroupRequest) kmsg.Response {
	var partitions []*broker.Partition
	m, err := c.member(req.Group, req.MemberID)
	if err == nil {
		partitions, err = m.handOver(req.Generation)
	}
	return &kmsg.SyncGroupResponse{ErrorCode: c.groupCode(err), MemberAssignment: assignment(partitions)}
}

func (m *member) handOver(generation int32) (partitions []*broker.Partition, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.current(generation); err != nil {
		return nil, err
	}
	grants, err := m.Grants(true)
	for _, g := range grants {
		h, held := m.held[g.Partition]
		if !held {
			h = holding{grant: g.ID, since: generation}
		}
		h.omitted = g.Revoked || h.grant != g.ID
		if !h.omitted {
			partitions = append(partitions, g.Partition)
		}
		m.held[g.Partition] = h
	}
	return partitions, err
}

// assignment encodes partitions that are sorted by topic.
func assignment(partitions []*broker.Partition) []byte {
	var a kmsg.ConsumerMemberAssignment
	for i, p := range partitions {
		if i == 0 || p.Topic != partitions[i-1].Topic {
			a.Topics = append(a.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: p.Topic.Name})
		}
		last := &a.Topics[len(a.Topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return a.AppendTo(nil)
}
