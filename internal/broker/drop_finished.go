package broker

import "errors"

// emptySegmentBytes is the size at which an active segment that holds only
// finished records is sealed, so that it can be removed.
const emptySegmentBytes = 256 << 10

// dropFinished moves each partition's start past the records that every group reading the topic
// has durably finished. It moves nothing while no group reads the topic.
func (b *Broker) dropFinished(t *Topic) (err error) {
	var moves []Move
	for _, p := range t.Partitions() {
		start, _ := p.Range()
		if group, floor := b.slowest(p); group != "" && floor.Committed > start {
			moves = append(moves, Move{p, start, floor.Committed})
		}
	}
	// Check for backups and new readers after deciding the moves. A backup or a reader that
	// begins after this check does not need the records that the moves drop.
	if len(moves) == 0 || b.queues.backups.Load() > 0 || b.hasNewReader(t) {
		return nil
	}
	for _, m := range moves {
		p := m.Partition
		err = errors.Join(err, b.moveStart(p, m.To))
		if start, end := p.Range(); start == end && p.Bytes() >= emptySegmentBytes {
			err = errors.Join(err, p.Roll())
		}
	}
	return err
}

// hasNewReader reports whether an ordered group has joined a topic, and has yet to commit there.
func (b *Broker) hasNewReader(t *Topic) (found bool) {
	b.eachFollower(t.Name, func(g *liveGroup) {
		_, subscribed := g.topics[t.Name]
		found = found || subscribed && g.hasMembers() && !b.offsets.HasCommitsIn(g.name, t.ID)
	})
	return found
}
