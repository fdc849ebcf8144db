package clustercheck

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A topicState is what a name stands for.
type topicState struct {
	exists bool
	life   uint64 // 0 until some answer shows it
	// used counts the operations of each class that have been given their place in the order.
	used [classes]int
}

// Operations with an unknown outcome fall into classes whose members have the same effect.
// An earlier member can stand wherever a later one can, so each class is used in the order
// of its calls. The search then grows with their number, and not with their subsets.
const (
	deletions = iota
	anonymousCreations
	unseenCreations
	classes
)

// unseenLife stands for each life that no answer shows.
const unseenLife = math.MaxUint64

func (c *checker) checkTopics() {
	byName := map[string][]TopicOp{}
	for _, t := range c.Topics {
		if t.Outcome == OK || t.Outcome == Unknown && t.Action != Lookup {
			byName[t.Topic] = append(byName[t.Topic], t)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		history := byName[name]
		if len(c.Replicas) > 0 {
			history = append(history, c.finalLookup(name))
		}
		slices.SortStableFunc(history, func(a, b TopicOp) int { return cmp.Compare(a.Call, b.Call) })
		linearize(c, "the topic "+name, topicState{}, topicOperations(history))
	}
}

func (c *checker) finalLookup(name string) TopicOp {
	lookup := TopicOp{Op: Op{atTheEnd, atTheEnd, OK}, Action: Lookup, Topic: name}
	for _, p := range sortedPartitions(c.final()) {
		if p.Topic == name {
			lookup.Found, lookup.Life = true, p.Life
		}
	}
	return lookup
}

// topicOperations takes one name's history, in the order of the calls.
func topicOperations(history []TopicOp) (ops []operation[topicState]) {
	seen := map[uint64]bool{}
	for _, t := range history {
		if t.Action == Lookup {
			seen[t.Life] = true
		}
	}
	var members [classes]int
	for _, t := range history {
		op := operation[topicState]{Span{t.Call, t.latest()}, t.describe(), t.step}
		if class, ok := t.class(seen); ok {
			if class == unseenCreations {
				t.Life = unseenLife
			}
			op.step = inTurn(class, members[class], t.step)
			members[class]++
		}
		ops = append(ops, op)
	}
	return ops
}

func (t TopicOp) class(seen map[uint64]bool) (class int, ok bool) {
	switch {
	case t.Outcome != Unknown:
		return 0, false
	case t.Action == Delete:
		return deletions, true
	case t.Life == 0:
		return anonymousCreations, true
	default:
		return unseenCreations, !seen[t.Life]
	}
}

// inTurn allows a step only after the earlier members of its class.
func inTurn(class, turn int, step func(topicState) (topicState, bool)) func(topicState) (topicState, bool) {
	return func(s topicState) (topicState, bool) {
		if s.used[class] != turn {
			return s, false
		}
		s.used[class]++
		return step(s)
	}
}

func (t TopicOp) step(s topicState) (topicState, bool) {
	switch {
	case t.Action == Create && !s.exists:
		s.exists, s.life = true, t.Life
		return s, true
	case t.Action == Delete && s.exists:
		s.exists, s.life = false, 0
		return s, true
	case t.Action == Lookup && t.Found:
		s.life = cmp.Or(s.life, t.Life)
		return s, s.exists && (t.Life == 0 || t.Life == s.life)
	case t.Action == Lookup:
		return s, !s.exists
	default: // it found the name taken, or nothing to delete
		return s, t.Outcome == Unknown
	}
}

func (t TopicOp) describe() string {
	switch {
	case t.Action == Create:
		return fmt.Sprintf("a creation of life %d", t.Life)
	case t.Action == Delete:
		return "a deletion"
	case t.Found:
		return fmt.Sprintf("a lookup that found life %d", t.Life)
	default:
		return "a lookup that found nothing"
	}
}
