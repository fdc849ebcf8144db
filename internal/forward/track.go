package forward

import (
	"math"
	"slices"
)

// A track is the forwarder's progress in one partition of the source. Its offsets keep
// this order:
//
//	committed <= safe <= next
type track struct {
	partition
	topicID uint64 // Weir's
	route   *route
	stop    int64 // the first offset not to forward

	held    bool // the group has given the partition to this member
	reading bool // it is held, and not being given back

	next      int64 // the offset to read next
	safe      int64 // every record below this offset is stored
	committed int64 // the last offset that the source confirmed

	unstored    int      // records that have been read and are not yet stored
	uncommitted int      // bytes that are stored, and that count against the backlog until they are committed
	gaps        []extent // of records that were gone before they were read, not yet told to the source
}

// noOffset is the commit of a Kafka group that has none.
const noOffset = -1

// hold begins to read a partition that the group has given to this member, with its commit.
// If that commit can be this forwarder's own, reading goes on from
// where it had come to. Otherwise the group has been moved, and reading starts at the commit.
// b.mu is held.
func (b *backlog) hold(p partition, topicID uint64, commit int64) *track {
	t := b.tracks[p]
	if t != nil {
		b.release(t)
	}
	if t == nil || t.topicID != topicID || commit < t.committed || commit > t.safe {
		t = &track{partition: p, topicID: topicID, route: b.route(p.topic), stop: math.MaxInt64, next: commit, safe: commit}
		if b.ends != nil {
			t.stop = b.ends[p]
		}
		b.tracks[p] = t
	}
	t.confirm(commit)
	t.held = true
	t.reading = true
	return t
}

// stopReading forgets the track's records that are in no batch yet, to read them again
// if the partition comes back. b.mu is held.
func (b *backlog) stopReading(t *track) {
	t.reading = false
	queue := t.route.queueOf(t)
	*queue = slices.DeleteFunc(*queue, func(r *run) bool {
		if r.track != t {
			return false
		}
		t.next = min(t.next, r.offset)
		t.unstored -= r.count
		b.charge(t.route, -r.memory())
		return true
	})
	t.gaps = slices.DeleteFunc(t.gaps, func(gap extent) bool { return gap.end > t.next })
	t.advanceIfStored()
}

// release follows the loss of a partition. Its batches still go to the destination. b.mu is held.
func (b *backlog) release(t *track) {
	b.stopReading(t)
	t.held = false
	b.charge(t.route, -t.uncommitted)
	t.uncommitted = 0
}

// forget releases a partition that has no more to commit, or no longer exists. b.mu is held.
func (b *backlog) forget(t *track) {
	b.release(t)
	if b.tracks[t.partition] == t {
		delete(b.tracks, t.partition)
	}
}

// wants reports whether more of a track should be read now. b.mu is held.
func (b *backlog) wants(t *track) bool {
	return t.reading && !b.stopping && t.next < t.stop && b.room(t.route) >= leastPace
}

// add queues what has been read of a track, up to the offset next. b.mu is held.
func (b *backlog) add(t *track, runs []*run, next int64) {
	for _, r := range runs {
		t.unstored += r.count
		b.charge(t.route, r.memory())
	}
	queue := t.route.queueOf(t)
	*queue = append(*queue, runs...)
	t.next = next
	t.advanceIfStored()
}

// miss notes records that were gone before they were read. b.mu is held.
func (b *backlog) miss(t *track, gap extent) {
	t.gaps = append(t.gaps, gap)
	b.note.printf("topic %q partition %d: offsets %d to %d expired or were lost at the source before they were forwarded",
		t.topic, t.index, gap.start, gap.end-1)
}

// markStored follows the storing of a track's oldest unstored run. b.mu is held.
func (b *backlog) markStored(r *run) {
	t := r.track
	t.unstored -= r.count
	t.safe = r.end()
	t.advanceIfStored()
	if t.held {
		t.uncommitted += r.memory()
	} else {
		b.charge(t.route, -r.memory())
	}
}

// advanceIfStored passes over offsets that have no record to forward.
func (t *track) advanceIfStored() {
	if t.unstored == 0 {
		t.safe = t.next
	}
}

// confirm notes the source's commit.
func (t *track) confirm(offset int64) {
	t.committed = offset
	t.gaps = slices.DeleteFunc(t.gaps, func(gap extent) bool { return gap.end <= offset })
}

// A commit is a track's progress at one moment, on its way to the source.
type commit struct {
	track  *track
	offset int64
	missed int64 // records in gaps since the last commit
	bytes  int   // of the backlog, that the commit frees
}

// dueCommits returns a commit for each held track that needs one. b.mu is held.
func (b *backlog) dueCommits() (due []commit) {
	for _, t := range b.tracks {
		if !t.held || t.safe == t.committed && t.uncommitted == 0 {
			continue
		}
		c := commit{track: t, offset: t.safe, bytes: t.uncommitted}
		for _, gap := range t.gaps {
			if gap.end <= t.safe {
				c.missed += gap.end - gap.start
			}
		}
		due = append(due, c)
	}
	return due
}

// markCommitted follows a commit that the source has confirmed. b.mu is held.
func (b *backlog) markCommitted(c commit) {
	t := c.track
	t.confirm(c.offset)
	freed := min(c.bytes, t.uncommitted) // a release may have freed them already
	t.uncommitted -= freed
	b.charge(t.route, -freed)
}

// allCommitted reports whether the source has confirmed all that is stored. b.mu is held.
func (b *backlog) allCommitted() bool {
	for _, t := range b.tracks {
		if t.safe != t.committed {
			return false
		}
	}
	return true
}
