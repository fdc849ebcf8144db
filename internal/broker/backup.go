package broker

import (
	"iter"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/queuelog"
)

// Only a backup uses these methods.

// Snapshot restates every durable commit, except those in partitions that a topic has not gained,
// or has not gained yet.
func (b *Broker) Snapshot() []ledger.Entry {
	return slices.DeleteFunc(b.offsets.Snapshot(), func(e ledger.Entry) bool {
		t, err := b.TopicByID(e.Topic)
		return err == nil && t.Damage == nil && int(e.Partition) >= len(t.Partitions())
	})
}

// SnapshotQueues restates every shared group, with its leases given back. Until
// done is called, topics keep their finished records: the snapshot may need them.
func (b *Broker) SnapshotQueues() (groups queuelog.Groups, done func()) {
	b.queues.backups.Add(1)
	groups = queuelog.Groups{}
	step := b.queues.store.Step() // a backup holds dates, as the log does
	b.restateQueues(func(name string, entries iter.Seq[dispatch.Entry]) {
		for e := range entries {
			e.Job.Since, e.Job.Due = e.Job.Since+step, e.Job.Due+step
			groups.Apply(name, e)
		}
		groups[name].GiveBackLeases()
	})
	return groups, func() { b.queues.backups.Add(-1) }
}

// Deleted reports whether t has been deleted. If a deletion is under way, it waits for the outcome.
func (b *Broker) Deleted(t *Topic) bool {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	return b.running() == nil && b.byID[t.ID] == nil
}

// CommitDamage lists the damage that may have cost groups their latest commits or outcomes.
func (b *Broker) CommitDamage() []commitlog.Damage {
	return slices.DeleteFunc(append(b.offsets.Damage(), b.queues.store.Damage()...), func(d commitlog.Damage) bool { return d.From >= d.To })
}
