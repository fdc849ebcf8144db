package broker

// Only Kafka's clients need these methods.

import (
	"context"

	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
)

// Defaults are the settings of a new topic whose creator gives no settings.
func (b *Broker) Defaults() settings.Topic { return b.defaults }

// ReserveProducerIDs returns the first of count ids that have never been
// reserved, across restarts too. Calls must not overlap.
//
// Ids also keep ahead of the clock, so that a producer that outlives its data
// directory, as after a restore, does not share its id with a new one.
func (b *Broker) ReserveProducerIDs(ctx context.Context, count int64) (int64, error) {
	first := max(b.offsets.ProducerIDs(), b.cfg.Clock.Wall())
	return first, b.Store(ctx, ledger.Entry{Kind: ledger.EntryProducerIDs, Commit: ledger.Commit{Offset: first + count}})
}
