package group

// The plan is balanced when no partition could go from its member to another
// subscriber whose load is smaller by two or more. So members with the same
// topics differ by at most one.
//
// The plan is never made from scratch. Partitions with no member go to the least loaded
// subscribers, and then the most loaded members give up one partition at a time, for as long as
// that helps (level.go). Among members with the same topics nobody both gives and takes, so no
// balanced plan could be reached in fewer moves.

import (
	"cmp"
	"container/heap"
	"slices"
)

// A share is a member's subscription to a topic, with the partitions of that
// topic that are planned for it.
type share struct {
	member *member
	topic  *topic
	slots  []*slot
}

// subscribe sets m's topics to the named ones. m keeps its share of any topic that it had before.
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
		g.placeUnplanned(t)
	}
	// Every move lowers the sum of the squares of the loads, so this loop ends.
	for g.level() {
	}
}

// placeUnplanned gives each of a topic's partitions that has no member to the lightest subscriber.
func (g *Group) placeUnplanned(t *topic) {
	var takers *shareHeap
	for _, s := range t.slots {
		if s.planned != nil || len(t.shares) == 0 {
			continue
		}
		if takers == nil {
			takers = newShareHeap(t.shares)
		}
		g.assign(takers.lightest(), s)
		heap.Fix(takers, 0)
	}
}

// lightest returns the share that should get the topic's next partition.
func (t *topic) lightest() *share { return slices.MinFunc(t.shares, byNeed) }

// byNeed puts first the share of the least loaded member, and among those the smallest share.
func byNeed(a, b *share) int {
	return cmp.Or(byLoad(a.member, b.member), cmp.Compare(len(a.slots), len(b.slots)))
}

func byLoad(a, b *member) int { return cmp.Compare(a.load, b.load) }

// A shareHeap finds the same share as topic.lightest, for a caller that asks many times.
type shareHeap struct {
	shares []*share
	places []int // in shares
}

func newShareHeap(shares []*share) *shareHeap {
	h := &shareHeap{shares, make([]int, len(shares))}
	for i := range h.places {
		h.places[i] = i
	}
	heap.Init(h)
	return h
}

func (h *shareHeap) lightest() *share { return h.shares[h.places[0]] }

func (h *shareHeap) Len() int      { return len(h.places) }
func (h *shareHeap) Swap(i, j int) { h.places[i], h.places[j] = h.places[j], h.places[i] }
func (h *shareHeap) Push(any)      { panic("group: a shareHeap never grows") }
func (h *shareHeap) Pop() any      { panic("group: a shareHeap never shrinks") }

func (h *shareHeap) Less(i, j int) bool {
	a, b := h.places[i], h.places[j]
	return cmp.Or(byNeed(h.shares[a], h.shares[b]), cmp.Compare(a, b)) < 0
}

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
