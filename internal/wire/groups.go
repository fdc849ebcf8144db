package wire

import "github.com/weirmq/weir/internal/settings"

// Groups lists the groups, by name.
type Groups struct {
	Groups []GroupSummary
	Shared []string // the names of those that are shared
}

// GroupSummary is a group in one line.
type GroupSummary struct {
	Name    string
	Members int32
	Topics  []string
	Lag     int64
}

func (m *Groups) fields(c *codec) {
	list(c, &m.Groups, func(c *codec, g *GroupSummary) {
		c.text(&g.Name)
		number(c, &g.Members)
		list(c, &g.Topics, (*codec).text)
		number(c, &g.Lag)
	})
	if c.more() {
		list(c, &m.Shared, (*codec).text)
	}
}

// Group describes a group.
type Group struct {
	Members    []GroupMember
	Partitions []GroupPartition
	Shared     bool
	Queues     []Queue // of a shared group, by topic
}

// GroupMember is one member.
type GroupMember struct {
	Name   string
	Addr   string
	Topics []string
}

// GroupPartition is a group's progress in one partition.
type GroupPartition struct {
	Topic     string
	Partition int32
	Committed int64 // -1: nothing
	End       int64
	Lag       int64 // retained records that the group has not finished
	LagMs     int64 // age of the oldest of them
	Missed    int64
	Owner     string // a member's name, or empty
}

func (m *Group) fields(c *codec) {
	list(c, &m.Members, func(c *codec, g *GroupMember) {
		c.text(&g.Name)
		c.text(&g.Addr)
		list(c, &g.Topics, (*codec).text)
	})
	list(c, &m.Partitions, func(c *codec, p *GroupPartition) {
		c.text(&p.Topic)
		number(c, &p.Partition)
		c.signed(&p.Committed)
		number(c, &p.End)
		number(c, &p.Lag)
		number(c, &p.LagMs)
		number(c, &p.Missed)
		c.text(&p.Owner)
	})
	if c.more() {
		c.flag(&m.Shared)
		list(c, &m.Queues, (*codec).queue)
	}
}

// Seek moves a group's commits in a topic, all of them or none.
type Seek struct {
	Group, Topic string
	Partitions   []int32 // empty: all
	To           settings.Position
	DryRun       bool
	Offsets      []int64 // if To is AtListed, one for each of Partitions
}

func (m *Seek) fields(c *codec) {
	c.text(&m.Group)
	c.text(&m.Topic)
	list(c, &m.Partitions, number[int32])
	c.position(&m.To)
	c.flag(&m.DryRun)
	if c.more() {
		list(c, &m.Offsets, number[int64])
	}
}

// Sought answers Seek.
type Sought struct{ Moves []Move }

// Move is what a seek does to one partition.
type Move struct {
	Partition int32
	From      int64 // -1: nothing was committed
	To        int64
}

func (m *Sought) fields(c *codec) {
	list(c, &m.Moves, func(c *codec, v *Move) {
		number(c, &v.Partition)
		c.signed(&v.From)
		number(c, &v.To)
	})
}
