package server

import (
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

func (c *conn) purge(r request, m *wire.Purge) (wire.Message, error) {
	t, err := c.topic(access.Admin, m.Topic)
	if err != nil {
		return nil, err
	}
	if err := c.reserve(r, len(t.Partitions())*partitionBytes); err != nil {
		return nil, err
	}
	moves, err := c.planPurge(t, m)
	if err != nil {
		return nil, err
	}
	var answer wire.Purged
	for i, move := range moves {
		start, err := c.purgePartition(move)
		if err != nil {
			c.LogFailedPurge(t.Name, moves[:i+1], err)
			return nil, mayHaveChanged(err)
		}
		answer.Starts = append(answer.Starts, start)
	}
	c.LogPurge(t.Name, moves)
	return &answer, nil
}

// planPurge returns the move of each partition's start. It checks every one, so
// that a purge which is refused has dropped nothing.
func (c *conn) planPurge(t *broker.Topic, m *wire.Purge) ([]broker.Move, error) {
	if len(m.Before) != len(m.Partitions) || !ascending(m.Partitions) {
		return nil, errcode.New(errcode.Invalid, "a purge needs an offset for each partition, and the partitions in rising order")
	}
	var moves []broker.Move
	for i, index := range m.Partitions {
		p, err := t.Partition(index)
		if err != nil {
			return nil, err
		}
		before, err := p.Resolve(c.ctx, settings.Position{Kind: settings.AtOffset, Value: m.Before[i]})
		droppedAlready := errcode.Is(err, errcode.OutOfRange) && m.Before[i] < before
		if err != nil && !droppedAlready {
			return nil, err
		}
		start, _ := p.Range()
		moves = append(moves, broker.Move{Partition: p, From: start, To: max(start, before)})
	}
	return moves, nil
}

// purgePartition does not begin once the connection has ended, and does not stop once it has begun.
func (c *conn) purgePartition(move broker.Move) (start int64, err error) {
	if c.ctx.Err() != nil {
		return 0, errcode.New(errcode.Unavailable, "the purge stopped before partition %d, and it is safe to run it again", move.Partition.Index)
	}
	return c.b.Purge(c.storing(), move.Partition, move.To)
}

// mayHaveChanged is err for a request that has done a part of its work, whatever err's own class.
func mayHaveChanged(err error) error {
	unknown := *errcode.From(err)
	unknown.Class = errcode.Unknown
	return &unknown
}
