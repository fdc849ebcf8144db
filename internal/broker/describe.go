package broker

import (
	"slices"
	"time"
)

// GroupView is a group at one moment.
type GroupView struct {
	Name       string
	Members    []MemberView
	Partitions []PartitionView // of every topic in which the group has a member or a commit
	Rebalances int64
	Shared     bool
	Queues     []QueueView // of a shared group, by topic
}

// MemberView is one member.
type MemberView struct {
	Name string
	MemberSpec
}

// PartitionView is a group's progress in one partition.
type PartitionView struct {
	Partition *Partition
	Committed int64 // -1: nothing
	End       int64
	Lag       int64 // retained records that the group has not finished
	Oldest    int64 // the offset of the first of those records
	Missed    int64 // see missed.go
	Owner     string
}

// Group describes a group. It does not wait for the disk.
func (b *Broker) Group(name string) (GroupView, error) {
	view := GroupView{Name: name}
	g := b.lockGroup(name)
	defer g.unlock()
	switch {
	case g.shared != nil:
		g.shared.describe(&view)
	case g.exists():
		g.describeOrdered(&view)
	default:
		return view, unknownGroup(name)
	}
	return view, nil
}

func (g *liveGroup) describeOrdered(view *GroupView) {
	view.Rebalances = g.rebalances
	for _, id := range g.state.Members() {
		m := g.members[id]
		view.Members = append(view.Members, MemberView{m.Name, m.spec})
	}
	for _, t := range g.existingTopicsRead() {
		view.Partitions = slices.Grow(view.Partitions, len(t.Partitions()))
		for _, p := range t.Partitions() {
			start, end := p.Range()
			c, ok := g.progress(p, start)
			end = max(end, c.Offset) // a commit may have come since
			oldest := max(start, c.Offset)
			if !ok {
				arrival, _ := g.arrival(p)
				oldest = max(start, min(arrival, end))
			}
			v := PartitionView{Partition: p, Committed: -1, End: end, Lag: end - oldest, Oldest: oldest}
			if id, owned := g.state.Owner(p.key()); owned {
				v.Owner = g.members[id].Name
			}
			if ok {
				v.Committed, v.Missed = c.Offset, c.Missed
			}
			view.Partitions = append(view.Partitions, v)
		}
	}
}

// existingTopicsRead finds the topics that an ordered group has a member or a commit for, by name.
func (g *liveGroup) existingTopicsRead() (topics []*Topic) {
	if !g.hasMembers() { // true of most groups in a long list; their topics need not be looked up again
		return g.b.committedTopics(g.name)
	}
	for _, name := range g.topicsRead() {
		if t, err := g.b.Topic(name); err == nil {
			topics = append(topics, t)
		}
	}
	return topics
}

// LagTime is the age of the oldest record that the group has yet to read. It
// reads the log, and is 0 if that record has just expired or is damaged.
func (b *Broker) LagTime(v PartitionView) time.Duration {
	if v.Lag == 0 {
		return 0
	}
	appended, err := v.Partition.TimeAt(v.Oldest)
	if err != nil {
		return 0
	}
	return max(0, time.UnixMilli(b.cfg.Clock.Wall()).Sub(time.UnixMilli(appended)))
}
