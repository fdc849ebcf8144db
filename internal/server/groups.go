package server

import (
	"slices"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

func topicsOf(view broker.GroupView) (topics []string) {
	for _, m := range view.Members {
		topics = append(topics, m.Topics...)
	}
	for _, v := range view.Partitions {
		if v.Partition.Index == 0 { // a view has all of a topic's partitions
			topics = append(topics, v.Partition.Topic.Name)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func (c *conn) listGroups(r request, _ *wire.Empty) (wire.Message, error) {
	var answer wire.Groups
	names := c.b.Groups()
	answer.Groups = make([]wire.GroupSummary, 0, len(names))
	for _, name := range names {
		view, err := c.Group(name)
		if err != nil { // gone just now, or not this client's to see
			continue
		}
		g := wire.GroupSummary{Name: name, Members: int32(len(view.Members)), Topics: topicsOf(view)}
		for _, v := range view.Partitions {
			g.Lag += v.Lag
		}
		if err := c.reserve(r, 2*namesCost(name)+namesCost(g.Topics...)); err != nil {
			return nil, err
		}
		answer.Groups = append(answer.Groups, g)
		if view.Shared {
			answer.Shared = append(answer.Shared, name)
		}
	}
	return &answer, nil
}

func (c *conn) describeGroup(r request, m *wire.Name) (wire.Message, error) {
	view, err := c.Group(m.Name)
	for _, v := range view.Partitions {
		if err == nil {
			_, _, err = v.Partition.SyncedRange(c.ctx)
		}
	}
	if err == nil && view.Shared {
		_ = c.b.SyncQueues(c.ctx) // if that fails, the description says why
	}
	if err == nil { // again, now that the ends take in all that has been acknowledged
		view, err = c.Group(m.Name)
	}
	if err == nil {
		err = c.reserve(r, listener.DescriptionBytes(view))
	}
	if err != nil {
		return nil, err
	}
	answer := wire.Group{Shared: view.Shared}
	for _, q := range view.Queues {
		answer.Queues = append(answer.Queues, describeQueue(q))
	}
	for _, m := range view.Members {
		answer.Members = append(answer.Members, wire.GroupMember{Name: m.Name, Addr: m.Addr, Topics: m.Topics})
	}
	answer.Partitions = slices.Grow(answer.Partitions, len(view.Partitions))
	for _, v := range view.Partitions {
		answer.Partitions = append(answer.Partitions, wire.GroupPartition{
			Topic: v.Partition.Topic.Name, Partition: v.Partition.Index, Committed: v.Committed, End: v.End,
			Lag: v.Lag, LagMs: c.b.LagTime(v).Milliseconds(), Missed: v.Missed, Owner: v.Owner,
		})
	}
	return &answer, nil
}

func (c *conn) seek(r request, m *wire.Seek) (wire.Message, error) {
	t, err := c.topicNamed(access.Admin, m.Topic)
	if err != nil {
		return nil, err
	}
	if err := c.reserve(r, len(t.Partitions())*(partitionBytes+namesCost(m.Group))); err != nil {
		return nil, err
	}
	moves, err := c.planSeek(t, m)
	if err != nil {
		return nil, err
	}
	if !m.DryRun {
		if err := c.b.Seek(c.storing(), m.Group, moves); err != nil {
			return nil, err
		}
		c.LogSeek(m.Group, moves)
	}
	var answer wire.Sought
	for _, move := range moves {
		answer.Moves = append(answer.Moves, wire.Move{Partition: move.Partition.Index, From: move.From, To: move.To})
	}
	return &answer, nil
}

// planSeek returns a seek's moves, by partition.
func (c *conn) planSeek(t *broker.Topic, m *wire.Seek) ([]broker.Move, error) {
	if m.To.Kind != settings.AtListed {
		return c.b.PlanSeek(c.ctx, m.Group, t, m.Partitions, m.To)
	}
	if len(m.Offsets) == 0 || len(m.Offsets) != len(m.Partitions) || !ascending(m.Partitions) {
		return nil, errcode.New(errcode.Invalid, "a seek to listed offsets needs one for each partition, and the partitions in rising order")
	}
	var moves []broker.Move
	for i, offset := range m.Offsets {
		move, err := c.b.PlanSeek(c.ctx, m.Group, t, m.Partitions[i:i+1], settings.Position{Kind: settings.AtOffset, Value: offset})
		if err != nil {
			return nil, err
		}
		moves = append(moves, move...)
	}
	return moves, nil
}

// ascending reports whether partitions are in order, with none repeated.
func ascending(partitions []int32) bool {
	for i := 1; i < len(partitions); i++ {
		if partitions[i] <= partitions[i-1] {
			return false
		}
	}
	return true
}

func (c *conn) deleteGroup(_ request, m *wire.Name) (wire.Message, error) {
	return &wire.Empty{}, c.DeleteGroup(c.ctx, m.Name, false)
}
