package weir

import (
	"cmp"
	"context"

	"github.com/weirmq/weir/internal/client"
)

// Purge says which of a topic's records to drop. The zero value drops none.
type Purge struct {
	Partitions []int  // none means all
	Before     Origin // the first record to keep; [FromEnd] drops them all
	DryRun     bool   // report the moves without making them
}

// PurgeTopic drops a topic's oldest records durably, and returns how each partition's
// start has moved. The topic keeps its settings, its offsets and its scheduled records.
// Groups that are behind the new start move up to it, and count nothing as missed.
//
// The place is turned into offsets first, so records that arrive during the call are
// kept. An offset beyond a partition's end fails with [ErrOutOfRange], and drops nothing.
// After [ErrOutcomeUnknown], some partitions may have been purged and others not.
func (c *Client) PurgeTopic(ctx context.Context, name string, purge Purge) ([]Move, error) {
	partitions, err := checkPartitions(name, purge.Partitions)
	err = cmp.Or(err, purge.Before.check())
	if err != nil {
		return nil, public(err, false)
	}
	moves, err := c.core.PurgeTopic(ctx, name, client.Purge{
		Partitions: partitions, Before: purge.Before.position, DryRun: purge.DryRun,
	})
	if err != nil {
		return nil, err
	}
	return mapped(moves, move), nil
}
