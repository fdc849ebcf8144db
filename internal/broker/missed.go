package broker

// A group's count of missed records never falls, and counts no record that it has read.
//
// The ledger has what its commits have reported. The log's start may also have
// passed the group's commit, and what that means depends on who is there:
//
//   - If nobody is reading, the records in between are lost to the group. They count at once.
//   - If somebody is, they may have been read and not yet committed. They count
//     only if that reader reports the gap.
//
// When a reader arrives, what has counted so far is noted, and is owed to the ledger
// by the first commit past it. A Kafka client never reports a gap by itself.

import "github.com/weirmq/weir/internal/ledger"

// overtaken is how far a partition's start had passed the group's commit when a reader arrived.
type overtaken struct {
	start int64
	total int64 // the group's count then
	owed  int64 // the part of that which no commit has yet taken to the ledger
}

func overtakenAt(start int64, c ledger.Commit) overtaken {
	passed := max(0, start-c.Offset)
	return overtaken{start, c.Missed + passed, passed}
}

// isRead reports whether a member is reading a partition, or a consumer that commits without joining.
func (g *liveGroup) isRead(p *Partition) bool {
	_, noted := g.overtaken[p]
	_, subscribed := g.topics[p.Topic.Name]
	return noted || subscribed
}

// missed is the group's count in a partition that has that start, and in which it has that commit.
func (g *liveGroup) missed(p *Partition, start int64, c ledger.Commit) int64 {
	if g.isRead(p) {
		return max(c.Missed, g.overtaken[p].total)
	}
	return overtakenAt(start, c).total
}

func (g *liveGroup) overtakenNow(p *Partition) overtaken {
	c, committed := g.b.offsets.Committed(g.name, p.Topic.ID, p.Index)
	if !committed {
		return overtaken{}
	}
	start, _ := p.Range()
	return overtakenAt(start, c)
}

func (g *liveGroup) note(p *Partition, o overtaken) {
	if g.overtaken == nil {
		g.overtaken = map[*Partition]overtaken{}
	}
	g.overtaken[p] = o
}

// resumeReading follows the arrival of a topic's first member.
func (g *liveGroup) resumeReading(partitions []*Partition) {
	g.forgetOvertaken(partitions)
	for _, p := range partitions {
		if o := g.overtakenNow(p); o.owed > 0 {
			g.note(p, o)
		}
	}
}

func (g *liveGroup) forgetOvertaken(partitions []*Partition) {
	for _, p := range partitions {
		delete(g.overtaken, p)
	}
}

// takeOwed returns what a reader's commit of that offset must add to the ledger's count, at least.
func (g *liveGroup) takeOwed(p *Partition, offset int64) int64 {
	o := g.overtaken[p]
	if o.owed == 0 || offset < o.start {
		return 0
	}
	g.note(p, overtaken{start: o.start, total: o.total})
	return o.owed
}

// missedBy returns what a move adds to the ledger's count. A consumer that
// commits without joining is reading from then on.
func (g *liveGroup) missedBy(m Move, consumer bool) int64 {
	p := m.Partition
	switch {
	case g.isRead(p):
	case consumer:
		g.note(p, g.overtakenNow(p))
	case m.From >= 0:
		start, _ := p.Range()
		return max(0, min(start, m.To)-m.From)
	}
	return g.takeOwed(p, m.To)
}
