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
	"maps"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
)

// member is a Kafka consumer in a group. It lives by its session, on any connection.
type member struct {
	*broker.Member
	id       string // only the member knows it
	instance instance

	mu         sync.Mutex // guards the rest; never held while waiting for the disk
	reader     string     // its broker.ReaderName
	topics     []string
	replaced   bool // by another with its instance id
	generation int32
	held       map[*broker.Partition]holding
}

func newMember(joined *broker.Member, i instance, spec broker.MemberSpec) *member {
	m := &member{Member: joined, id: joined.Name + "-" + rand.Text(), instance: i}
	m.remember(spec)
	return m
}

// remember keeps what the member has said of itself on joining.
func (m *member) remember(spec broker.MemberSpec) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reader, m.topics = broker.ReaderName(spec.Client, spec.Addr), spec.Topics
}

// subscribesTo needs mu.
func (m *member) subscribesTo(topic string) bool { return slices.Contains(m.topics, topic) }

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
	staticJoins sync.Mutex // held for a static member's join, so that no two take one name

	mu         sync.Mutex
	byID       map[string]*member
	byInstance map[instance]*member // the static ones
	live       int                  // how many were left by the last sweep
	joining    int                  // places that are kept for joins under way
}

// join adds a member, unless there are limit already.
func (ms *members) join(b *broker.Broker, i instance, spec broker.MemberSpec, limit int) (*member, error) {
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
	m := newMember(joined, i, spec)
	ms.add(m)
	return m, nil
}

// add needs mu.
func (ms *members) add(m *member) {
	ms.byID[m.id] = m
	if m.instance.id != "" {
		ms.byInstance[m.instance] = m
	}
}

func (ms *members) list() []*member {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return slices.Collect(maps.Values(ms.byID))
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
	old := ms.byID
	ms.byID, ms.byInstance = map[string]*member{}, map[instance]*member{}
	for _, m := range old {
		if !m.Ended() {
			ms.add(m)
		}
	}
	ms.live = len(ms.byID)
}

// member finds the member that a request comes from, which counts as a heartbeat.
func (c *conn) member(i instance, id string) (*member, error) {
	if err := c.need(access.Consume); err != nil {
		return nil, err
	}
	c.members.mu.Lock()
	m := c.members.byID[id]
	c.members.mu.Unlock()
	if static := c.members.static(i); static != nil && static != m {
		return nil, i.fenced()
	}
	if m == nil || m.instance.group != i.group {
		return nil, errcode.New(errcode.MemberDropped, "group %.200q has no such member", i.group)
	}
	return m, m.Heartbeat()
}

// current returns an error unless generation is the member's latest. It needs mu.
func (m *member) current(generation int32) error {
	if m.replaced {
		return m.instance.fenced()
	}
	if generation != m.generation {
		return refuse(illegalGeneration, "member %s is in generation %d, not %d", m.Name, m.generation, generation)
	}
	return nil
}
