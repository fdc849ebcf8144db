package kafka

// Kafka's classic group protocol, on Weir's coordinator.
//
// In Kafka all members join again at once, and one of them, the leader, assigns
// the partitions. Here no member is ever told that it leads, so each takes what
// SyncGroup gives it, and each has generations of its own:
//
//	Heartbeat  "rebalance in progress" while what it holds differs from its grants
//	JoinGroup  it has stopped reading all that it does not claim: release what must go
//	SyncGroup  hand over its grants, but for those that it must give up
//
// An eager member claims nothing, and a cooperative one is back at once without
// what SyncGroup left out. Either way a partition moves only after its owner has
// let go, and members of Weir's own protocol can be in the same group.

import (
	"crypto/rand"
	"sync"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
)

// member is a Kafka consumer in a group. It lives by its session, on any connection.
type member struct {
	*broker.Member
	id, group string // only the member knows its id

	mu         sync.Mutex // guards the rest; never held while waiting for the disk
	generation int32
	held       map[*broker.Partition]holding
}

// holding is a partition that a member believes to be its own.
type holding struct {
	grant uint64 // as it was told; a seek renumbers the grant, and so fences the member
	since int32  // the generation in which it was told
	// After a seek a member must forget its position, and some clients do so only
	// when an assignment leaves the partition out. They may drop an assignment
	// unread, so it counts once a heartbeat has followed it.
	omitted, forgotten bool
}

// members finds a member by its id.
type members struct {
	mu      sync.Mutex
	byID    map[string]*member
	live    int // how many were left by the last sweep
	joining int // places that are kept for joins under way
}

// join adds a member, unless there are limit already.
func (ms *members) join(b *broker.Broker, spec broker.MemberSpec, limit int) (*member, error) {
	if err := ms.reserve(limit); err != nil {
		return nil, err
	}
	joined, err := b.Join(spec) // without mu, which every group's heartbeats need
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.joining--
	if err != nil {
		return nil, err
	}
	m := &member{Member: joined, id: joined.Name + "-" + rand.Text(), group: spec.Group}
	ms.byID[m.id] = m
	return m, nil
}

// reserve keeps a place for a member that is about to join.
func (ms *members) reserve(limit int) error {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if len(ms.byID)+ms.joining >= min(2*ms.live, limit) {
		ms.sweep()
	}
	if len(ms.byID)+ms.joining >= limit {
		return errcode.New(errcode.Limit, "the broker has %d Kafka members, as many as its max-connections", limit)
	}
	ms.joining++
	return nil
}

// sweep forgets the members that have left or been dropped.
func (ms *members) sweep() {
	live := map[string]*member{}
	for id, m := range ms.byID {
		if !m.Ended() {
			live[id] = m
		}
	}
	ms.byID, ms.live = live, len(live)
}

// member finds the member that a request comes from, which counts as a heartbeat.
func (c *conn) member(group, id string) (*member, error) {
	if err := c.need(access.Consume); err != nil {
		return nil, err
	}
	c.members.mu.Lock()
	m := c.members.byID[id]
	c.members.mu.Unlock()
	if m == nil || m.group != group {
		return nil, errcode.New(errcode.MemberDropped, "group %.200q has no such member", group)
	}
	return m, m.Heartbeat()
}

// current returns an error unless generation is the member's latest. It needs mu.
func (m *member) current(generation int32) error {
	if generation != m.generation {
		return refuse(illegalGeneration, "member %s is in generation %d, not %d", m.Name, m.generation, generation)
	}
	return nil
}
