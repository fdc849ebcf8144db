package group

// The life of a grant:
//
//	         Collect          the plan changes            Release
//	granted --------->  told  ----------------> revoked ----------> ended
//	   |                                                              ^
//	   +-------------------- the plan changes ------------------------+
//
// It also ends, from any state, with its member or its topic. The moment it
// ends, the partition is granted to whoever the plan names then.

import (
	"cmp"
	"slices"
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
	for i, s := range m.owned {
		grants[i] = Grant{s.Partition, s.grant, s.revoked}
	}
	return grants
}

// Collect is Grants for a caller that will pass them on to the member. A grant
// that was never collected can be taken back with no release, which is how a
// burst of joins settles without a round trip for each.
func (g *Group) Collect(id MemberID) []Grant {
	if m := g.member(id); m != nil {
		for _, s := range m.owned {
			s.told = true
		}
	}
	return g.Grants(id)
}

// Holds is the fence for commits: it reports whether this is p's current grant
// and belongs to the member. A revoked grant holds until it is released, so that
// its owner can commit the last of its work.
func (g *Group) Holds(id MemberID, p Partition, grant uint64) bool {
	s := g.owned(p)
	return s != nil && s.owner.id == id && s.grant == grant
}

// Release ends grants that the member has stopped using, and ignores any that it
// no longer holds. They need not have been revoked: a partition that the plan
// still gives to the member is granted to it afresh.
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

// Void gives the partitions' grants new IDs, so that a commit on its way cannot
// undo a seek. All else stays as it was: an owner that knew the old ID may still
// be at work, so it must release the new one before the partition can move.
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
			s.owner.owned = slices.Insert(s.owner.owned, s.owner.place(s), s)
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
	if !s.revoked {
		s.revoked = true
		s.owner.due[s] = now + s.owner.releaseTimeout
		g.changed(s.owner)
	}
}

func (g *Group) endGrant(s *slot) {
	if s.owner == nil {
		return
	}
	i := s.owner.place(s)
	s.owner.owned = slices.Delete(s.owner.owned, i, i+1)
	delete(s.owner.due, s)
	g.changed(s.owner)
	s.owner, s.grant, s.told, s.revoked = nil, 0, false, false
}

func (g *Group) changed(m *member) {
	g.decided.Changed = append(g.decided.Changed, m.id)
}

// place returns where s is, or belongs, in m.owned.
func (m *member) place(s *slot) int {
	i, _ := slices.BinarySearchFunc(m.owned, s, func(a, b *slot) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return i
}
