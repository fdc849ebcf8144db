package wire

// QueueSettings are a shared group's rules for the failed records of one topic.
type QueueSettings struct {
	Attempts       uint32 // 0: no limit
	FirstBackoffMs int64
	MaxBackoffMs   int64
	DeadLetter     string // empty: none
}

func (c *codec) queueSettings(s *QueueSettings) {
	number(c, &s.Attempts)
	number(c, &s.FirstBackoffMs)
	number(c, &s.MaxBackoffMs)
	c.text(&s.DeadLetter)
}

// QueueChanges gives some of those settings. The others keep their values.
type QueueChanges struct {
	SetAttempts, SetBackoff, SetDeadLetter bool
	QueueSettings
}

func (c *codec) queueChanges(q *QueueChanges) {
	c.flag(&q.SetAttempts)
	c.flag(&q.SetBackoff)
	c.flag(&q.SetDeadLetter)
	c.queueSettings(&q.QueueSettings)
}

// Queue is a shared group's settings and state in one topic.
type Queue struct {
	Topic string
	QueueSettings
	Running, Waiting, Failed int64
	HeldByKey                int64  // records that wait for an earlier one with their key
	Problem                  string // what holds the group up there, or empty
}

func (c *codec) queue(q *Queue) {
	c.text(&q.Topic)
	c.queueSettings(&q.QueueSettings)
	number(c, &q.Running)
	number(c, &q.Waiting)
	number(c, &q.Failed)
	number(c, &q.HeldByKey)
	c.text(&q.Problem)
}

// AlterGroup changes a group's kind, or a shared group's settings in a topic, or
// both. With a topic, it makes the group if need be.
type AlterGroup struct {
	Group   string
	Topic   string // may be empty if only the kind changes
	Kind    GroupKind
	Changes QueueChanges
}

// GroupKind is the kind that a group is to have.
type GroupKind uint8

// The kinds.
const (
	KeepKind GroupKind = iota // a group that is made is shared
	Ordered
	Shared
)

func (m *AlterGroup) fields(c *codec) {
	c.text(&m.Group)
	c.text(&m.Topic)
	number(c, &m.Kind)
	c.queueChanges(&m.Changes)
}

// Pending asks for a shared group's running, waiting and failed records.
type Pending struct {
	Group string
	Topic string // empty: all
}

func (m *Pending) fields(c *codec) {
	c.text(&m.Group)
	c.text(&m.Topic)
}

// PendingRecord is one of them.
type PendingRecord struct {
	Topic     string
	Partition int32
	Offset    int64
	HasKey    bool
	Key       []byte
	State     PendingState
	Attempts  uint32
	Owner     string // the worker that is running it
	Since     int64  // when it entered its state, in Unix ms
	Due       int64  // of its next attempt if it is waiting, and otherwise 0
	Error     string // why its last attempt failed
}

// PendingState is the state of a PendingRecord.
type PendingState uint8

// The states.
const (
	StateRunning PendingState = iota + 1
	StateWaiting
	StateFailed
)

func (m *PendingRecord) fields(c *codec) {
	c.text(&m.Topic)
	number(c, &m.Partition)
	number(c, &m.Offset)
	c.flag(&m.HasKey)
	c.bytes(&m.Key)
	number(c, &m.State)
	number(c, &m.Attempts)
	c.text(&m.Owner)
	c.signed(&m.Since)
	c.signed(&m.Due)
	c.text(&m.Error)
}

// Selection is the records that an operator retries or skips.
type Selection struct {
	Group, Topic string
	Partition    int64 // -1, with All only: every partition
	Offset       int64
	All          bool // every waiting or failed record, and not the one at Offset
}

func (m *Selection) fields(c *codec) {
	c.text(&m.Group)
	c.text(&m.Topic)
	c.signed(&m.Partition)
	number(c, &m.Offset)
	c.flag(&m.All)
}

// Selected answers Selection.
type Selected struct{ Count int64 }

func (m *Selected) fields(c *codec) { number(c, &m.Count) }
