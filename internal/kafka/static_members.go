package kafka

// A static member names itself with group.instance.id, and does not leave when it stops.
// The next consumer to join under that name takes its place, with its partitions and with no
// wait for its session to end. If the old one is still running, it is told that it is fenced.

import (
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
)

// An instance is the name of a static member. Its id is empty for any other.
type instance struct{ group, id string }

func instanceOf(group string, id *string) instance {
	if id == nil {
		return instance{group: group}
	}
	return instance{group, *id}
}

func (i instance) fenced() error {
	return refuse(fencedInstanceID, "another consumer has joined group %q with the group.instance.id %q", i.group, i.id)
}

// static returns the member that now has an instance's name, or nil.
func (ms *members) static(i instance) *member {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m := ms.byInstance[i]; m != nil && !m.Ended() {
		return m
	}
	return nil
}

// joinAs adds a member, or has it take the place of the one with the same instance id.
func (c *conn) joinAs(i instance, spec broker.MemberSpec) (*member, error) {
	if i.id == "" {
		return c.members.join(c.broker, i, spec, c.limits.Connections)
	}
	c.members.staticJoins.Lock()
	defer c.members.staticJoins.Unlock()
	old := c.members.static(i)
	if old == nil {
		return c.members.join(c.broker, i, spec, c.limits.Connections)
	}
	if err := c.mayDisplace(old); err != nil {
		return nil, err
	}
	if err := old.Resubscribe(spec); err != nil {
		return nil, err
	}
	return c.members.replace(old, spec), nil
}

// mayDisplace keeps a client from ending a member whose topics it may not read.
func (c *conn) mayDisplace(m *member) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, topic := range m.topics {
		if err := c.Allow(access.Consume, topic); err != nil {
			return err
		}
	}
	return nil
}

// replace gives a static member's place to a newcomer, which has another id and holds nothing yet.
func (ms *members) replace(old *member, spec broker.MemberSpec) *member {
	old.mu.Lock()
	old.replaced = true
	old.mu.Unlock()
	m := newMember(old.Member, old.instance, spec)
	ms.mu.Lock()
	defer ms.mu.Unlock()
	delete(ms.byID, old.id)
	ms.add(m)
	return m
}
