package client

import (
	"context"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// Purge says which of a topic's records to drop. See weir.Purge.
type Purge struct {
	Partitions []int32
	Before     settings.Position
	Offsets    []int64 // if given, replaces Before: one for each of Partitions, which must be in rising order
	DryRun     bool
}

// PurgeTopic drops records, and returns the move of each partition's start. The
// request has the topic's identity and fixed offsets, so sending it again drops nothing more.
func (c *Client) PurgeTopic(ctx context.Context, name string, purge Purge) ([]wire.Move, error) {
	topic, err := c.lookUp(ctx, name, false)
	if err != nil {
		return nil, err
	}
	ranges, err := c.ranges(ctx, c.config.RetryFor, topic.ID, purge.Before)
	if err != nil {
		return nil, err
	}
	moves, err := purge.plan(name, ranges)
	if err != nil || purge.DryRun {
		return moves, c.public(err, false)
	}

	request := wire.Purge{Topic: topic.ID}
	for _, m := range moves {
		request.Partitions = append(request.Partitions, m.Partition)
		request.Before = append(request.Before, m.To)
	}
	var reply wire.Purged
	if err := c.do(ctx, c.config.RetryFor, wire.TypePurge, &request, &reply); err != nil {
		return nil, tooOldFor("purge", err)
	}
	if len(reply.Starts) != len(moves) {
		return nil, c.public(errcode.New(errcode.Malformed, "asked to purge %d partitions, the broker answered for %d", len(moves), len(reply.Starts)), true)
	}
	for i, start := range reply.Starts {
		moves[i].To = start
	}
	return moves, nil
}

// plan turns a purge into offsets. ranges says where p.Before lies in each partition of the topic.
func (p Purge) plan(topic string, ranges []wire.Range) ([]wire.Move, error) {
	partitions := slices.Compact(slices.Sorted(slices.Values(p.Partitions)))
	if len(partitions) == 0 {
		for index := range ranges {
			partitions = append(partitions, int32(index))
		}
	}
	var moves []wire.Move
	for i, index := range partitions {
		if int(index) >= len(ranges) {
			return nil, noPartition(topic, int(index), len(ranges))
		}
		r := ranges[index]
		before := r.At
		switch {
		case len(p.Offsets) > 0:
			before = p.Offsets[i]
		case p.Before.Kind == settings.AtOffset: // which may be below the start
			before = p.Before.Value
		case r.Err != nil:
			return nil, r.Err
		}
		if before > r.End {
			return nil, errcode.New(errcode.OutOfRange, "offset %d is beyond the end of partition %d of %q, which is %d", before, index, topic, r.End)
		}
		moves = append(moves, wire.Move{Partition: index, From: r.Start, To: max(r.Start, before)})
	}
	return moves, nil
}
