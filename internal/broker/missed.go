package broker

// An ordered group's count of missed records never falls, and counts no record that it has read.
//
// The ledger has the missed records that the group's commits have reported. The log's start may
// also have passed the group's commit, and what that means depends on who is there:
//
//   - If nobody is reading, the records in between are lost to the group. They count at once.
//   - If somebody is reading, the records may have been read and not yet committed. They count
//     only if that reader reports the gap, or if one of its fetches is refused
//     (classic_missed.go).
//
// When a reader arrives, the group notes the count so far, and each of the reader's commits
// raises the ledger's count to that number. A reader has not left until its last commit is on the
// disk, or has failed. A seek is a reader with one commit.

import (
	"cmp"
	"maps"
	"math"
	"sync/atomic"

	"github.com/weirmq/weir/internal/ledger"
)

// readings is what a group knows of who reads each partition. The group's lock guards every field except stored.
type readings struct {
	byPartition map[partitionID]reading // a member's partition has no entry if nothing was missed there
	submitted   uint64                  // how many times the group has given commits to the ledger
	stored      atomic.Uint64           // how many of those submissions have ended; they end in order
	tidyAt      uint64                  // when stored reaches this, some readings are over; 0 if none will be
	consumerAt  uint64                  // when stored reaches this, the last commit of a consumer that has not joined has ended
}

// A partitionID identifies a partition for longer than a *Partition does. A failed deletion of a
// topic replaces its Partitions.
type partitionID struct {
	topic uint64
	index int32
}

func (p *Partition) id() partitionID { return partitionID{p.Topic.ID, p.Index} }

// A reading is an unbroken period in which a partition has readers.
type reading struct {
	start    int64     // the partition's start when the first reader arrived, or when NoteGap was last called
	total    int64     // the group's count of missed records at that time
	deletion *deletion // the deletion of the group's commits that was under way then, if any; it deletes the count too
	consumer string    // the ReaderName of a consumer that commits without joining, until EndConsumer; or ""
	until    uint64    // the reading lasts at least until readings.stored reaches this
}

// ledgerNeeds is the least count of missed records that the ledger must have with a commit of
// offset. The records from offset to the start are left out, since they will be counted again
// once the readers have left.
func (r reading) ledgerNeeds(offset int64) int64 {
	if r.deletion != nil && !r.deletion.failed.Load() {
		return 0
	}
	return max(0, r.total-max(0, r.start-offset))
}

func (g *liveGroup) hasMemberIn(p *Partition) bool {
	partitions := g.topics[p.Topic.Name].partitions
	return int(p.Index) < len(partitions) && partitions[p.Index] == p
}

// isStoring reports whether a commit of the reading may be on its way to the disk.
func (g *liveGroup) isStoring(r reading) bool { return g.readings.stored.Load() < r.until }

func (g *liveGroup) isRead(p *Partition) bool {
	r := g.readings.byPartition[p.id()]
	return r.consumer != "" || g.isStoring(r) || g.hasMemberIn(p)
}

// progress returns the group's commit in a partition, with its whole count of missed records.
// start is the partition's start.
func (g *liveGroup) progress(p *Partition, start int64) (c ledger.Commit, committed bool) {
	read := g.isRead(p) // read this first, or a commit could end between the two reads
	c, committed = g.b.offsets.Committed(g.name, p.Topic.ID, p.Index)
	switch r := g.readings.byPartition[p.id()]; {
	case !committed:
	case !read:
		c.Missed += max(0, start-c.Offset)
	case r.deletion == nil || !r.deletion.succeeded.Load():
		c.Missed = max(c.Missed, r.total)
	}
	return c, committed
}

// newReading begins a reading of a partition in which no commit is on its way to the disk. It
// reports whether the ledger's count is behind.
func (g *liveGroup) newReading(p *Partition, d *deletion) (r reading, owed bool) {
	start, _ := p.Range()
	c, committed := g.b.offsets.Committed(g.name, p.Topic.ID, p.Index)
	if !committed || c.Offset >= start {
		return reading{}, false
	}
	return reading{start: start, total: c.Missed + start - c.Offset, deletion: d}, true
}

func (g *liveGroup) note(p *Partition, r reading) {
	if g.readings.byPartition == nil {
		g.readings.byPartition = map[partitionID]reading{}
	}
	g.readings.byPartition[p.id()] = r
}

// beginReading is called when members arrive in these partitions.
func (g *liveGroup) beginReading(partitions []*Partition) {
	deletion := g.pendingDeletion()
	for _, p := range partitions {
		r := g.readings.byPartition[p.id()]
		needed := g.isStoring(r)
		if !needed {
			r, needed = g.newReading(p, deletion)
		}
		if needed {
			r.consumer, r.until = "", untilMembersLeave
			g.note(p, r)
		} else {
			delete(g.readings.byPartition, p.id())
		}
	}
}

const untilMembersLeave = math.MaxUint64

// endReading is called when the last member leaves these partitions.
func (g *liveGroup) endReading(partitions []*Partition) {
	if g.readings.stored.Load() == g.readings.submitted {
		g.forgetReadings(partitions)
		return
	}
	for _, p := range partitions {
		r := g.readings.byPartition[p.id()]
		r.until = g.readings.submitted
		g.note(p, r)
	}
	g.readings.tidyAt = g.readings.submitted
}

// readOnce must be called before submitting a commit that is not a member's. The commit is a seek
// if consumer is empty, and otherwise that consumer's commit.
func (g *liveGroup) readOnce(p *Partition, consumer string) {
	if g.hasMemberIn(p) {
		return
	}
	r := g.readings.byPartition[p.id()]
	if !g.isRead(p) {
		r, _ = g.newReading(p, g.pendingDeletion())
	}
	r.consumer, r.until = cmp.Or(consumer, r.consumer), g.readings.submitted+1
	g.note(p, r)
	if r.consumer == "" {
		g.readings.tidyAt = r.until
	} else {
		g.readings.consumerAt = r.until
	}
}

// existsOrSoonWill reports whether the group exists, or has a first commit on its way to the disk
// from a consumer that has not joined. That consumer's reading must be kept. If the commit fails,
// the seek's last unlock forgets the group.
func (g *liveGroup) existsOrSoonWill() bool {
	storing := g.readings.stored.Load() < g.readings.consumerAt // read this first, or the commit could end between the two reads
	return storing || g.exists()
}

func (g *liveGroup) forgetReadings(partitions []*Partition) {
	for _, p := range partitions {
		delete(g.readings.byPartition, p.id())
	}
}

// tidyReadings forgets the readings that are over. It only frees memory.
func (g *liveGroup) tidyReadings() {
	if at := g.readings.tidyAt; at != 0 && g.readings.stored.Load() >= at {
		maps.DeleteFunc(g.readings.byPartition, func(_ partitionID, r reading) bool { return r.consumer == "" && !g.isStoring(r) })
		g.readings.tidyAt = 0
	}
}

// submit gives the ledger some of the group's commits, with the counts of missed records from their readings.
func (g *liveGroup) submit(entries []ledger.Entry, done func(error)) {
	for i, e := range entries {
		entries[i].MissedAtLeast = g.readings.byPartition[partitionID{e.Topic, e.Partition}].ledgerNeeds(e.Offset)
	}
	g.readings.submitted++
	g.b.offsets.Submit(entries, func(err error) {
		g.readings.stored.Add(1)
		done(err)
	})
}
