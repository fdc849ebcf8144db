package wire

import "github.com/weirmq/weir/internal/settings"

// Work makes this connection a worker in a shared group, until it closes.
type Work struct {
	Group     string
	Topics    []string
	SessionMs uint32            // 0: the default
	From      settings.Position // where the group begins a topic that is new to it
	Seen      []uint64          // as in Join
	Slots     int32             // how many deliveries it can run at once
	Batch     int32             // the most records in one
	Changes   QueueChanges      // to the group's settings in each of the topics
}

func (m *Work) fields(c *codec) {
	c.text(&m.Group)
	list(c, &m.Topics, (*codec).text)
	number(c, &m.SessionMs)
	c.position(&m.From)
	list(c, &m.Seen, (*codec).id)
	number(c, &m.Slots)
	number(c, &m.Batch)
	c.queueChanges(&m.Changes)
}

// News is what a worker is told. The first has only its name. Each later one is
// a delivery, or else has revoked leases.
type News struct {
	Worker  string
	Revoked []Lease

	TopicName string
	Topic     uint64
	Asked     int32    // the size in the ask that this delivery answers
	Leases    []Leased // one for each record
	Records   []byte   // one batch, whose offset and time mean nothing
}

// Leased is the lease on one record of a delivery.
type Leased struct {
	Partition int32
	Offset    int64
	Number    uint64
	Attempt   uint32 // from 1
	Appended  int64  // Unix ms
}

// Lease names a lease.
type Lease struct {
	Topic     uint64
	Partition int32
	Offset    int64
	Number    uint64
}

func (c *codec) lease(l *Lease) {
	c.id(&l.Topic)
	number(c, &l.Partition)
	number(c, &l.Offset)
	number(c, &l.Number)
}

func (m *News) fields(c *codec) {
	c.text(&m.Worker)
	list(c, &m.Revoked, (*codec).lease)
	c.text(&m.TopicName)
	c.id(&m.Topic)
	number(c, &m.Asked)
	list(c, &m.Leases, func(c *codec, l *Leased) {
		number(c, &l.Partition)
		number(c, &l.Offset)
		number(c, &l.Number)
		number(c, &l.Attempt)
		c.signed(&l.Appended)
	})
	c.bytes(&m.Records)
}

// Answer says how a worker's attempts ended, and what it has room for.
type Answer struct {
	Outcomes []Outcome
	Asks     []int32 // each is for one delivery, of up to that many records
	Confirm  bool    // reply only once all the worker's outcomes so far are on the disk
	Retire   bool    // take back its asks, for good
	Leave    bool    // give back all that it still holds, and end it
}

// Outcome is how one attempt ended.
type Outcome struct {
	Lease
	Kind    OutcomeKind
	DelayMs int64 // for RetryAfter
	Error   string
}

// OutcomeKind says what happens to the record next.
type OutcomeKind uint8

// The kinds of outcome.
const (
	Done       OutcomeKind = iota // the record is finished
	Failed                        // it is tried again after the backoff, if it has attempts left
	RetryAfter                    // the same, but after the outcome's delay
	Permanent                     // it can never succeed
	Outage                        // the attempt does not count, and the backoff applies
	GivenBack                     // the attempt does not count, and the record is ready at once
)

func (m *Answer) fields(c *codec) {
	list(c, &m.Outcomes, func(c *codec, o *Outcome) {
		c.lease(&o.Lease)
		number(c, &o.Kind)
		number(c, &o.DelayMs)
		c.text(&o.Error)
	})
	list(c, &m.Asks, number[int32])
	c.flag(&m.Confirm)
	c.flag(&m.Retire)
	c.flag(&m.Leave)
}

// Answered replies to Answer.
type Answered struct {
	Refused []int32 // the indexes of the outcomes whose leases had ended
}

func (m *Answered) fields(c *codec) { list(c, &m.Refused, number[int32]) }

// Remainder asks a worker's group what is left of the records before these offsets.
type Remainder struct{ Ends []FetchFrom }

func (m *Remainder) fields(c *codec) {
	list(c, &m.Ends, func(c *codec, f *FetchFrom) {
		c.id(&f.Topic)
		number(c, &f.Partition)
		number(c, &f.Offset)
	})
}

// Remaining answers Remainder. With neither set, all those records are finished, on the disk.
type Remaining struct {
	Active bool // some may yet finish with no operator's help
	Failed bool // all that is left has failed, or is held up by what has
}

func (m *Remaining) fields(c *codec) {
	c.flag(&m.Active)
	c.flag(&m.Failed)
}
