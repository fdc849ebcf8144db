package clustercheck

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A cursor is a group's place in a partition. Its state is the committed offset.
type cursor struct {
	group     string
	partition Partition
}

func (a cursor) compare(b cursor) int {
	return cmp.Or(cmp.Compare(a.group, b.group), a.partition.compare(b.partition))
}

type cursorValue struct {
	cursor
	offset int64
}

func (c *checker) checkCommits() {
	ops := map[cursor][]operation[int64]{}
	reads := map[cursorValue][]Span{}
	for _, r := range c.CommitReads {
		at := cursor{r.Group, r.Partition}
		ops[at] = append(ops[at], operation[int64]{r.Span, fmt.Sprintf("a read of %d", r.Offset), func(offset int64) (int64, bool) {
			return offset, offset == r.Offset
		}})
		value := cursorValue{at, r.Offset}
		reads[value] = append(reads[value], r.Span)
	}
	writers := map[cursorValue]int{}
	for _, w := range c.Commits {
		writers[cursorValue{cursor{w.Group, w.Partition}, w.Offset}]++
	}
	for _, w := range c.Commits {
		at := cursor{w.Group, w.Partition}
		value := cursorValue{at, w.Offset}
		span, matters := commitSpan(w, reads[value], writers[value] == 1)
		if matters {
			ops[at] = append(ops[at], operation[int64]{span, fmt.Sprintf("a commit of %d", w.Offset), func(int64) (int64, bool) {
				return w.Offset, true
			}})
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(ops), cursor.compare) {
		linearize(c, fmt.Sprintf("the commit of group %s in %v", at.group, at.partition), NoOffset, ops[at])
	}
}

// commitSpan is when a commit can have taken effect, given the reads that returned its offset.
//
// Each commit with an unknown outcome would double the search. But one that nobody read can be
// left out, and any other can be put just before the first read that saw it.
func commitSpan(w Commit, reads []Span, onlyWriter bool) (span Span, matters bool) {
	if w.Outcome != Unknown {
		return Span{w.Call, w.Return}, w.Outcome == OK
	}
	span = Span{never, never}
	for _, r := range reads {
		if r.Return < w.Call {
			continue
		}
		matters = true
		span.Call = min(span.Call, max(w.Call, r.Call))
		if onlyWriter && w.Offset != NoOffset { // nothing else explains the read
			span.Return = min(span.Return, r.Return)
		}
	}
	return span, matters
}
