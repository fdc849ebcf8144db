package group

// The life of a grant:
//
//	         Collect          the plan changes            Release
//	granted --------->  told  ----------------> revoked ----------> ended
//	   |                                                              ^
//	   +-------------------- the plan changes ------------------------+
//
// A grant also ends, from any state, when its member leaves or its topic is deleted. As soon as a
// grant ends, the partition is granted to the member that the plan then names.

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// Grant is a member's right to read a partition and to commit offsets for it.
type Grant struct {
	Partition Partition
	ID        uint64 // never 0, and never repeated within a Group
	Revoked   bool   // the owner must finish its work, commit and release it
}

// Grants returns a member's grants, sorted by partition.
func (g *Group) Grants(id MemberID) []Grant {
	m := g.member(id)
	if m == nil {
		return nil
	}
	grants := make([]Grant, len(m.owned))
	for i, s := range m.inOrder() {
		grants[i] = Grant{s.Partition, s.grant, s.revoked()}
	}
	return grants
}

// Collect is Grants for a caller that will pass them on to the member. A grant that was never
// collected can be taken back with no release, so a burst of joins needs no round trip for each
// join.
func (g *Group) Collect(id MemberID) []Grant {
	if m := g.member(id); m != nil {
		for _, s := range m.inOrder() {
			s.told = true
		}
	}
	return g.Grants(id)
}

// Owner returns the member that has a grant for p, if there is one.
func (g *Group) Owner(p Partition) (MemberID, bool) {
	s := g.owned(p)
	if s == nil {
		return 0, false
	}
	return s.owner.id, true
}

// Holds is the fence for commits: it reports whether grant is p's current grant and belongs to
// the member. A revoked grant holds until it is released, so that its owner can commit the last
// of its work.
func (g *Group) Holds(id MemberID, p Partition, grant uint64) bool {
	s := g.owned(p)
	return s != nil && s.owner.id == id && s.grant == grant
}

// Release ends grants that the member has stopped using, and ignores any that the member no
// longer holds. The grants need not have been revoked: a partition that the plan still gives to
// the member is granted to it afresh.
func (g *Group) Release(now Time, id MemberID, grants ...Grant) Decisions {
	for _, grant := range grants {
		if g.Holds(id, grant.Partition, grant.ID) {
			s := g.owned(grant.Partition)
			g.endGrant(s)
			g.followPlan(now, s)
		}
	}
	return g.decisions()
}

// Void gives the partitions' grants new IDs, so that a commit on its way cannot undo a seek.
// Nothing else changes. An owner that knew the old ID may still be at work, so it must release
// the new ID before the partition can move.
func (g *Group) Void(_ Time, partitions ...Partition) Decisions {
	for _, p := range partitions {
		if s := g.owned(p); s != nil {
			g.number(s)
		}
	}
	return g.decisions()
}

// followPlan brings a partition's grant as near to the plan as is safe now.
func (g *Group) followPlan(now Time, s *slot) {
	switch {
	case s.owner == s.planned:
	case s.told:
		g.revoke(now, s)
	default:
		g.endGrant(s)
		s.owner = s.planned
		if s.owner != nil {
			s.owner.owned[s] = true
			s.owner.sorted = nil
			g.number(s)
		}
	}
}

func (g *Group) number(s *slot) {
	g.lastGrant++
	s.grant = g.lastGrant
	g.changed(s.owner)
}

func (g *Group) revoke(now Time, s *slot) {
	if s.revoked() {
		return
	}
	m := s.owner
	s.revocation = &revocation{by: now + m.releaseTimeout}
	// The new revocation goes last, unless the member has shortened its release timeout.
	place := sort.Search(len(m.due), func(i int) bool { return m.due[i].by > s.revocation.by })
	m.due = slices.Insert(m.due, place, s.revocation)
	g.changed(m)
}

func (s *slot) revoked() bool { return s.revocation != nil }

func (g *Group) endGrant(s *slot) {
	m := s.owner
	if m == nil {
		return
	}
	delete(m.owned, s)
	m.sorted = nil
	if s.revoked() {
		s.revocation.over = true
	}
	for len(m.due) > 0 && m.due[0].over {
		m.due = m.due[1:]
	}
	g.changed(m)
	s.owner, s.grant, s.told, s.revocation = nil, 0, false, nil
}

func (g *Group) changed(m *member) {
	g.decided.Changed = append(g.decided.Changed, m.id)
}

// inOrder returns the slots that m owns, sorted by partition.
func (m *member) inOrder() []*slot {
	if m.sorted == nil {
		m.sorted = slices.SortedFunc(maps.Keys(m.owned), func(a, b *slot) int {
			if a.Topic != b.Topic {
				return cmp.Compare(a.Topic, b.Topic)
			}
			return cmp.Compare(a.Index, b.Index)
		})
	}
	return m.sorted
}
