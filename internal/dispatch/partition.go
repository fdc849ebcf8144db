package dispatch

// A partition is a group's jobs in one partition. Every record before next is
// either one of them, or finished.
type partition struct {
	topic *topic
	index int32

	next   int64 // the first offset that has not been taken up
	missed int64 // records that were gone before they were finished

	// logged is the value of next that the entries add up to. A job is logged only when it or a
	// later job first changes, so most jobs need no entry for being taken up.
	logged int64
	// unlogged is the oldest job at or after logged, or nil.
	unlogged *job

	jobs           map[int64]*job  // by offset
	oldest, newest *job            // the ends of the list of jobs, by offset
	lastOfKey      map[uint64]*job // the newest job of each key
	discarded      bool            // by a seek, or with its topic
}

// Record is what the dispatcher needs to know of a record.
type Record struct {
	Key  uint64 // a hash of its key; 0 if it has none
	Size uint32 // in bytes
}

// Wanted is how many more records of a topic the group would take up now. The group keeps enough
// jobs ready to fill all its workers, and asks for more records in bulk.
func (g *Group) Wanted(id TopicID) int {
	const spare = 64
	t := g.topics[id]
	if t == nil {
		return 0
	}
	ready := t.resumed.count + t.fresh.count
	if ready >= t.capacity {
		return 0
	}
	return max(0, min(2*t.capacity+spare-ready, g.cfg.MaxPending-g.pending))
}

// Next is the first offset of a partition that the group has not taken up. The group must have begun the topic.
func (g *Group) Next(id TopicID, index int32) int64 { return g.topics[id].partition(index).next }

// TakeUp makes jobs of the records that begin at a place. It ignores them unless
// that place is still the partition's next, since a seek may have come in between.
func (g *Group) TakeUp(now Time, from Place, records []Record) {
	p := g.existingPartition(from.Topic, from.Partition)
	if p == nil || p.next != from.Offset {
		return
	}
	for _, r := range records {
		j := &job{Job: Job{Record: r, Since: now}, partition: p, offset: p.next}
		p.next++
		if p.unlogged == nil {
			p.unlogged = j
		}
		g.add(j)
		g.place(j)
	}
}

// add makes j its partition's newest job, behind any other job with the same key.
func (g *Group) add(j *job) {
	p := j.partition
	if p.jobs == nil {
		p.jobs, p.lastOfKey = map[int64]*job{}, map[uint64]*job{}
	}
	p.jobs[j.offset] = j
	j.older = p.newest
	if p.newest == nil {
		p.oldest = j
	} else {
		p.newest.newer = j
	}
	p.newest = j
	g.pending++

	if j.Key != 0 {
		if last := p.lastOfKey[j.Key]; last != nil {
			last.nextOfKey, j.heldByKey = j, true
		}
		p.lastOfKey[j.Key] = j
	}
	j.count(1)
}

// forget removes a finished job whose outcome is on the disk, and gives its key's turn to the next job.
func (g *Group) forget(j *job) {
	p := j.partition
	delete(p.jobs, j.offset)
	if j.older == nil {
		p.oldest = j.newer
	} else {
		j.older.newer = j.newer
	}
	if j.newer == nil {
		p.newest = j.older
	} else {
		j.newer.older = j.older
	}
	j.older, j.newer, j.forgotten = nil, nil, true
	g.pending--

	if j.Key != 0 && !j.heldByKey {
		g.passKey(j)
	}
}

// passKey gives a key's turn to the next job, after the job that had the turn is forgotten. Some
// of the jobs behind it may have been forgotten out of turn, because they were skipped or had
// expired.
func (g *Group) passKey(j *job) {
	next := j.nextOfKey
	for next != nil && next.forgotten {
		next = next.nextOfKey
	}
	j.nextOfKey = nil
	if next == nil {
		delete(j.partition.lastOfKey, j.Key)
		return
	}
	next.count(-1)
	next.heldByKey, next.resumed = false, true
	next.count(1)
	g.place(next)
}

// Expire counts the records before a partition's start as missed. A job that is
// running, or on its way to the dead-letter topic, is left to end by itself.
func (g *Group) Expire(start Place) {
	t := g.topics[start.Topic]
	if t == nil {
		return
	}
	p := t.partition(start.Partition)
	before := p.missed
	for j := p.oldest; j != nil && j.offset < start.Offset; j = j.newer {
		if j.State != Running && j.State != finished && !j.beingSent {
			p.missed++
			g.finish(j)
		}
	}
	if p.next < start.Offset {
		g.Miss(Place{start.Topic, start.Partition, p.next}, start.Offset)
	} else if p.missed != before {
		g.log(p.position(EntryPosition))
	}
}

// Miss passes over the offsets from a place up to end, which hold no records. Like
// TakeUp, it does nothing unless that place is the partition's next.
func (g *Group) Miss(from Place, end int64) {
	p := g.existingPartition(from.Topic, from.Partition)
	if p == nil || p.next != from.Offset {
		return
	}
	p.missed += end - p.next
	g.passOver(p, end)
}

// passOver moves a partition's next offset up to end, and makes no job of the records in between.
func (g *Group) passOver(p *partition, end int64) {
	g.logBefore(p, end)
	p.next, p.logged = end, end
	g.log(p.position(EntryPosition))
}

// discard ends all of a partition's jobs, with no entry for any of them.
func (g *Group) discard(p *partition) {
	for j := p.oldest; j != nil; j = j.newer {
		if j.State != finished {
			g.revoke(j)
			g.withdraw(j)
			j.setState(finished)
		}
		g.pending--
	}
	p.discarded = true
}

// committed is the lowest offset that is not known to be finished on the disk.
func (p *partition) committed() int64 {
	if p.oldest != nil {
		return p.oldest.offset
	}
	return p.next
}
