package wire

import (
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// Join makes this connection a member of a group, until it closes.
type Join struct {
	Group     string
	Topics    []string
	SessionMs uint32            // 0: the default
	ReleaseMs uint32            // 0: the default
	From      settings.Position // where nothing is committed
	Seen      []uint64          // each topic's identity when the consumer started, or 0; may be empty
}

func (m *Join) fields(c *codec) {
	c.text(&m.Group)
	list(c, &m.Topics, (*codec).text)
	number(c, &m.SessionMs)
	number(c, &m.ReleaseMs)
	c.position(&m.From)
	list(c, &m.Seen, (*codec).id)
}

// Assignment is all that a member holds. It is sent on joining and after each change.
type Assignment struct {
	Member string
	Grants []Grant
}

// Grant is the right to consume and commit one partition. A partition that comes
// back under a new ID was sought or re-granted: start again, from Offset.
type Grant struct {
	TopicName string
	Topic     uint64
	Partition int32
	ID        uint64
	Offset    int64 // the group's commit
	Revoked   bool  // finish the current call, commit, and release
}

func (m *Assignment) fields(c *codec) {
	c.text(&m.Member)
	list(c, &m.Grants, func(c *codec, g *Grant) {
		c.text(&g.TopicName)
		c.id(&g.Topic)
		number(c, &g.Partition)
		number(c, &g.ID)
		number(c, &g.Offset)
		c.flag(&g.Revoked)
	})
}

// Held names a grant.
type Held struct {
	Topic     uint64
	Partition int32
	Grant     uint64
}

func (c *codec) held(h *Held) {
	c.id(&h.Topic)
	number(c, &h.Partition)
	number(c, &h.Grant)
}

// Commit stores the next offset to read in each partition.
type Commit struct{ Offsets []CommitOffset }

// CommitOffset is one partition's commit.
type CommitOffset struct {
	Held
	Offset int64
	Missed int64 // records passed over unread since the last commit
}

func (m *Commit) fields(c *codec) {
	list(c, &m.Offsets, func(c *codec, o *CommitOffset) {
		c.held(&o.Held)
		number(c, &o.Offset)
		number(c, &o.Missed)
	})
}

// Committed answers Commit, with an entry for each offset in order: nil if it is durable.
type Committed struct{ Errs []*errcode.Error }

func (m *Committed) fields(c *codec) { resultList(c, &m.Errs, (*codec).failure) }

// Release gives grants back. It may follow a commit without waiting for the reply.
type Release struct{ Grants []Held }

func (m *Release) fields(c *codec) { list(c, &m.Grants, (*codec).held) }
