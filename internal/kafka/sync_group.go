package kafka

// SyncGroup. The assignment is the member's grants at this moment, perhaps none:
// a partition that is still with its old owner comes in a later generation.

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
)

func (c *conn) syncGroup(req *kmsg.SyncGroupRequest) kmsg.Response {
	var grants []broker.Grant
	m, err := c.member(instanceOf(req.Group, req.InstanceID), req.MemberID)
	if err == nil {
		grants, err = m.handOver(req.Generation)
	}
	if err == nil {
		var unplaced []*broker.Partition
		unplaced, err = m.BeginClassic(c.Context(), grants)
		c.arrivals.await(m, unplaced)
	}
	if err != nil {
		return &kmsg.SyncGroupResponse{ErrorCode: c.groupCode(err), MemberAssignment: assignment(nil)}
	}
	partitions := make([]*broker.Partition, len(grants))
	for i, g := range grants {
		partitions[i] = g.Partition
	}
	return &kmsg.SyncGroupResponse{MemberAssignment: assignment(partitions)}
}

func (m *member) handOver(generation int32) (told []broker.Grant, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.current(generation); err != nil {
		return nil, err
	}
	grants, err := m.Grants(true)
	topics := m.omitAll()
	for _, g := range grants {
		h, held := m.held[g.Partition]
		if t := g.Partition.Topic; !held && slices.ContainsFunc(topics[t.Name], func(id uint64) bool { return id != t.ID }) {
			continue // until it has forgotten its place in the deleted topic of that name
		}
		if !held {
			h = holding{grant: g.ID, since: generation}
		}
		h.omitted = g.Revoked || h.grant != g.ID
		if !h.omitted {
			told = append(told, g)
		}
		m.held[g.Partition] = h
	}
	return told, err
}

// omitAll begins an assignment, which leaves out all but what is then granted. It
// returns the identities of the topics that the member holds, by name. It needs mu.
func (m *member) omitAll() (topics map[string][]uint64) {
	topics = map[string][]uint64{}
	for p, h := range m.held {
		h.omitted = true
		m.held[p] = h
		if t := p.Topic; !slices.Contains(topics[t.Name], t.ID) {
			topics[t.Name] = append(topics[t.Name], t.ID)
		}
	}
	return topics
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
