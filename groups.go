package weir

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// GroupSummary is a group in one line.
type GroupSummary struct {
	Name    string
	Members int
	Topics  []string
	Lag     int64 // of all its partitions together
	Shared  bool  // see [GroupInfo]
}

// GroupInfo describes a group.
type GroupInfo struct {
	Name       string
	Members    []Member
	Partitions []GroupPartition
	// Shared says that the group hands out single records. Otherwise it is ordered,
	// and gives each partition to one member.
	Shared bool
	Queues []Queue // of a shared group, by topic
}

// Member is one running consumer.
type Member struct {
	Name, Addr string
	Topics     []string
}

// GroupPartition is a group's progress in one partition. In a shared group,
// Committed is the lowest unfinished offset, Lag counts every unfinished record,
// and there is no Owner.
type GroupPartition struct {
	Topic     string
	Partition int
	Committed int64         // the next offset to read, or -1 if there is no commit
	End       int64         // one past the last record
	Lag       int64         // records still to be read
	LagTime   time.Duration // age of the oldest of them
	Missed    int64         // records that went unread
	Owner     string        // a member's name, or empty
}

// Seek says where to move a group.
type Seek struct {
	Topic      string
	Partitions []int // none means all
	To         Origin
	DryRun     bool // report the moves without making them
}

// Move is what a seek does to a group's commit in one partition, or a purge to the
// partition's start. From is -1 if there was no commit.
type Move struct {
	Partition int
	From, To  int64
}

// ListGroups returns every group, by name.
func (c *Client) ListGroups(ctx context.Context) ([]GroupSummary, error) {
	groups, err := c.core.ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(groups.Shared)
	return mapped(groups.Groups, func(g wire.GroupSummary) GroupSummary {
		_, shared := slices.BinarySearch(groups.Shared, g.Name)
		return GroupSummary{Name: g.Name, Members: int(g.Members), Topics: g.Topics, Lag: g.Lag, Shared: shared}
	}), nil
}

// DescribeGroup returns a group's members and its progress.
func (c *Client) DescribeGroup(ctx context.Context, name string) (GroupInfo, error) {
	group, err := c.core.DescribeGroup(ctx, name)
	if err != nil {
		return GroupInfo{}, err
	}
	return GroupInfo{
		Name:    name,
		Shared:  group.Shared,
		Queues:  mapped(group.Queues, queue),
		Members: mapped(group.Members, func(m wire.GroupMember) Member { return Member(m) }),
		Partitions: mapped(group.Partitions, func(p wire.GroupPartition) GroupPartition {
			return GroupPartition{
				Topic: p.Topic, Partition: int(p.Partition), Committed: p.Committed, End: p.End,
				Lag: p.Lag, LagTime: time.Duration(p.LagMs) * time.Millisecond, Missed: p.Missed, Owner: p.Owner,
			}
		}),
	}, nil
}

// SeekGroup moves a group's commits in a topic, all of them or none. The group may be running, or
// may not exist yet. A shared group counts every record before the new place as finished, and
// delivers every record from there on again, with no attempts counted.
func (c *Client) SeekGroup(ctx context.Context, name string, seek Seek) ([]Move, error) {
	if err := seek.To.check(); err != nil {
		return nil, public(err, false)
	}
	partitions, err := checkPartitions(seek.Topic, seek.Partitions)
	if err != nil {
		return nil, public(err, false)
	}
	request := wire.Seek{Group: name, Topic: seek.Topic, Partitions: partitions, To: seek.To.position, DryRun: seek.DryRun}
	moves, err := c.core.SeekGroup(ctx, &request)
	if err != nil {
		return nil, err
	}
	return mapped(moves, move), nil
}

func move(m wire.Move) Move { return Move{int(m.Partition), m.From, m.To} }

// checkPartitions checks a list of a topic's partitions, and returns it in a request's form.
func checkPartitions(topic string, partitions []int) ([]int32, error) {
	var indexes []int32
	for _, p := range partitions {
		if p < 0 || p >= limits.ListLength {
			return nil, invalid("topic %q has no partition %d", topic, p)
		}
		indexes = append(indexes, int32(p))
	}
	return indexes, nil
}

// DeleteGroup forgets a group's commits and, if it is shared, its settings and
// pending records. Its running members end with [ErrUnknownGroup].
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	return c.core.DeleteGroup(ctx, name)
}
