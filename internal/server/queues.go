package server

import (
	"context"
	"fmt"
	"math"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

func describeQueue(q broker.QueueView) wire.Queue {
	return wire.Queue{
		Topic: q.Topic.Name,
		QueueSettings: wire.QueueSettings{
			Attempts: q.Attempts, FirstBackoffMs: q.FirstBackoff.Milliseconds(), MaxBackoffMs: q.MaxBackoff.Milliseconds(), DeadLetter: q.DeadLetter,
		},
		Running: int64(q.Running), Waiting: int64(q.Waiting), Failed: int64(q.Failed), HeldByKey: int64(q.HeldByKey), Problem: q.Problem,
	}
}

// alterGroup makes every check that it can before it changes anything.
func (c *conn) alterGroup(_ request, m *wire.AlterGroup) (wire.Message, error) {
	changes, err := c.queueChanges(m.Changes)
	if err == nil {
		err = checkAlterGroup(m, changes)
	}
	var t *broker.Topic
	if err == nil && m.Topic != "" {
		t, err = c.topicNamed(access.Admin, m.Topic)
	}
	if err != nil {
		return nil, err
	}

	ctx, isNew, becameShared := c.storing(), false, false
	if m.Kind != wire.KeepKind {
		before, _ := c.b.Group(m.Group) // SetKind reports a group that is missing
		err := c.b.SetKind(ctx, m.Group, m.Kind == wire.Shared, func(topics []string) error { return c.AllowGroup(m.Group, topics) })
		isNew = t != nil && errcode.Is(err, errcode.UnknownGroup)
		if err != nil && !isNew {
			return nil, err
		}
		becameShared = !isNew && !before.Shared && m.Kind == wire.Shared
	}
	switch {
	case t != nil && m.Kind != wire.Ordered:
		err = c.b.AlterQueue(ctx, m.Group, t, changes)
	case isNew:
		err = c.makeOrdered(ctx, m.Group, t)
	}
	if err != nil && becameShared { // the error's own class would say that nothing was written
		err = &errcode.Error{Code: errcode.From(err).Code, Class: errcode.Unknown,
			Message: fmt.Sprintf("group %q is now shared, but changing its settings failed: %v", m.Group, err)}
	}
	return &wire.Empty{}, err
}

func checkAlterGroup(m *wire.AlterGroup, changes broker.QueueChanges) error {
	hasChanges := changes != broker.QueueChanges{}
	switch {
	case m.Kind > wire.Shared:
		return errcode.New(errcode.Invalid, "there is no kind of group numbered %d", m.Kind)
	case hasChanges && m.Kind == wire.Ordered:
		return errcode.New(errcode.Invalid, "only a shared group keeps attempts, a backoff and a dead-letter topic; an ordered one takes them from each consumer")
	case m.Topic == "" && (hasChanges || m.Kind == wire.KeepKind):
		return errcode.New(errcode.Invalid, "a group's settings are for one topic: name it")
	}
	if err := settings.CheckGroupName(m.Group); err != nil {
		return err
	}
	return changes.Check([]string{m.Topic})
}

// makeOrdered makes an ordered group, at the start of a topic.
func (c *conn) makeOrdered(ctx context.Context, group string, t *broker.Topic) error {
	moves, err := c.b.PlanSeek(ctx, group, t, nil, settings.Position{Kind: settings.AtStart})
	if err != nil {
		return err
	}
	return c.b.SeekIdle(ctx, group, moves, "")
}

// topicNamed finds a topic that the client has a right to.
func (c *conn) topicNamed(right access.Right, name string) (*broker.Topic, error) {
	if err := c.Allow(right, name); err != nil {
		return nil, err
	}
	return c.b.Topic(name)
}

// pending sends a part for each record, so that it holds few in memory however many there are.
func (c *conn) pending(r request, m *wire.Pending) (wire.Message, error) {
	if m.Topic != "" {
		if _, err := c.topicNamed(access.Consume, m.Topic); err != nil {
			return nil, err
		}
	}
	if _, err := c.Group(m.Group); err != nil { // the client may see none of it
		return nil, err
	}
	visible := func(topic string) bool {
		return (m.Topic == "" || topic == m.Topic) && c.Pass.Allows(access.Consume, topic)
	}
	return &wire.Empty{}, c.b.Pending(m.Group, visible, func(p broker.PendingRecord) error {
		return c.queuePart(r, &wire.PendingRecord{
			Topic: p.Topic, Partition: p.Partition, Offset: p.Offset, HasKey: p.Key != nil, Key: p.Key,
			State: wire.PendingState(p.State), Attempts: p.Attempts, Owner: p.Owner, Since: p.Since, Due: p.Due, Error: p.Error,
		})
	})
}

func (c *conn) retryOrSkip(r request, m *wire.Selection) (wire.Message, error) {
	t, err := c.topicNamed(access.Admin, m.Topic)
	if err != nil {
		return nil, err
	}
	operate := c.b.Retry
	if r.kind == wire.TypeSkip {
		operate = c.b.Skip
	}
	partition := int32(min(max(m.Partition, math.MinInt32), math.MaxInt32))
	count, err := operate(c.storing(), m.Group, broker.Selection{Topic: t, Partition: partition, Offset: m.Offset, All: m.All})
	return &wire.Selected{Count: int64(count)}, err
}

// queueCost has room to list all of a group's pending records, and to send one with the largest key.
func queueCost(l *limits.Limits, body []byte) int {
	const placeBytes = 48 // in a list that is growing
	return groupViewCost(l, body) + placeBytes*l.Pending + 2*l.RecordBytes
}
