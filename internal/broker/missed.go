package broker

// An ordered group's count of missed records never falls, and counts no record that it has read.
//
// The ledger has what its commits have reported. The log's start may also have
// passed the group's commit, and what that means depends on who is there:
//
//   - If nobody is reading, the records in between are lost to the group. They count at once.
//   - If somebody is, they may have been read and not yet committed. They count
//     only if that reader reports the gap, or a fetch of its is refused (classic_missed.go).
//
// When a reader arrives, what has counted so far is noted, and each of its commits brings
// the ledger up to that. A reader has not
// left until its last commit is on the disk, or has failed. A seek is a reader with one commit.

import (
	"cmp"
	"maps"
	"math"
	"sync/atomic"

	"github.com/weirmq/weir/internal/ledger"
)

// readings is what a group knows of who reads each partition. The group's lock guards it, but for stored.
type readings struct {
	byPartition map[partitionID]reading // a member's partition in which nothing was missed needs none
	submitted   uint64                  // how many times the group has given commits to the ledger
	stored      atomic.Uint64           // how many of those have ended, which they do in order
	tidyAt      uint64                  // when stored reaches this, some readings are over; 0 if none will be
	consumerAt  uint64                  // when stored reaches this, the last commit of a consumer that has not joined has ended
}

// A partitionID outlasts a Partition, which a failed deletion of its topic replaces.
type partitionID struct {
	topic uint64
	index int32
}

func (p *Partition) id() partitionID { return partitionID{p.Topic.ID, p.Index} }

// A reading is one stay of readers in a partition.
type reading struct {
	start    int64     // the partition's, when the first of them arrived, or when NoteGap was last called
	total    int64     // the group's count then
	deletion *deletion // of the group's commits, if one was under way then; the count goes with them
	consumer string    // the ReaderName of one that commits without joining, until EndConsumer; or ""
	until    uint64    // it lasts at least until readings.stored reaches this
}

// ledgerNeeds is the least that the ledger must count with a commit of that offset.
// The records from there to the start will be counted again once the readers have left.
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

// progress is the group's commit, with its whole count of missed records, in a partition that has that start.
func (g *liveGroup) progress(p *Partition, start int64) (c ledger.Commit, committed bool) {
	read := g.isRead(p) // first, or a commit could end between the two looks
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

// newReading is for a partition in which no commit is on its way to the disk. It reports whether the ledger is behind.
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

// beginReading follows the arrival of members in these partitions.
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

// endReading follows the departure of the last member from these partitions.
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

// readOnce comes before the submission of a commit that is no member's. With a consumer's name, it is not a seek.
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

// existsOrSoonWill also counts a first commit on its way to the disk from a consumer that has
// not joined, whose reading must be kept. Should that commit fail, the seek's last unlock forgets the group.
func (g *liveGroup) existsOrSoonWill() bool {
	storing := g.readings.stored.Load() < g.readings.consumerAt // first, or the commit could end between the two looks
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

// submit gives the ledger some of the group's commits, and with them what their readers found missed.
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
