package dispatch

import (
	"iter"
	"maps"
	"slices"
)

// Saved is what one group's entries add up to.
type Saved map[TopicID]*SavedTopic

// SavedTopic is a group's durable state in one topic.
type SavedTopic struct {
	Settings   Settings
	Partitions map[int32]*SavedPartition
}

// SavedPartition is a group's durable state in one partition. Every record before Next is in Jobs, or is finished.
type SavedPartition struct {
	Next, Missed int64
	Jobs         map[int64]Job
	committed    int64 // as the last entry gave it
}

// Apply plays one entry. The caller handles EntryDelete itself, by dropping the whole Saved.
func (s Saved) Apply(e Entry) {
	t := s[e.Topic]
	if t == nil { // a snapshot has dropped the group's first entries, and will restate them
		t = &SavedTopic{Settings: DefaultSettings, Partitions: map[int32]*SavedPartition{}}
		s[e.Topic] = t
	}
	if e.Kind == EntrySettings {
		t.Settings = e.Settings
		return
	}
	p := t.Partitions[e.Partition]
	if p == nil || e.Kind == EntrySeek {
		p = &SavedPartition{Jobs: map[int64]Job{}}
		t.Partitions[e.Partition] = p
	}
	p.committed = e.Committed
	switch e.Kind {
	case EntryJob:
		p.Jobs[e.Offset] = e.Job
		p.Next = max(p.Next, e.Offset+1)
	case EntryFinished:
		delete(p.Jobs, e.Offset)
		p.Next = max(p.Next, e.Offset+1)
	default:
		p.Next, p.Missed = e.Offset, e.Missed
	}
}

// Rewind is called when the log has lost entries to damage. A lost entry may have been the only
// trace of some job, so each partition goes back to the offset before which every record is known
// to be finished. Records are then repeated, and none is lost.
func (s Saved) Rewind() {
	for _, t := range s {
		for _, p := range t.Partitions {
			p.Next = p.committed
			clear(p.Jobs)
		}
	}
}

// Entries returns entries that put a group in this state, whatever state it was in.
func (s Saved) Entries() iter.Seq[Entry] {
	var entries []Entry
	for _, id := range slices.Sorted(maps.Keys(s)) {
		t := s[id]
		entries = append(entries, Entry{Kind: EntrySettings, Place: Place{Topic: id}, Settings: t.Settings})
		for _, index := range slices.Sorted(maps.Keys(t.Partitions)) {
			p := t.Partitions[index]
			offsets := slices.Sorted(maps.Keys(p.Jobs))
			committed := p.Next
			if len(offsets) > 0 {
				committed = offsets[0]
			}
			entries = append(entries, Entry{Kind: EntrySeek, Place: Place{id, index, committed}, Committed: committed, Missed: p.Missed})
			for _, offset := range offsets {
				entries = append(entries, Entry{Kind: EntryJob, Place: Place{id, index, offset}, Committed: committed, Job: p.Jobs[offset]})
			}
			entries = append(entries, Entry{Kind: EntryPosition, Place: Place{id, index, p.Next}, Committed: committed, Missed: p.Missed})
		}
	}
	return slices.Values(entries)
}

// GiveBackLeases undoes the attempts that are running. A backup calls it, because those leases
// were not lost, and must not count against their jobs after a restore.
func (s Saved) GiveBackLeases() {
	for _, t := range s {
		for _, p := range t.Partitions {
			for offset, j := range p.Jobs {
				if j.State == Running {
					j.Attempts--
					j.State, j.Due = j.stateWhenGivenBack(), j.Since
					p.Jobs[offset] = j
				}
			}
		}
	}
}

// RestartBackoffs makes each waiting job wait out the whole of its backoff again, from now.
func (s Saved) RestartBackoffs(now Time) {
	for _, t := range s {
		for _, p := range t.Partitions {
			for offset, j := range p.Jobs {
				if j.State == Waiting {
					j.Since, j.Due = now, now+j.Due-j.Since
					p.Jobs[offset] = j
				}
			}
		}
	}
}

// Restore returns a group in a saved state. No lease outlives a restart, so the jobs that were
// running lose their leases. Decide hands over the entries that say so.
func Restore(now Time, cfg Config, saved Saved) *Group {
	g := New(cfg)
	for _, id := range slices.Sorted(maps.Keys(saved)) {
		t := &topic{id: id, settings: saved[id].Settings}
		g.topics[id] = t
		for _, index := range slices.Sorted(maps.Keys(saved[id].Partitions)) {
			g.restorePartition(now, t.partition(index), saved[id].Partitions[index])
		}
	}
	g.Tick(now)
	return g
}

func (g *Group) restorePartition(now Time, p *partition, saved *SavedPartition) {
	p.next, p.logged, p.missed = saved.Next, saved.Next, saved.Missed
	for _, offset := range slices.Sorted(maps.Keys(saved.Jobs)) {
		j := &job{Job: saved.Jobs[offset], partition: p, offset: offset}
		if j.Since > now { // the clock is behind, and the job must not wait for it to catch up
			j.Since, j.Due = now, now+j.Due-j.Since
		}
		g.add(j)
		if j.State == Running {
			g.lose(now, j, "the broker stopped while it was running")
		} else {
			g.place(j)
		}
	}
}
