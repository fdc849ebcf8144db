package dispatch

import "iter"

// Entry is one change to a group's durable state. Each entry states a result and not a step, so
// an entry that is repeated does no harm, and a snapshot is just more entries.
type Entry struct {
	Kind EntryKind
	Place
	// Committed is an offset before which the whole partition is finished. That holds whatever
	// the earlier entries said, so the group resumes there if entries are lost to damage.
	Committed int64

	Missed   int64    // for EntryPosition and EntrySeek
	Job      Job      // for EntryJob
	Settings Settings // for EntrySettings
}

// EntryKind says what an entry does to a Saved.
type EntryKind uint8

// The kinds of entry.
const (
	EntrySettings EntryKind = iota + 1 // the group's settings in the topic
	EntryPosition                      // the partition's next offset, and its missed records
	EntrySeek                          // the same, and the partition has no jobs
	EntryJob                           // the record at the offset is this job
	EntryFinished                      // the record at the offset is finished
	EntryDelete                        // the group is forgotten
)

func (g *Group) log(e Entry) { g.decided.Entries = append(g.decided.Entries, e) }

// logJob logs a job's present state.
func (g *Group) logJob(j *job) {
	p := j.partition
	g.logBefore(p, j.offset)
	if p.unlogged == j {
		p.unlogged, p.logged = j.newer, j.offset+1
	}
	g.log(j.entry())
}

// logBefore logs the jobs before offset that have no entry yet. Otherwise an entry for a later
// offset would make them look finished.
func (g *Group) logBefore(p *partition, offset int64) {
	for j := p.unlogged; j != nil && j.offset < offset; j = p.unlogged {
		p.unlogged, p.logged = j.newer, j.offset+1
		g.log(j.entry())
	}
}

func (j *job) entry() Entry {
	e := Entry{Kind: EntryFinished, Place: j.place(), Committed: j.partition.committed()}
	if j.State != finished {
		e.Kind, e.Job = EntryJob, j.Job
	}
	return e
}

func (p *partition) position(kind EntryKind) Entry {
	return Entry{Kind: kind, Place: Place{p.topic.id, p.index, p.logged}, Committed: p.committed(), Missed: p.missed}
}

// Snapshot restates all that the group's entries have said so far.
func (g *Group) Snapshot() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for _, id := range g.Topics() {
			t := g.topics[id]
			if !yield(Entry{Kind: EntrySettings, Place: Place{Topic: id}, Settings: t.settings}) {
				return
			}
			for _, p := range t.partitions {
				if !p.restate(yield) {
					return
				}
			}
		}
	}
}

func (p *partition) restate(yield func(Entry) bool) bool {
	for j := p.oldest; j != p.unlogged; j = j.newer {
		if j.State != finished && !yield(j.entry()) {
			return false
		}
	}
	return yield(p.position(EntryPosition))
}
