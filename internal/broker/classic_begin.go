package broker

// A Kafka member chooses by itself where to begin a partition that has no commit, and
// never says. Most choose the end, and some commit nothing until they have read a record.
// That could skip records, or show all of a quiet partition's history as lag. So:
//
//   - Where every retained record is newer than the group, the broker commits the start for it.
//   - Elsewhere it notes the member's first fetch as the group's arrival, and counts lag from there.
//
// An arrival is no commit, and changes nothing that a member reads. It is stored once the
// group has a commit in the topic, so that it never keeps a group in existence.

import (
	"context"

	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// BeginClassic comes before a Kafka member is told of these grants. It returns the
// partitions in which the caller should watch for the member's first fetch, and call Arrive.
func (m *Member) BeginClassic(ctx context.Context, grants []Grant) (unplaced []*Partition, err error) {
	var begun []Progress
	err = m.whileMember(func(g *liveGroup) {
		for _, grant := range grants {
			p := grant.Partition
			if _, committed := g.b.Committed(g.name, p); committed || !g.hasMemberIn(p) {
				continue
			}
			start, end := p.Range()
			switch {
			case g.isOlderThanRecords(p, start, end):
				begun = append(begun, Progress{p, grant.ID, ledger.Commit{Offset: start}})
			case start == end: // so it has no choice
				g.arrive(p, end)
			default:
				unplaced = append(unplaced, p)
			}
		}
	})
	if err != nil || len(begun) == 0 {
		return unplaced, err
	}
	return unplaced, m.storeBeginning(ctx, begun, settings.Position{Kind: settings.AtEnd}) // where it would otherwise begin
}

// Arrive notes where a Kafka member has begun to read a partition.
func (m *Member) Arrive(p *Partition, offset int64) {
	_ = m.whileMember(func(g *liveGroup) { // one that has gone has not arrived
		if g.hasMemberIn(p) {
			g.arrive(p, offset)
		}
	})
}

// isOlderThanRecords reports whether the group was there before all that a partition retains.
func (g *liveGroup) isOlderThanRecords(p *Partition, start, end int64) bool {
	if int(p.Index) >= g.topics[p.Topic.Name].atJoin {
		return true
	}
	arrival, known := g.arrival(p)
	return known && arrival <= start && start < end
}

// arrival is the earliest place at which a Kafka member of the group has begun a partition.
func (g *liveGroup) arrival(p *Partition) (offset int64, known bool) {
	if offset, known = g.topics[p.Topic.Name].arrivals[p]; known {
		return offset, true
	}
	return g.b.offsets.Arrival(g.name, p.Topic.ID, p.Index)
}

// arrive never moves an arrival forward. A member that comes back and skips to the end has left lag behind.
func (g *liveGroup) arrive(p *Partition, offset int64) {
	if earlier, known := g.arrival(p); known && earlier <= offset {
		return
	}
	sub := g.topics[p.Topic.Name]
	if sub.arrivals == nil {
		sub.arrivals = map[*Partition]int64{}
		g.topics[p.Topic.Name] = sub
	}
	sub.arrivals[p] = offset
	if g.b.offsets.HasCommitsIn(g.name, p.Topic.ID) {
		entry := p.entry(ledger.EntryArrival, g.name, ledger.Commit{Offset: offset})
		g.submit([]ledger.Entry{entry}, func(error) {}) // if that fails, the next commit in the topic stores it
	}
}

// withArrivals adds to a member's commits the arrivals in their topics that are not yet stored.
func (g *liveGroup) withArrivals(entries []ledger.Entry, progress []Progress) []ledger.Entry {
	var last *Topic
	for _, c := range progress {
		if c.Partition.Topic == last {
			continue
		}
		last = c.Partition.Topic
		arrivals := g.topics[last.Name].arrivals
		for p, offset := range arrivals {
			storedAt, stored := g.b.offsets.Arrival(g.name, p.Topic.ID, p.Index)
			_, committed := g.b.offsets.Committed(g.name, p.Topic.ID, p.Index)
			if stored && storedAt == offset || committed {
				delete(arrivals, p)
			} else {
				entries = append(entries, p.entry(ledger.EntryArrival, g.name, ledger.Commit{Offset: offset}))
			}
		}
	}
	return entries
}
