package group

// The plan is balanced when no partition could go from its member to another
// subscriber whose load is smaller by two or more. So members with the same
// topics differ by at most one.
//
// It is never drawn up from nothing. Partitions with no member go to the least
// loaded subscribers, and then the most loaded members give up one partition at
// a time, for as long as that helps. Among members with the same topics nobody
// both gives and takes, so no balanced plan lies fewer moves away.

import (
	"cmp"
	"slices"
)

// A share is a member's subscription to a topic, with the partitions of that
// topic that are planned for it.
type share struct {
	member *member
	topic  *topic
	slots  []*slot
}

// subscribe makes m's topics the named ones. It keeps its share of any topic
// that it had before.
func (g *Group) subscribe(m *member, names []string) {
	before := make(map[string]*share, len(m.shares))
	for _, sh := range m.shares {
		before[sh.topic.name] = sh
	}
	m.shares = nil
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		sh := before[name]
		delete(before, name)
		if sh == nil {
			sh = &share{member: m, topic: g.ensureTopic(name)}
			sh.topic.shares = append(sh.topic.shares, sh)
		}
		m.shares = append(m.shares, sh)
	}
	for _, sh := range before {
		g.unplan(sh, func(*slot) bool { return true })
		sh.topic.shares = slices.DeleteFunc(sh.topic.shares, func(other *share) bool { return other == sh })
	}
}

func (g *Group) plan() {
	for _, t := range g.topics {
		for _, s := range t.slots {
			if s.planned == nil && len(t.shares) > 0 {
				g.assign(t.lightest(), s)
			}
		}
	}
	// Every move lowers the sum of the squares of the loads, so this ends.
	for {
		mv, ok := g.nextMove()
		if !ok {
			return
		}
		g.unplan(mv.from, func(s *slot) bool { return s == mv.slot })
		g.assign(mv.to, mv.slot)
	}
}

type move struct {
	slot     *slot
	from, to *share
}

// nextMove returns the best move of the most loaded member that has one.
func (g *Group) nextMove() (best move, ok bool) {
	if len(g.members) == 0 {
		return move{}, false
	}
	best, ok = slices.MaxFunc(g.members, byLoad).bestMove()
	if ok {
		return best, true
	}
	// The most loaded member has nothing that a lighter one reads, but others may.
	load := slices.MinFunc(g.members, byLoad).load + 1 // a giver must have more
	for _, m := range g.members {
		if m.load <= load {
			continue
		}
		if mv, found := m.bestMove(); found {
			best, ok, load = mv, true, m.load
		}
	}
	return best, ok
}

// bestMove returns the partition that m should give up first, if giving up any
// would help.
func (m *member) bestMove() (best move, ok bool) {
	for _, from := range m.shares {
		if len(from.slots) == 0 {
			continue
		}
		to := from.topic.lightest()
		if m.load-to.member.load < 2 {
			continue
		}
		if mv := (move{from.cheapest(), from, to}); !ok || mv.better(best) {
			best, ok = mv, true
		}
	}
	return best, ok
}

// better prefers the least loaded taker, then a move that interrupts nobody, and
// then one that spreads its topic out: one topic may be far busier than another.
func (a move) better(b move) bool {
	if c := byLoad(a.to.member, b.to.member); c != 0 {
		return c < 0
	}
	if a.slot.inUse() != b.slot.inUse() {
		return b.slot.inUse()
	}
	return len(a.from.slots)-len(a.to.slots) > len(b.from.slots)-len(b.to.slots)
}

// lightest returns the share that should get the topic's next partition.
func (t *topic) lightest() *share {
	return slices.MinFunc(t.shares, func(a, b *share) int {
		return cmp.Or(byLoad(a.member, b.member), cmp.Compare(len(a.slots), len(b.slots)))
	})
}

// cheapest returns the partition that the share would miss least.
func (sh *share) cheapest() *slot {
	for _, s := range slices.Backward(sh.slots) {
		if !s.inUse() {
			return s
		}
	}
	return sh.slots[len(sh.slots)-1]
}

// inUse reports whether planning s for another member would cost a revocation.
func (s *slot) inUse() bool { return s.told && !s.revoked }

func byLoad(a, b *member) int { return cmp.Compare(a.load, b.load) }

func (g *Group) assign(sh *share, s *slot) {
	sh.slots = append(sh.slots, s)
	sh.member.load++
	s.planned = sh.member
	g.decided.Rebalanced = true
}

// unplan takes the matching partitions out of a share.
func (g *Group) unplan(sh *share, match func(*slot) bool) {
	sh.slots = slices.DeleteFunc(sh.slots, func(s *slot) bool {
		if !match(s) {
			return false
		}
		sh.member.load--
		s.planned = nil
		g.decided.Rebalanced = true
		return true
	})
}
