package broker

// A Kafka member chooses by itself where to begin a partition that has no commit, and
// never says. Most choose the end, and some commit nothing until they have read a record.
// That could skip records, or show all of a quiet partition's history as lag. So:
//
//   - Where every retained record is newer than the group, the broker commits the start for it.
//   - Elsewhere it notes the partition's end as the group's arrival, and counts lag from there.
//
// An arrival is no commit, and changes nothing that a member reads. It is stored once the
// group has a commit in the topic, so that it never keeps a group in existence.

import (
	"context"

	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// BeginClassic comes before a Kafka member is told of these grants.
func (m *Member) BeginClassic(ctx context.Context, grants []Grant) error {
	var begun []Progress
	err := m.whileMember(func(g *liveGroup) {
		var arrivals []ledger.Entry
		for _, grant := range grants {
			p := grant.Partition
			if _, committed := g.b.Committed(g.name, p); committed || !g.hasMemberIn(p) {
				continue
			}
			start, end := p.Range()
			if g.isOlderThanRecords(p, start, end) {
				begun = append(begun, Progress{p, grant.ID, ledger.Commit{Offset: start}})
			} else if _, known := g.arrival(p); !known {
				g.noteArrival(p, end)
				arrivals = append(arrivals, p.entry(ledger.EntryArrival, g.name, ledger.Commit{Offset: end}))
			}
		}
		if len(arrivals) > 0 && g.b.offsets.HasCommits(g.name) {
			g.submit(arrivals, func(error) {}) // the next commit in the topic stores them too
		}
	})
	if err != nil || len(begun) == 0 {
		return err
	}
	return m.storeBeginning(ctx, begun, settings.Position{Kind: settings.AtEnd}) // where it would otherwise begin
}

// isOlderThanRecords reports whether the group was there before all that a partition retains.
func (g *liveGroup) isOlderThanRecords(p *Partition, start, end int64) bool {
	if int(p.Index) >= g.topics[p.Topic.Name].atJoin {
		return true
	}
	arrival, known := g.arrival(p)
	return known && arrival <= start && start < end
}

// arrival is where a partition ended when a Kafka member of the group was first given it.
func (g *liveGroup) arrival(p *Partition) (offset int64, known bool) {
	if offset, known = g.b.offsets.Arrival(g.name, p.Topic.ID, p.Index); known {
		return offset, true
	}
	offset, known = g.topics[p.Topic.Name].arrivals[p]
	return offset, known
}

func (g *liveGroup) noteArrival(p *Partition, offset int64) {
	sub := g.topics[p.Topic.Name]
	if sub.arrivals == nil {
		sub.arrivals = map[*Partition]int64{}
		g.topics[p.Topic.Name] = sub
	}
	sub.arrivals[p] = offset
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
			_, stored := g.b.offsets.Arrival(g.name, p.Topic.ID, p.Index)
			_, committed := g.b.offsets.Committed(g.name, p.Topic.ID, p.Index)
			if stored || committed {
				delete(arrivals, p)
			} else {
				entries = append(entries, p.entry(ledger.EntryArrival, g.name, ledger.Commit{Offset: offset}))
			}
		}
	}
	return entries
}
