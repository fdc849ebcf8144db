package clustercheck

import (
	"cmp"
	"fmt"
	"slices"
)

// An endState is how far a partition has grown.
//
// The checker knows the offset of each record that was acknowledged, consumed or kept. So those
// appends have only one possible order, and the search stays short however many were in flight.
// Other records, such as scheduled ones, may take the offsets between them at any time.
type endState struct {
	appends int   // how many of the known appends have happened
	end     int64 // the least that the end can be
}

// A knownAppend is a produce whose offset is known.
type knownAppend struct {
	Span
	offset int64
}

func (c *checker) checkEnds() {
	appends := c.knownAppends()
	ops := map[Partition][]operation[endState]{}
	for p, known := range appends {
		for rank, a := range known {
			ops[p] = append(ops[p], appendOperation(a, rank))
		}
	}
	for _, r := range c.Ends {
		ops[r.Partition] = append(ops[r.Partition], endOperation(r.Span, "a read of the end", r.End, appends[r.Partition]))
	}
	for _, r := range c.OutOfRanges {
		if !c.mayBeBeforeStart(r) {
			ops[r.Partition] = append(ops[r.Partition], pastEndOperation(r))
		}
	}
	for _, p := range sortedPartitions(ops) {
		if contents, ok := c.final()[p]; ok {
			ops[p] = append(ops[p], endOperation(Span{atTheEnd, atTheEnd}, "the replicas' end", contents.End, appends[p]))
		}
		linearize(c, fmt.Sprintf("the end of %v", p), endState{}, ops[p])
	}
}

// knownAppends returns each partition's appends, by offset.
func (c *checker) knownAppends() map[Partition][]knownAppend {
	appends := map[Partition][]knownAppend{}
	for _, p := range c.Produces {
		at, stored := c.places[p.Value]
		if !stored {
			continue
		}
		span := Span{p.Call, never}
		if p.placed() {
			span.Return = p.Return
		}
		appends[at.partition] = append(appends[at.partition], knownAppend{span, at.offset})
	}
	for _, known := range appends {
		slices.SortStableFunc(known, func(a, b knownAppend) int { return cmp.Compare(a.offset, b.offset) })
	}
	return appends
}

func appendOperation(a knownAppend, rank int) operation[endState] {
	return operation[endState]{a.Span, fmt.Sprintf("a produce at %d", a.offset), func(s endState) (endState, bool) {
		return endState{rank + 1, a.offset + 1}, s.appends == rank && s.end <= a.offset
	}}
}

func endOperation(span Span, what string, end int64, appends []knownAppend) operation[endState] {
	before, _ := slices.BinarySearchFunc(appends, end, func(a knownAppend, end int64) int { return cmp.Compare(a.offset, end) })
	return operation[endState]{span, fmt.Sprintf("%s as %d", what, end), func(s endState) (endState, bool) {
		return endState{before, end}, s.appends == before && s.end <= end
	}}
}

func pastEndOperation(r OutOfRange) operation[endState] {
	return operation[endState]{r.Span, fmt.Sprintf("out_of_range for %d", r.Offset), func(s endState) (endState, bool) {
		return s, s.end < r.Offset
	}}
}

// mayBeBeforeStart relies on this: a start never moves back.
func (c *checker) mayBeBeforeStart(r OutOfRange) bool {
	if contents, ok := c.final()[r.Partition]; ok {
		return r.Offset < contents.Start
	}
	_, most := c.allowedStarts(r.Partition, atTheEnd) // the topic is gone, and its end is not known
	return r.Offset < most
}
