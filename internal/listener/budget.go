package listener

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// Budget bounds the bytes that clients can make the broker hold in memory.
// A size over the whole budget counts as the whole budget, so that it waits
// for everything else to be released, and not for ever.
type Budget struct {
	total int
	free  *semaphore.Weighted
}

// NewBudget returns a budget of total bytes.
func NewBudget(total int) *Budget {
	return &Budget{total: total, free: semaphore.NewWeighted(int64(total))}
}

// Cost is what a buffer of size bytes takes from the budget.
func (b *Budget) Cost(size int) int64 { return int64(min(size, b.total)) }

// Acquire takes a cost from the budget. It waits for room until ctx ends.
func (b *Budget) Acquire(ctx context.Context, cost int64) error { return b.free.Acquire(ctx, cost) }

// TryAcquire takes a cost from the budget if it can do so without waiting.
func (b *Budget) TryAcquire(cost int64) bool { return b.free.TryAcquire(cost) }

// Release gives back a cost that was acquired.
func (b *Budget) Release(cost int64) { b.free.Release(cost) }
