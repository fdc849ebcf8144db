package clustercheck

func (c *checker) checkReplicas() {
	for _, r := range c.Replicas {
		for _, p := range sortedPartitions(r.Partitions) {
			contents := r.Partitions[p]
			if int64(len(contents.Values)) != contents.End-contents.Start {
				c.violate(ReplicasDiffer, "%s has %d records in %v, from offset %d to %d", r.Name, len(contents.Values), p, contents.Start, contents.End)
			}
		}
	}
	for _, r := range c.Replicas[1:] {
		c.compare(c.Replicas[0], r)
	}
	c.checkStarts()
}

func (c *checker) compare(a, b Replica) {
	for _, p := range sortedPartitions(b.Partitions) {
		if _, ok := a.Partitions[p]; !ok {
			c.violate(ReplicasDiffer, "%s has %v, and %s does not", b.Name, p, a.Name)
		}
	}
	for _, p := range sortedPartitions(a.Partitions) {
		inA := a.Partitions[p]
		inB, ok := b.Partitions[p]
		if !ok {
			c.violate(ReplicasDiffer, "%s has %v, and %s does not", a.Name, p, b.Name)
			continue
		}
		if inA.Start != inB.Start || inA.End != inB.End {
			c.violate(ReplicasDiffer, "%v runs from %d to %d on %s, and from %d to %d on %s", p, inA.Start, inA.End, a.Name, inB.Start, inB.End, b.Name)
			continue
		}
		for i := range min(len(inA.Values), len(inB.Values)) {
			if inA.Values[i] != inB.Values[i] {
				c.violate(ReplicasDiffer, "%v is %.40q on %s, and %.40q on %s", place{p, inA.Start + int64(i)}, inA.Values[i], a.Name, inB.Values[i], b.Name)
				break
			}
		}
	}
}

// checkStarts is what lets the other checks excuse a record that lies before a start.
func (c *checker) checkStarts() {
	produced := c.producedTopics()
	for _, p := range sortedPartitions(c.final()) {
		contents := c.final()[p]
		least, most := c.allowedStarts(p, contents.End)
		if contents.Start < least {
			c.violate(WrongStart, "%v starts at %d, after a confirmed purge up to %d", p, contents.Start, least)
		}
		if contents.Start > most && produced[p.Topic] {
			c.violate(WrongStart, "%v starts at %d, and nothing allowed it past %d", p, contents.Start, most)
		}
	}
}

func (c *checker) allowedStarts(p Partition, end int64) (least, most int64) {
	if capacity, ok := c.Capacities[p.Topic]; ok {
		most = max(0, end-capacity)
	}
	for _, purge := range c.Purges {
		if purge.Partition != p || purge.Outcome == Refused {
			continue
		}
		most = max(most, purge.Before)
		if purge.Outcome == OK {
			least = max(least, purge.Before)
		}
	}
	return least, most
}

func (c *checker) producedTopics() map[string]bool {
	topics := map[string]bool{}
	for _, p := range c.Produces {
		topics[p.Partition.Topic] = true
	}
	return topics
}
