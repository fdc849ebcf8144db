// Package queuelog keeps the shared groups' attempts and outcomes in the log __queues. Package
// dispatch says what an entry means. This package encodes entries (entry.go), adds entries up
// (groups.go), and appends them (store.go).
package queuelog

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/record"
)

// Groups is what the entries of __queues add up to, by group.
type Groups map[string]dispatch.Saved

// Apply plays one entry.
func (g Groups) Apply(group string, e dispatch.Entry) {
	if e.Kind == dispatch.EntryDelete {
		delete(g, group)
		return
	}
	if g[group] == nil {
		g[group] = dispatch.Saved{}
	}
	g[group].Apply(e)
}

// ApplyBatch plays a batch of entries.
func (g Groups) ApplyBatch(b record.Batch) error { return DecodeBatch(b, g.Apply) }

// DropTopics forgets the state in topics that are gone, and groups that are left with no topic.
func (g Groups) DropTopics(gone func(topic uint64) bool) {
	for name, saved := range g {
		maps.DeleteFunc(saved, func(topic uint64, _ *dispatch.SavedTopic) bool { return gone(topic) })
		if len(saved) == 0 {
			delete(g, name)
		}
	}
}

// Furthest returns the highest offset that any group has reached in each partition, by topic and partition.
func (g Groups) Furthest() map[uint64]map[int32]int64 {
	furthest := map[uint64]map[int32]int64{}
	for _, saved := range g {
		for id, t := range saved {
			if furthest[id] == nil {
				furthest[id] = map[int32]int64{}
			}
			for index, p := range t.Partitions {
				furthest[id][index] = max(furthest[id][index], p.Next)
			}
		}
	}
	return furthest
}

// Batches encodes the groups' state as batches of entries.
func (g Groups) Batches() []record.Batch {
	var b Batches
	for _, name := range slices.Sorted(maps.Keys(g)) {
		b.Add(name, g[name].Entries())
	}
	return b.Take()
}

// Replay reads a whole log, which snapshots keep small. It also reports whether
// entries are missing: to damage, which the log has reported, or to a repair's gap.
func Replay(log *commitlog.Log) (groups Groups, incomplete bool, err error) {
	groups = Groups{}
	hasGap := false
	damaged, err := log.Walk(func(b record.Batch) error {
		hasGap = hasGap || b.IsGap()
		return groups.ApplyBatch(b)
	})
	return groups, damaged || hasGap, err
}
