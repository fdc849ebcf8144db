// Package dispatch is the dispatcher of one shared group: it decides which worker
// runs which record, and what becomes of a record that fails.
//
// A Group is a state machine. It has no clock, disk, socket or goroutine. The
// caller passes in events and the time, calls Decide, and carries out the
// Decisions. The transcripts in testdata show it at work.
//
// A group knows only the records that it has taken up and not finished. Those are its jobs. So a
// group's memory grows with the work in hand, and not with the backlog:
//
//	          committed               next                 end
//	              v                     v                    v
//	 ...finished  R . . W . F . . R f f   not yet taken up...
//
//	R running   W waiting   F failed   f fresh   . finished, and forgotten
//
// A job's life (job.go and outcome.go):
//
//	fresh ---lease---> running ---acknowledged------------------> finished
//	                    ^   |                                        ^
//	               lease|   +---fails, with no attempt left-> failed-+ dead-lettered,
//	                    |   | fails, or its lease is lost              or skipped
//	                    |   v
//	                   waiting
//
// What must stay true:
//
//   - A job has at most one lease, and a lease's number is never used again.
//   - Of a partition's jobs with one key, only the oldest can be leased. The next job's turn
//     comes when the caller reports that the oldest job's outcome is on the disk.
//   - The entries decided so far, cut short at any point, add up to a state in
//     which no unfinished record is forgotten (entry.go and saved.go).
package dispatch

import (
	"maps"
	"slices"
	"time"
)

// Time is the time since the Unix epoch, by a clock that never steps.
type Time = time.Duration

// TopicID is a topic's identity.
type TopicID = uint64

// Place names one record.
type Place struct {
	Topic     TopicID
	Partition int32
	Offset    int64
}

// Config holds a group's bounds.
type Config struct {
	// MaxPending bounds the jobs. With that many jobs, the group takes up no more records.
	MaxPending int
	// DeliveryBytes bounds the records of one delivery, unless the delivery has only one record.
	DeliveryBytes int
	// FirstLease is the number of the first lease.
	FirstLease uint64
}

// Decisions is what the events since the last Decide have led to.
type Decisions struct {
	// Entries are to be appended to the log, in order. They are valid until the next event.
	Entries []Entry
	// Deliveries may be sent once the entries are written.
	Deliveries []Delivery
	// Revoked are leases that have ended with no outcome from their workers.
	Revoked []Revocation
	// Finished is the value to pass to Synced, once the entries are on the disk. It is 0 if the
	// entries finish no job.
	Finished uint64
	// KeyWaits says that a job is waiting for its key until the entries are on the disk, so the
	// sync should start at once.
	KeyWaits bool
}

// Group is one shared group. It is not safe for concurrent use.
type Group struct {
	cfg     Config
	topics  map[TopicID]*topic
	workers map[WorkerID]*worker
	timers  timers
	pending int // jobs, in all topics

	lastLease uint64
	finished  uint64       // how many jobs have ever finished
	unsynced  line[*job]   // the most recently finished jobs, whose outcomes may not be on the disk
	toServe   line[*topic] // topics in which a job and a worker may both be free
	decided   Decisions
}

// New returns a group with no topics and no workers.
func New(cfg Config) *Group {
	return &Group{cfg: cfg, topics: map[TopicID]*topic{}, workers: map[WorkerID]*worker{}, lastLease: cfg.FirstLease - 1}
}

// Decide leases ready jobs to the workers that have asked, and hands over all that has been decided.
func (g *Group) Decide(now Time) Decisions {
	for g.toServe.len() > 0 {
		t := g.toServe.pop()
		t.toBeServed = false
		if g.serve(now, t) {
			g.mayServe(t) // at the back, so that topics take turns
		}
	}
	d := g.decided
	g.decided = Decisions{}
	if cap(d.Entries) <= reusedEntries {
		g.decided.Entries = d.Entries[:0]
	}
	return d
}

// reusedEntries is the largest list of entries whose memory is kept for the next Decisions.
const reusedEntries = 512

// Synced tells the group that the entries of a Decisions are on the disk. The group forgets the
// jobs that those entries finished, and the next job of each of their keys becomes ready. Synced
// calls moved with the partition of each forgotten job.
func (g *Group) Synced(finished uint64, moved func(TopicID, int32)) {
	for g.finished-uint64(g.unsynced.len()) < finished {
		j := g.unsynced.pop()
		if !j.partition.discarded {
			g.forget(j)
			moved(j.partition.topic.id, j.partition.index)
		}
	}
}

// Pending is how many jobs the group has.
func (g *Group) Pending() int { return g.pending }

// Topics lists the topics that the group has begun, sorted.
func (g *Group) Topics() []TopicID { return slices.Sorted(maps.Keys(g.topics)) }

// HasTopics reports whether the group has begun any topic.
func (g *Group) HasTopics() bool { return len(g.topics) > 0 }

// find returns the unfinished job at a place, or nil.
func (g *Group) find(at Place) *job {
	p := g.existingPartition(at.Topic, at.Partition)
	if p == nil {
		return nil
	}
	if j := p.jobs[at.Offset]; j != nil && j.State != finished {
		return j
	}
	return nil
}
