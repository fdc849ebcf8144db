package group

import (
	"cmp"
	"slices"
)

// Drop reports a member that the group has removed for missing a deadline.
type Drop struct {
	Member MemberID
	Reason Reason
}

// Reason is why a member was dropped.
type Reason int

// The deadlines that a member can miss.
const (
	SessionExpired Reason = iota + 1 // no heartbeat came in time
	ReleaseOverdue                   // it kept a revoked grant for too long
)

func (r Reason) String() string {
	switch r {
	case SessionExpired:
		return "session expired"
	case ReleaseOverdue:
		return "release overdue"
	}
	return "unknown reason"
}

type member struct {
	id                      MemberID
	session, releaseTimeout Time
	heard                   Time // its last heartbeat

	shares []*share // one for each topic that it subscribes to
	load   int      // the slots in all its shares

	owned  map[*slot]bool
	sorted []*slot // the slots of owned, sorted by partition; set to nil whenever owned changes
	// due has the revocations, earliest first. A finished revocation is removed when it reaches
	// the front, so the first in the list is always still to be released.
	due []*revocation
}

// A revocation is a grant that must be released by a certain time.
type revocation struct {
	by   Time
	over bool
}

// Join adds a member. If the member is in the group already, Join replaces the subscription and
// counts as a heartbeat.
func (g *Group) Join(now Time, id MemberID, spec Spec) Decisions {
	i, ok := g.searchMember(id)
	if !ok {
		m := &member{id: id, owned: map[*slot]bool{}}
		g.members = slices.Insert(g.members, i, m)
	}
	m := g.members[i]
	m.session, m.releaseTimeout, m.heard = spec.Session, spec.ReleaseTimeout, now
	g.subscribe(m, spec.Topics)
	return g.rebalance(now)
}

// Leave removes a member, whose partitions move at once.
func (g *Group) Leave(now Time, id MemberID) Decisions {
	if g.member(id) == nil {
		return Decisions{}
	}
	g.remove(id)
	return g.rebalance(now)
}

// Heartbeat renews a member's session, and reports whether it is a member. Only Tick ends a
// session, so a late heartbeat that arrives before the Tick still counts.
func (g *Group) Heartbeat(now Time, id MemberID) bool {
	m := g.member(id)
	if m != nil {
		m.heard = now
	}
	return m != nil
}

// Tick drops the members that have reached a deadline. It drops them all before it plans again,
// so that nothing is granted to a member that is about to go.
func (g *Group) Tick(now Time) Decisions {
	for _, m := range g.members {
		if at, reason := m.deadline(); at <= now {
			g.decided.Dropped = append(g.decided.Dropped, Drop{m.id, reason})
		}
	}
	if len(g.decided.Dropped) == 0 {
		return Decisions{}
	}
	for _, drop := range g.decided.Dropped {
		g.remove(drop.Member)
	}
	return g.rebalance(now)
}

// Deadline returns when Tick next has work, or false if the group is empty. Any
// event that returns Decisions may bring it forward.
func (g *Group) Deadline() (Time, bool) {
	var first Time
	for i, m := range g.members {
		if at, _ := m.deadline(); i == 0 || at < first {
			first = at
		}
	}
	return first, len(g.members) > 0
}

// Members returns the members, sorted.
func (g *Group) Members() []MemberID {
	ids := make([]MemberID, len(g.members))
	for i, m := range g.members {
		ids[i] = m.id
	}
	return ids
}

// deadline returns when m will be dropped if it does nothing, and why.
func (m *member) deadline() (Time, Reason) {
	at := m.heard + m.session
	if len(m.due) > 0 && m.due[0].by < at {
		return m.due[0].by, ReleaseOverdue
	}
	return at, SessionExpired
}

func (g *Group) remove(id MemberID) {
	i, _ := g.searchMember(id)
	m := g.members[i]
	g.subscribe(m, nil)
	for s := range m.owned {
		g.endGrant(s)
	}
	g.members = slices.Delete(g.members, i, i+1)
}

func (g *Group) searchMember(id MemberID) (int, bool) {
	return slices.BinarySearchFunc(g.members, id, func(m *member, id MemberID) int {
		return cmp.Compare(m.id, id)
	})
}

func (g *Group) member(id MemberID) *member {
	if i, ok := g.searchMember(id); ok {
		return g.members[i]
	}
	return nil
}
