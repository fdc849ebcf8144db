// Package group is the coordinator of one consumer group: it decides which
// member reads which partition.
//
// A Group is a state machine. It has no clock, disk, socket or goroutine: the
// caller passes in events and the time, and carries out the Decisions that come
// back. The transcripts in testdata show it at work.
//
// It keeps two answers to "whose is this partition?":
//
//   - The plan (plan.go) says who should have it. The plan is balanced again as
//     soon as a member or a partition comes or goes, and no member ever sees it.
//   - The grant (grant.go) says who has it. Grants follow the plan one partition
//     at a time, each as fast as its old owner lets go.
//
// What must stay true:
//
//   - A partition has at most one grant, and a grant's ID is never used again.
//   - A member that knows of a grant keeps it until it releases it, leaves or is
//     dropped, or until the topic is deleted.
//   - A revocation is never withdrawn, because the member's release may be on the way.
//
// The rejected design is Kafka's classic one, in which every member stops, joins
// again and waits for the slowest. Here, as in KIP-848, a partition that does
// not move never pauses.
package group

import (
	"cmp"
	"slices"
	"time"
)

// Time is the monotonic time since any fixed moment.
type Time = time.Duration

// MemberID names a member. The caller chooses it.
type MemberID uint64

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

// Spec is what a member asks for when it joins.
type Spec struct {
	Topics []string // need not exist yet
	// Session is how long the member may go without a heartbeat, and
	// ReleaseTimeout how long it may keep a revoked grant.
	Session, ReleaseTimeout time.Duration
}

// Decisions is what an event led to. Its lists are sorted by member.
type Decisions struct {
	Changed    []MemberID // members, still in the group, whose grants differ now
	Dropped    []Drop
	Rebalanced bool // the plan changed for some partition
}

// Group is one consumer group. It is not safe for concurrent use.
type Group struct {
	// Sorted slices rather than maps: the same events must lead to the same
	// decisions.
	members []*member // by id
	topics  []*topic  // by name; those that exist or have a subscriber

	lastGrant uint64
	decided   Decisions // by the event being handled
}

type topic struct {
	name   string
	slots  []*slot  // by partition index; none while the topic does not exist
	shares []*share // one for each subscriber
}

// A slot is all that the group knows of one partition.
type slot struct {
	Partition
	planned *member // who should have it; nil if the topic has no subscriber

	owner      *member // who has it, or nil
	grant      uint64
	told       bool        // the owner may have been told that it has the partition
	revocation *revocation // nil unless the owner must release it
}

// New returns a group with no members and no topics.
func New() *Group { return &Group{} }

// SetTopic records that a topic was made or has grown or, with 0 partitions,
// that it was deleted. The grants of a deleted topic vanish at once: nobody is
// waiting for them.
func (g *Group) SetTopic(now Time, topic string, partitions int32) Decisions {
	n := int(max(partitions, 0))
	if n == len(g.slots(topic)) {
		return Decisions{}
	}
	t := g.ensureTopic(topic)
	for i := len(t.slots); i < n; i++ {
		t.slots = append(t.slots, &slot{Partition: Partition{topic, int32(i)}})
	}
	for _, s := range t.slots[n:] {
		g.endGrant(s)
	}
	for _, sh := range t.shares {
		g.unplan(sh, func(s *slot) bool { return s.Index >= int32(n) })
	}
	t.slots = slices.Delete(t.slots, n, len(t.slots))
	if len(t.shares) > 0 {
		return g.rebalance(now)
	}
	// No plan has changed. A member's topics are set one by one before it joins, so this must be cheap.
	if n == 0 {
		i, _ := g.searchTopic(topic)
		g.topics = slices.Delete(g.topics, i, i+1)
	}
	return g.decisions()
}

// rebalance ends every event that changes the members or the topics.
func (g *Group) rebalance(now Time) Decisions {
	g.topics = slices.DeleteFunc(g.topics, func(t *topic) bool {
		return len(t.slots) == 0 && len(t.shares) == 0
	})
	if cap(g.topics) > 4*len(g.topics) { // a member that named a great many has left
		g.topics = append([]*topic(nil), g.topics...)
	}
	g.plan()
	for _, t := range g.topics {
		for _, s := range t.slots {
			g.followPlan(now, s)
		}
	}
	return g.decisions()
}

// decisions hands over what the current event has led to.
func (g *Group) decisions() Decisions {
	d := g.decided
	g.decided = Decisions{}
	slices.Sort(d.Changed)
	d.Changed = slices.DeleteFunc(slices.Compact(d.Changed), func(id MemberID) bool {
		return g.member(id) == nil
	})
	return d
}

func (g *Group) searchTopic(name string) (int, bool) {
	return slices.BinarySearchFunc(g.topics, name, func(t *topic, name string) int {
		return cmp.Compare(t.name, name)
	})
}

func (g *Group) ensureTopic(name string) *topic {
	i, ok := g.searchTopic(name)
	if !ok {
		g.topics = slices.Insert(g.topics, i, &topic{name: name})
	}
	return g.topics[i]
}

func (g *Group) slots(topic string) []*slot {
	if i, ok := g.searchTopic(topic); ok {
		return g.topics[i].slots
	}
	return nil
}

// owned returns p's slot if the partition exists and has an owner, or else nil.
func (g *Group) owned(p Partition) *slot {
	slots := g.slots(p.Topic)
	if p.Index < 0 || int(p.Index) >= len(slots) || slots[p.Index].owner == nil {
		return nil
	}
	return slots[p.Index]
}
