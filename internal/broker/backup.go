package broker

import (
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/ledger"
)

// What only a backup needs of the broker.

// Snapshot restates every durable commit.
func (b *Broker) Snapshot() []ledger.Entry { return b.offsets.Snapshot() }

// Deleted reports whether t has been deleted, waiting for a deletion under way.
func (b *Broker) Deleted(t *Topic) bool {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	b.topicsMu.RLock()
	defer b.topicsMu.RUnlock()
	return b.running() == nil && b.byID[t.ID] == nil
}

// CommitDamage lists the damage that may have cost groups their latest commits.
func (b *Broker) CommitDamage() []commitlog.Damage {
	return slices.DeleteFunc(b.offsets.Damage(), func(d commitlog.Damage) bool { return d.From >= d.To })
}
