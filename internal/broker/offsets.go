package broker

import (
	"context"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/ledger"
)

// openOffsets must be called after openTopics, because commits are checked against the logs.
func (b *Broker) openOffsets() error {
	log, err := b.internalLog(datadir.OffsetsName)
	if err != nil {
		return err
	}
	b.offsets, err = ledger.Open(log, ledger.Config{
		Logger: b.cfg.Logger, SnapshotBytes: b.cfg.Limits.SnapshotBytes,
		WithRoom: b.reserve.SpendOnEntries, Running: b.running, Changed: b.commitsChanged,
	})
	if err != nil {
		return err
	}
	b.offsets.DropTopics(func(id uint64) bool { return !b.topicExists(id) })
	for _, t := range b.Topics() {
		for _, p := range t.Partitions() {
			furthest := b.offsets.Furthest(t.ID, p.Index)
			if err := b.reserve.Spend(func() error { return p.ResumeAt(furthest) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) commitsChanged(topic uint64, index int32) {
	t, err := b.TopicByID(topic)
	if err != nil {
		return
	}
	if index == ledger.AllPartitions {
		b.refreshFloors(t)
	} else if p, err := t.Partition(index); err == nil {
		b.refreshFloor(p)
	}
}

// floorsMayHaveMoved is refreshFloors, if there is a broker whose groups could have moved them.
func (st *Storage) floorsMayHaveMoved(t *Topic) {
	if b := st.broker.Load(); b != nil {
		b.refreshFloors(t)
	}
}

// refreshFloors is called after a change that may have moved any of a topic's floors. A group's
// first commit holds back every partition.
func (b *Broker) refreshFloors(t *Topic) {
	if t.Settings().Rejects() {
		for _, p := range t.Partitions() {
			b.refreshFloor(p)
		}
	}
}

// refreshFloor tells a partition how far all its groups have read, if its topic rejects records when full.
func (b *Broker) refreshFloor(p *Partition) {
	if !p.Topic.Settings().Rejects() || !b.queues.loaded.Load() {
		return
	}
	b.floorMu.Lock()
	defer b.floorMu.Unlock()
	_, floor := b.slowest(p)
	p.SetFloor(floor)
}

// slowest returns the floor that all the groups reading a topic have reached in a partition, and
// the group with the most lag. If no group reads the topic, the group is "".
func (b *Broker) slowest(p *Partition) (group string, floor commitlog.Floor) {
	group, offset := b.offsets.Slowest(p.Topic.ID, p.Index)
	floor = commitlog.Floor{Committed: offset, Finished: offset}
	b.queues.mu.Lock()
	defer b.queues.mu.Unlock()
	for name, positions := range b.queues.positions[p.Topic.ID] {
		at := positionIn(positions, p.Index)
		if group == "" || at.Committed < floor.Committed {
			floor.Committed = at.Committed
		}
		if group == "" || at.Finished < floor.Finished {
			group, floor.Finished = name, at.Finished
		}
	}
	return group, floor
}

// committedTopics lists the topics, damaged ones too, in which an ordered group has commits.
func (b *Broker) committedTopics(group string) (topics []*Topic) {
	for _, id := range b.offsets.TopicsOf(group) {
		if t, err := b.TopicByID(id); err == nil {
			topics = append(topics, t)
		}
	}
	sortByName(topics)
	return topics
}

// Committed is a group's durable commit in a partition, if it has one. A shared group's commit is
// its lowest unfinished offset.
func (b *Broker) Committed(group string, p *Partition) (ledger.Commit, bool) {
	if at, shared := b.queues.position(group, p); shared {
		return ledger.Commit{Offset: at.Committed, Missed: at.Missed}, true
	}
	return b.offsets.Committed(group, p.Topic.ID, p.Index)
}

// Store makes entries durable, all or none, without checking any grant. With no entries, it waits
// until the commits already submitted are durable.
func (b *Broker) Store(ctx context.Context, entries ...ledger.Entry) error {
	return await(ctx, func(done func(error)) { b.offsets.Submit(entries, done) })
}

func (p *Partition) entry(kind ledger.EntryKind, group string, c ledger.Commit) ledger.Entry {
	return ledger.Entry{Kind: kind, Group: group, Topic: p.Topic.ID, Partition: p.Index, Commit: c}
}
