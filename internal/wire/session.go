package wire

import "github.com/weirmq/weir/internal/errcode"

// Empty is the body of a request or reply that has nothing to say.
type Empty struct{}

func (*Empty) fields(*codec) {}

// Name is the body of a request about one topic, group or node.
type Name struct{ Name string }

func (m *Name) fields(c *codec) { c.text(&m.Name) }

// Failure is the body of an Error frame.
type Failure struct{ Err *errcode.Error }

func (m *Failure) fields(c *codec) {
	c.failure(&m.Err)
	if m.Err == nil && c.decoding {
		c.fail("an error frame has no error")
	}
}

// Hello is the first frame of a connection.
type Hello struct {
	Magic                  string
	MinVersion, MaxVersion uint32
	Token                  string
	Client                 string // shown as the owner of a member's partitions
	Progress               bool   // while a frame arrives slowly, send empty Parts under correlation 0
}

func (m *Hello) fields(c *codec) {
	c.text(&m.Magic)
	number(c, &m.MinVersion)
	number(c, &m.MaxVersion)
	c.text(&m.Token)
	c.text(&m.Client)
	c.lastFlag(&m.Progress)
}

// Welcome accepts a hello, and gives the limits that the client must keep to.
type Welcome struct {
	Version     uint32
	RecordBytes int32
	FrameBytes  int32 // of a request's body
	Headers     int32
	InFlight    int32
	Durable     bool // the broker obeys Produce.Durable, which an older one ignores

	// A broker on one machine leaves these out.
	Cluster string // the cluster's id
	Leader  string // the leader's address for clients: a hint, which may be empty or unreachable
	Term    uint64 // changes whenever another node becomes the leader
}

func (m *Welcome) fields(c *codec) {
	number(c, &m.Version)
	number(c, &m.RecordBytes)
	number(c, &m.FrameBytes)
	number(c, &m.Headers)
	number(c, &m.InFlight)
	if !c.decoding && m.Cluster == "" {
		c.lastFlag(&m.Durable)
		return
	}
	if c.decoding {
		m.Durable, m.Cluster, m.Leader, m.Term = false, "", "", 0
	}
	if c.more() {
		c.flag(&m.Durable)
	}
	if c.more() {
		c.text(&m.Cluster)
		c.text(&m.Leader)
		number(c, &m.Term)
	}
}

// Health lists what is wrong with a broker: nothing, if it is well.
type Health struct{ Problems []string }

func (m *Health) fields(c *codec) { list(c, &m.Problems, (*codec).text) }

// Chunk is a piece of a backup.
type Chunk struct{ Data []byte }

func (m *Chunk) fields(c *codec) { c.bytes(&m.Data) }
