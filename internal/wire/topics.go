package wire

import (
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// Metadata asks about topics by name, or with no names about all of them.
type Metadata struct {
	Names  []string
	Create bool   // make those that are missing, if the broker allows it
	WaitMs uint32 // wait this long for those that are missing
}

func (m *Metadata) fields(c *codec) {
	list(c, &m.Names, (*codec).text)
	c.flag(&m.Create)
	number(c, &m.WaitMs)
}

// Topics answers Metadata, in the order asked or else by name.
type Topics struct{ Topics []Topic }

func (m *Topics) fields(c *codec) { resultList(c, &m.Topics, func(c *codec, t *Topic) { t.fields(c) }) }

// Topic describes one topic.
type Topic struct {
	Name     string
	Err      *errcode.Error
	ID       uint64
	Settings []settings.Value // a client skips names that it does not know
}

func (m *Topic) fields(c *codec) {
	c.text(&m.Name)
	c.failure(&m.Err)
	c.id(&m.ID)
	list(c, &m.Settings, (*codec).setting)
}

// ChangeTopic makes or alters a topic. Settings left out keep the broker's
// default or their present value.
type ChangeTopic struct {
	Name     string
	Settings []settings.Value
}

func (m *ChangeTopic) fields(c *codec) {
	c.text(&m.Name)
	list(c, &m.Settings, (*codec).setting)
}

// Offsets asks where each partition of a topic starts and ends, and where a
// position lies in it. It first waits for what has been acknowledged.
type Offsets struct {
	Topic    uint64
	Position settings.Position
}

func (m *Offsets) fields(c *codec) {
	c.id(&m.Topic)
	c.position(&m.Position)
}

// Ranges answers Offsets, with an entry for each partition in order.
type Ranges struct{ Partitions []Range }

// Range is the extent of one partition.
type Range struct {
	Err               *errcode.Error // about At alone
	Start, End, Bytes int64
	At                int64
}

func (m *Ranges) fields(c *codec) {
	list(c, &m.Partitions, func(c *codec, r *Range) {
		c.failure(&r.Err)
		number(c, &r.Start)
		number(c, &r.End)
		number(c, &r.Bytes)
		number(c, &r.At)
	})
}
