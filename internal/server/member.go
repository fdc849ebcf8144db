package server

import (
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/ledger"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

var errNotMember = errcode.New(errcode.Invalid, "this connection has not joined a group")

// join makes the connection a member. The request stays open, and each change
// of assignment is pushed as a part of its answer.
func (c *conn) join(r request, body []byte) error {
	var m wire.Join
	if err := wire.Decode(body, &m); err != nil {
		return err
	}
	spec, err := c.memberSpec(m.Group, m.Topics, m.Seen, m.SessionMs)
	if err != nil {
		return err
	}
	spec.Release = time.Duration(m.ReleaseMs) * time.Millisecond
	member, err := c.b.Join(spec)
	if err != nil {
		return err
	}
	c.joined = true
	c.member = member
	r.charge.Release() // the request stays open for long, and the broker has what it needs of it
	from := m.From
	c.workers.Go(func() {
		err := c.pushAssignments(r, member, from)
		member.Leave()
		c.reply(r, nil, err)
	})
	return nil
}

// memberSpec checks what a request to join a group of either kind says.
func (c *conn) memberSpec(group string, topics []string, seen []uint64, sessionMs uint32) (broker.MemberSpec, error) {
	spec := broker.MemberSpec{
		Group: group, Client: c.client, Addr: c.RemoteAddr(), Topics: topics, Seen: map[string]uint64{},
		Session: time.Duration(sessionMs) * time.Millisecond,
	}
	switch {
	case c.joined:
		return spec, errcode.New(errcode.Invalid, "a connection joins once: open another")
	case len(topics) == 0:
		return spec, errcode.New(errcode.Invalid, "a member needs at least one topic")
	case len(seen) != 0 && len(seen) != len(topics):
		return spec, errcode.New(errcode.Invalid, "a join names %d topics and %d identities", len(topics), len(seen))
	}
	for i, topic := range topics {
		if err := c.Allow(access.Consume, topic); err != nil {
			return spec, err
		}
		if len(seen) > 0 {
			spec.Seen[topic] = seen[i]
		}
	}
	return spec, nil
}

func (c *conn) pushAssignments(r request, member *broker.Member, from settings.Position) error {
	for {
		select {
		case <-member.Changed():
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
		if err := c.pushAssignment(r, member, from); err != nil {
			return err
		}
	}
}

func (c *conn) pushAssignment(r request, member *broker.Member, from settings.Position) error {
	cost, err := assignmentCost(member)
	if err != nil {
		return err
	}
	charge := c.NewCharge()
	defer charge.Release()
	if err := charge.Grow(c.ctx, cost); err != nil {
		return err
	}
	grants, err := member.Assignment(c.ctx, from)
	if err != nil {
		return err
	}
	a := wire.Assignment{Member: member.Name, Grants: make([]wire.Grant, len(grants))}
	for i, g := range grants {
		p := g.Partition
		a.Grants[i] = wire.Grant{TopicName: p.Topic.Name, Topic: p.Topic.ID, Partition: p.Index, ID: g.ID, Offset: g.Offset, Revoked: g.Revoked}
	}
	c.Doubt()
	return c.part(r, &a)
}

func assignmentCost(member *broker.Member) (bytes int, err error) {
	grants, err := member.Grants(false)
	for _, g := range grants {
		bytes += partitionBytes + namesCost(g.Partition.Topic.Name)
	}
	return bytes, err
}

// heartbeat keeps a member's or a worker's session alive. From anyone else it is a ping.
func (c *conn) heartbeat(r request, _ []byte) error {
	var err error
	if c.member != nil {
		err = c.member.Heartbeat()
	} else if w := c.worker.Load(); w != nil {
		err = w.Heartbeat()
	}
	c.reply(r, &wire.Empty{}, err)
	return nil
}

func (c *conn) commit(r request, body []byte) error {
	var m wire.Commit
	if err := wire.Decode(body, &m); err != nil {
		return err
	}
	if c.member == nil {
		return errNotMember
	}
	answer := wire.Committed{Errs: make([]*errcode.Error, len(m.Offsets))}
	var progress []broker.Progress
	var places []int // of each progress in the request
	for i, o := range m.Offsets {
		p, err := c.partition(access.Consume, o.Topic, o.Partition)
		answer.Errs[i] = c.failure(r, err)
		if err == nil {
			progress = append(progress, broker.Progress{Partition: p, Grant: o.Grant, Commit: ledger.Commit{Offset: o.Offset, Missed: o.Missed}})
			places = append(places, i)
		}
	}
	c.member.Commit(progress, func(errs []error) {
		for i, err := range errs {
			answer.Errs[places[i]] = c.failure(r, err)
		}
		c.reply(r, &answer, nil)
	})
	return nil
}

func (c *conn) release(r request, body []byte) error {
	var m wire.Release
	if err := wire.Decode(body, &m); err != nil {
		return err
	}
	if c.member == nil {
		return errNotMember
	}
	var grants []broker.Grant
	for _, held := range m.Grants {
		if p, err := c.partition(access.Consume, held.Topic, held.Partition); err == nil { // a deleted topic has no grants
			grants = append(grants, broker.Grant{Partition: p, ID: held.Grant})
		}
	}
	c.reply(r, &wire.Empty{}, c.member.Release(grants...))
	return nil
}
