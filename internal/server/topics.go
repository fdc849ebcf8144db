package server

import (
	"context"
	"slices"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

func describeTopic(t *broker.Topic) *wire.Topic {
	if t.Damage != nil {
		return &wire.Topic{Name: t.Name, ID: t.ID, Err: errcode.From(*t.Damage)}
	}
	return &wire.Topic{Name: t.Name, ID: t.ID, Settings: t.Settings().Values()}
}

func (c *conn) metadata(r request, m *wire.Metadata) (wire.Message, error) {
	var answer wire.Topics
	if len(m.Names) == 0 {
		topics := c.b.Topics()
		if err := c.reserve(r, len(topics)*(topicBytes+limits.NameBytes)); err != nil {
			return nil, err
		}
		answer.Topics = make([]wire.Topic, 0, len(topics))
		for _, t := range topics {
			if c.Pass.Allows(listener.AnyRight, t.Name) {
				answer.Topics = append(answer.Topics, *describeTopic(t))
			}
		}
	}
	ctx, cancel := context.WithTimeout(c.ctx, waitFor(m.WaitMs))
	defer cancel()
	r.charge.Polling(cancel)
	answer.Topics = slices.Grow(answer.Topics, len(m.Names))
	for _, name := range m.Names {
		if t, err := c.findTopic(ctx, name, m.Create); err != nil {
			answer.Topics = append(answer.Topics, wire.Topic{Name: name, Err: c.failure(r, err)})
		} else {
			answer.Topics = append(answer.Topics, *describeTopic(t))
		}
	}
	return &answer, nil
}

// findTopic makes a missing topic, or waits for someone else to until ctx ends.
func (c *conn) findTopic(ctx context.Context, name string, create bool) (*broker.Topic, error) {
	right, find := listener.AnyRight, c.b.Topic
	if create {
		right, find = access.Produce, c.b.EnsureTopic
	}
	if err := c.Allow(right, name); err != nil {
		return nil, err
	}
	for {
		changed := c.b.Changed()
		t, err := find(name)
		if !errcode.Is(err, errcode.UnknownTopic) {
			return t, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (c *conn) offsets(r request, m *wire.Offsets) (wire.Message, error) {
	t, err := c.topic(listener.AnyRight, m.Topic)
	if err != nil {
		return nil, err
	}
	if err := c.reserve(r, len(t.Partitions())*partitionBytes); err != nil {
		return nil, err
	}
	var answer wire.Ranges
	for _, p := range t.Partitions() {
		at, err := p.Resolve(c.ctx, m.Position)
		if errcode.Is(err, errcode.SyncFailed) || c.ctx.Err() != nil && err != nil { // the wait for the last fsync did not succeed
			return nil, err
		}
		start, end := p.Range()
		answer.Partitions = append(answer.Partitions, wire.Range{Err: c.failure(r, err), Start: start, End: end, Bytes: p.Bytes(), At: at})
	}
	return &answer, nil
}

func (c *conn) changeTopic(r request, m *wire.ChangeTopic) (wire.Message, error) {
	if err := c.Allow(access.Admin, m.Name); err != nil {
		return nil, err
	}
	change := c.b.AlterTopic
	if r.kind == wire.TypeCreateTopic {
		change = c.b.CreateTopic
	}
	t, err := change(m.Name, m.Settings...)
	if err != nil {
		return nil, err
	}
	return describeTopic(t), nil
}

func (c *conn) deleteTopic(_ request, m *wire.Name) (wire.Message, error) {
	return &wire.Empty{}, c.DeleteTopic(m.Name)
}
