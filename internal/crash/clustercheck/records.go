package clustercheck

import (
	"fmt"
	"math"
	"slices"
)

type place struct {
	partition Partition
	offset    int64
}

func (p place) String() string { return fmt.Sprintf("offset %d of %v", p.offset, p.partition) }

// A sighting is a value, and who says that it is at some place.
type sighting struct{ value, witness string }

func (c *checker) indexProduces() {
	for _, p := range c.Produces {
		if _, ok := c.sent[p.Value]; ok {
			c.violate(BadHistory, "two produces have the value %.40q", p.Value)
		}
		c.sent[p.Value] = p
		switch p.Outcome {
		case OK:
			c.result.Acknowledged++
		case Refused:
			c.result.Refused++
		case Unknown:
			c.result.Unknown++
		}
	}
}

// placed reports whether the producer was told where the record is.
func (p Produce) placed() bool { return p.Outcome == OK && p.Offset != NoOffset }

// checkSightings holds every claim that a value is at a place against all the other claims.
func (c *checker) checkSightings() {
	produced := c.producedTopics()
	sight := func(at place, s sighting) {
		first, known := c.values[at]
		if !known {
			c.values[at] = s
		} else if first.value == s.value {
			return
		} else {
			c.violate(TwoValues, "%v is %.40q to %s, and %.40q to %s", at, first.value, first.witness, s.value, s.witness)
		}
		if produced[at.partition.Topic] {
			c.checkWasSent(at, s)
		}
	}
	for _, p := range c.Produces {
		if p.placed() {
			sight(place{p.Partition, p.Offset}, sighting{p.Value, "its producer"})
		}
	}
	for _, r := range c.Seen {
		sight(place{r.Partition, r.Offset}, sighting{r.Value, "a consumer"})
	}
	for _, r := range c.Replicas {
		for _, p := range sortedPartitions(r.Partitions) {
			contents := r.Partitions[p]
			for i, value := range contents.Values {
				sight(place{p, contents.Start + int64(i)}, sighting{value, r.Name})
			}
		}
	}
}

func (c *checker) checkWasSent(at place, s sighting) {
	p, ok := c.sent[s.value]
	if !ok || p.Partition.Topic != at.partition.Topic {
		c.violate(Invented, "%v is %.40q to %s, and nobody sent that there", at, s.value, s.witness)
		return
	}
	if p.Outcome == Refused {
		c.violate(RefusedStored, "%.40q was refused, and %s has it at %v", s.value, s.witness, at)
	}
	first, ok := c.places[s.value]
	if !ok {
		c.places[s.value] = at
	} else if first != at && !p.MayRepeat {
		c.violate(StoredTwice, "%.40q is at %v, and %s has it at %v", s.value, first, s.witness, at)
	}
}

func (c *checker) checkNothingLost() {
	for _, p := range c.Produces {
		if p.Outcome != OK {
			continue
		}
		at, stored := place{p.Partition, p.Offset}, true
		if p.Offset == NoOffset {
			at, stored = c.places[p.Value]
		}
		if stored {
			c.checkKept(at, p.Value, "acknowledged", p.Call)
		} else if !c.mayBeDeleted(p.Partition.Topic, p.Call) {
			c.violate(Lost, "%.40q was acknowledged, and is nowhere in %s", p.Value, p.Partition.Topic)
		}
	}
	checked := map[Record]bool{}
	for _, r := range c.Seen {
		if !checked[r] && c.sent[r.Value].Outcome != OK {
			c.checkKept(place{r.Partition, r.Offset}, r.Value, "consumed", math.MinInt64)
		}
		checked[r] = true
	}
}

// checkKept reports the first replica that lacks a record, which was stored no earlier than since.
func (c *checker) checkKept(at place, value, how string, since int64) {
	for _, r := range c.Replicas {
		contents, exists := r.Partitions[at.partition]
		if !exists && c.mayBeDeleted(at.partition.Topic, since) {
			continue
		}
		i := at.offset - contents.Start
		if i < 0 { // checkStarts has judged the start
			continue
		}
		if i >= int64(len(contents.Values)) || contents.Values[i] != value {
			c.violate(Lost, "%.40q was %s at %v, and %s does not have it there", value, how, at, r.Name)
			return
		}
	}
}

// mayBeDeleted reports whether a deletion of the topic can have taken effect at or after since.
func (c *checker) mayBeDeleted(topic string, since int64) bool {
	return slices.ContainsFunc(c.Topics, func(t TopicOp) bool {
		return t.Action == Delete && t.Topic == topic && t.Outcome != Refused && t.latest() >= since
	})
}

func (c *checker) checkStreams() {
	type stream struct {
		name      string
		partition Partition
	}
	newest := map[stream]Produce{}
	for _, p := range c.Produces {
		if p.Stream == "" || !p.placed() {
			continue
		}
		s := stream{p.Stream, p.Partition}
		if before, ok := newest[s]; ok && before.Offset > p.Offset {
			c.violate(Reordered, "%.40q was sent before %.40q, and they are at offsets %d and %d of %v", before.Value, p.Value, before.Offset, p.Offset, p.Partition)
		}
		newest[s] = p
	}
}
