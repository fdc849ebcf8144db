package listener

import (
	"context"
	"slices"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

// GroupViewBytes is the memory that it takes to list the groups' names and look at one group.
func GroupViewBytes(l *limits.Limits) int { return 32*l.Groups + 128*l.Partitions }

// DescriptionBytes is the memory that it takes to put a view of a group in a reply.
func DescriptionBytes(view broker.GroupView) (bytes int) {
	const entryBytes = 256 // a member or a partition, beyond its names
	for _, m := range view.Members {
		bytes += entryBytes + 4*len(m.Name)
		for _, topic := range m.Topics {
			bytes += 8 + 3*len(topic)
		}
	}
	for _, v := range view.Partitions {
		bytes += entryBytes + 2*len(v.Partition.Topic.Name) + 2*len(v.Owner)
	}
	for _, q := range view.Queues {
		bytes += entryBytes + 2*(len(q.Topic.Name)+len(q.DeadLetter)+len(q.Problem))
	}
	return bytes
}

// Group describes a group, without the topics that the client may not consume.
// If that is all of them, it is Forbidden.
func (p *Principal) Group(name string) (broker.GroupView, error) {
	view, err := p.Listeners.Broker.Group(name)
	if err != nil || p.Pass.AllowsAll(access.Consume) {
		return view, err
	}
	hidden := func(topic string) bool { return !p.Pass.Allows(access.Consume, topic) }
	view.Partitions = slices.DeleteFunc(view.Partitions, func(v broker.PartitionView) bool { return hidden(v.Partition.Topic.Name) })
	view.Queues = slices.DeleteFunc(view.Queues, func(q broker.QueueView) bool { return hidden(q.Topic.Name) })
	for i, m := range view.Members {
		view.Members[i].Topics = slices.DeleteFunc(slices.Clone(m.Topics), hidden)
	}
	view.Members = slices.DeleteFunc(view.Members, func(m broker.MemberView) bool { return len(m.Topics) == 0 })
	if len(view.Partitions)+len(view.Members) == 0 {
		return view, errcode.New(errcode.Forbidden, "token %q lacks the right (consume) to any topic of group %q", p.Pass.Name(), name)
	}
	return view, nil
}

// DeleteGroup deletes a group, if the client administers every topic that it reads.
// With onlyIdle, one that has members is spared, with broker.ErrHasMembers.
// It waits for the disk even if ctx ends, since to stop waiting would be to
// answer "nothing was written".
func (p *Peer) DeleteGroup(ctx context.Context, name string, onlyIdle bool) error {
	err := p.Listeners.Broker.DeleteGroupIf(context.WithoutCancel(ctx), name, func(topics []string, hasMembers bool) error {
		if err := p.AllowGroup(name, topics); err != nil {
			return err
		}
		if onlyIdle && hasMembers {
			return broker.ErrHasMembers
		}
		return nil
	})
	if err == nil {
		p.audit("a client deleted a group", "group", name)
	}
	return err
}

// AllowGroup returns Forbidden unless the client administers every one of a group's topics.
func (p *Principal) AllowGroup(name string, topics []string) error {
	for _, topic := range topics {
		if !p.Pass.Allows(access.Admin, topic) {
			return errcode.New(errcode.Forbidden, "token %q lacks the right (admin) to a topic of group %q", p.Pass.Name(), name)
		}
	}
	return nil
}
