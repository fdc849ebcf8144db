package group

// Levelling moves planned partitions from the most loaded members to lighter ones.
// A move costs the same however many partitions and topics its giver has, so a
// rebalance costs about as much as it moves.

import "slices"

// choices is how many of a giving member's topics are compared for one move. Its other topics
// have their turn at later moves.
const choices = 16

// A move takes the last partition of one share to another share of the same topic.
type move struct{ from, to *share }

// A round of levelling remembers what each giving member has left to offer. A share that nobody
// would take from is not looked at again until the next round.
type round map[*member]*offers

// offers are the shares that a member may give partitions from. Each list is in the order in
// which its shares are tried.
type offers struct {
	idle []*share // those with a partition whose move would interrupt nobody
	all  []*share
}

// level makes one round of moves, and reports whether there were any. If there were none, the plan is balanced.
func (g *Group) level() (moved bool) {
	r := round{}
	for {
		mv, ok := r.nextMove(g.members)
		if !ok {
			return moved
		}
		s := mv.from.last()
		mv.from.slots = mv.from.slots[:len(mv.from.slots)-1]
		mv.from.member.load--
		g.assign(mv.to, s)
		moved = true
	}
}

// nextMove returns the best move of the most loaded member that has any move.
func (r round) nextMove(members []*member) (best move, ok bool) {
	if len(members) == 0 {
		return move{}, false
	}
	heaviest := slices.MaxFunc(members, byLoad)
	load := slices.MinFunc(members, byLoad).load + 1 // a giver must have more
	if heaviest.load <= load {
		return move{}, false
	}
	if best, ok = r.bestMove(heaviest); ok {
		return best, true
	}
	// No lighter member reads a topic of the most loaded member, but another member may have a move.
	for _, m := range members {
		if m.load <= load {
			continue
		}
		if mv, found := r.bestMove(m); found {
			best, ok, load = mv, true, m.load
		}
	}
	return best, ok
}

// bestMove returns the partition that m should give up first, if giving up any would help.
func (r round) bestMove(m *member) (best move, ok bool) {
	o := r[m]
	if o == nil {
		o = newOffers(m)
		r[m] = o
	}
	consider := func(from *share) (helps bool) {
		if len(from.slots) == 0 {
			return false
		}
		mv := move{from, from.topic.lightest()}
		if m.load-mv.to.member.load < 2 {
			return false
		}
		if !ok || mv.better(best) {
			best, ok = mv, true
		}
		return true
	}
	o.idle = takeTurns(o.idle, func(from *share) bool { return from.hasIdle() && consider(from) })
	o.all = takeTurns(o.all, consider)
	return best, ok
}

func newOffers(m *member) *offers {
	o := new(offers)
	for _, sh := range m.shares {
		if len(sh.slots) == 0 {
			continue
		}
		sh.putIdleLast()
		o.all = append(o.all, sh)
		if sh.hasIdle() {
			o.idle = append(o.idle, sh)
		}
	}
	return o
}

// takeTurns calls keep on the shares at the front of a queue, until keep has accepted as many as
// the constant choices. The accepted shares go to the back, and the rejected shares leave the
// queue.
func takeTurns(queue []*share, keep func(*share) bool) []*share {
	for left, kept := len(queue), 0; left > 0 && kept < choices; left-- {
		sh := queue[0]
		queue = queue[1:]
		if keep(sh) {
			queue = append(queue, sh)
			kept++
		}
	}
	return queue
}

// better prefers the least loaded taker, then a move that interrupts nobody, and
// then one that spreads its topic out: one topic may be far busier than another.
func (a move) better(b move) bool {
	if c := byLoad(a.to.member, b.to.member); c != 0 {
		return c < 0
	}
	if a.from.hasIdle() != b.from.hasIdle() {
		return a.from.hasIdle()
	}
	return len(a.from.slots)-len(a.to.slots) > len(b.from.slots)-len(b.to.slots)
}

// putIdleLast orders a share so that its last partition is the one that is cheapest to move.
func (sh *share) putIdleLast() {
	var idle []*slot
	inUse := slices.DeleteFunc(sh.slots, func(s *slot) bool {
		if !s.inUse() {
			idle = append(idle, s)
		}
		return !s.inUse()
	})
	sh.slots = append(inUse, idle...)
}

func (sh *share) last() *slot { return sh.slots[len(sh.slots)-1] }

// hasIdle reports whether the share's next move would interrupt nobody.
func (sh *share) hasIdle() bool { return len(sh.slots) > 0 && !sh.last().inUse() }

// inUse reports whether planning s for another member would cost a revocation.
func (s *slot) inUse() bool { return s.told && !s.revoked() }
