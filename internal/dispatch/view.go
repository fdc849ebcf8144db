package dispatch

// These methods query a Group, and never change it.

// Position is how far a group has come in one partition.
type Position struct {
	// Committed is the lowest offset that the disk does not show as finished.
	Committed int64
	// Finished is the partition's end minus the group's lag.
	Finished int64
	Missed   int64
}

// Position returns the group's position in a partition.
func (g *Group) Position(id TopicID, index int32) Position {
	p := g.existingPartition(id, index)
	if p == nil {
		return Position{}
	}
	return Position{p.committed(), p.next - int64(len(p.jobs)), p.missed}
}

// Counts returns the counts of a topic that the group has begun.
func (g *Group) Counts(id TopicID) Counts { return g.topics[id].counts }

// IsFinished reports whether the group is done with a record. The outcome may not be on the disk yet.
func (g *Group) IsFinished(at Place) bool {
	p := g.existingPartition(at.Topic, at.Partition)
	return p != nil && at.Offset < p.next && g.find(at) == nil
}

// JobView is a job that has been leased at least once.
type JobView struct {
	Place
	Job
	Owner string // the name of the worker that is running it
}

// Tried lists a topic's running, waiting and failed jobs, by partition and offset.
func (g *Group) Tried(id TopicID) (places []Place) {
	t := g.topics[id]
	if t == nil {
		return nil
	}
	for _, p := range t.partitions {
		for j := p.oldest; j != nil; j = j.newer {
			if j.State != Fresh && j.State != finished {
				places = append(places, j.place())
			}
		}
	}
	return places
}

// View describes the job at a place, if it is running, waiting or failed.
func (g *Group) View(at Place) (JobView, bool) {
	j := g.find(at)
	if j == nil || j.State == Fresh {
		return JobView{}, false
	}
	v := JobView{Place: at, Job: j.Job}
	if j.worker != nil {
		v.Owner = j.worker.Name
	}
	return v, true
}

// AnyActive reports whether any job is neither failed nor waiting for its key.
func (g *Group) AnyActive() bool {
	active := g.pending
	for _, t := range g.topics {
		active -= t.counts.Failed + t.counts.HeldByKey
	}
	return active > 0
}

// Remainder says what is left of a partition's records before some offset.
type Remainder struct {
	Active     bool // some job may yet finish with no operator's help
	Failed     bool // some job has failed, and any others that are not active wait for such a job's key
	NotTakenUp bool
}

// Before returns what is left of the records before end. It stops looking at the first active job.
func (g *Group) Before(end Place) Remainder {
	p := g.existingPartition(end.Topic, end.Partition)
	if p == nil {
		return Remainder{NotTakenUp: end.Offset > 0}
	}
	r := Remainder{NotTakenUp: p.next < end.Offset}
	for j := p.oldest; j != nil && j.offset < end.Offset && !r.Active; j = j.newer {
		switch {
		case j.State == Failed:
			r.Failed = true
		case !j.heldByKey || j.State == finished:
			r.Active = true
		}
	}
	return r
}
