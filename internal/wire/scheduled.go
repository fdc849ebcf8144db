package wire

import "bytes"

// Schedule stores a batch's records, all or none, to be appended to a topic later.
type Schedule struct {
	Topic   string
	Dated   bool
	Ms      int64    // a delay, or if Dated a time
	Targets []uint32 // empty, or for each record its partition plus 1, or 0 for any
	Batch   []byte
}

func (m *Schedule) fields(c *codec) {
	c.text(&m.Topic)
	c.flag(&m.Dated)
	c.signed(&m.Ms)
	list(c, &m.Targets, number)
	c.bytes(&m.Batch)
}

// Scheduled answers Schedule. The records' ids count up from FirstID.
type Scheduled struct{ FirstID int64 }

func (m *Scheduled) fields(c *codec) { number(c, &m.FirstID) }

// ListScheduled asks for the next records that wait for a topic, after the last one of
// the page before. AfterDue and AfterID are 0 for the first page.
type ListScheduled struct {
	Topic             string
	AfterDue, AfterID int64
}

func (m *ListScheduled) fields(c *codec) {
	c.text(&m.Topic)
	number(c, &m.AfterDue)
	number(c, &m.AfterID)
}

// ScheduledPage answers ListScheduled. It is empty at the end.
type ScheduledPage struct{ Records []ScheduledRecord }

// ScheduledRecord is a record that waits.
type ScheduledRecord struct {
	ID, Due int64
	Target  uint32 // its partition plus 1, or 0 for any
	Record  []byte // as a batch holds it; decoding copies it, since a reply's frame is reused
}

func (m *ScheduledPage) fields(c *codec) {
	list(c, &m.Records, func(c *codec, r *ScheduledRecord) {
		number(c, &r.ID)
		number(c, &r.Due)
		number(c, &r.Target)
		c.bytes(&r.Record)
		if c.decoding {
			r.Record = bytes.Clone(r.Record)
		}
	})
}

// CancelScheduled withdraws a record that waits.
type CancelScheduled struct {
	Topic string
	ID    int64
}

func (m *CancelScheduled) fields(c *codec) {
	c.text(&m.Topic)
	number(c, &m.ID)
}

// Cancelled answers CancelScheduled.
type Cancelled struct {
	WasWaiting bool // if not, nothing has changed
}

func (m *Cancelled) fields(c *codec) { c.flag(&m.WasWaiting) }
