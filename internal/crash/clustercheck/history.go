package clustercheck

import (
	"cmp"
	"fmt"
)

// A History is all that is known of one run. Any list may be empty, and only the order of
// Produces matters (see [Produce.Stream]).
type History struct {
	Produces    []Produce
	Seen        []Record // what consumers were given; repeats are fine
	Ends        []EndRead
	OutOfRanges []OutOfRange
	Commits     []Commit
	CommitReads []CommitRead
	Topics      []TopicOp
	Purges      []Purge

	// Capacities names the topics that drop their oldest records. Each has the least number of
	// records that it was ever told to keep in a partition. 0 lets it drop any, as retention does.
	Capacities map[string]int64

	Replicas []Replica

	// MaxSteps bounds the search for an order of one object's operations. 0 means [DefaultMaxSteps].
	MaxSteps int
}

// An Outcome is what a client learned of a request that changes something.
type Outcome int

const (
	// Unknown means that the request may take effect at any time after its call, or never.
	// It is the zero value, so a request can be noted when it is sent and completed later.
	Unknown Outcome = iota
	// OK means that the request was confirmed.
	OK
	// Refused means that the client was told that the request had no effect.
	// A request that is refused after an earlier try with an unknown outcome is Unknown.
	Refused
)

// An Op is a request that changes something, from its first try to its last answer.
// Times come from one clock, real or logical. Operations that share a time count as concurrent.
type Op struct {
	Call    int64
	Return  int64 // ignored unless the outcome is OK
	Outcome Outcome
}

// A Span is the time of a read. Reads that got no answer are left out of a history.
type Span struct{ Call, Return int64 }

// A Partition names one log.
type Partition struct {
	Topic string
	// Life tells apart the topics that have had the same name. It may be the broker's id of the
	// topic, or a number that its creator put in a setting. Use 0 for a name that is used once.
	Life  uint64
	Index int
}

func (p Partition) String() string {
	if p.Life == 0 {
		return fmt.Sprintf("%s/%d", p.Topic, p.Index)
	}
	return fmt.Sprintf("%s#%d/%d", p.Topic, p.Life, p.Index)
}

func (p Partition) compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.Life, q.Life), cmp.Compare(p.Index, q.Index))
}

// NoOffset is the offset of a scheduled record, and what is read where a group has no commit.
const NoOffset = -1

// A Produce is one record that was sent. Each record of a batch has its own.
//
// If a topic has any Produce, each of its records must have one. A topic with none, such as an
// internal log, is only compared between the replicas and with what consumers saw.
type Produce struct {
	Op
	Value string // unique in the history
	// Partition.Topic is always needed. The rest, and Offset, are needed if the outcome is OK.
	// With NoOffset the record must be somewhere in the topic, which then must not drop records.
	Partition Partition
	Offset    int64
	// MayRepeat is for a record that may be stored twice: it was scheduled, or was sent again
	// without its producer's id and sequence.
	MayRepeat bool
	// Stream is optional. Acknowledged records of the same stream and partition must have rising
	// offsets, in the order in which they stand in the history.
	Stream string
}

// A Record is a value at an offset.
type Record struct {
	Partition Partition
	Offset    int64
	Value     string
}

// An EndRead is an answer that gave a partition's end: one past its last record.
type EndRead struct {
	Span
	Partition Partition
	End       int64
}

// An OutOfRange is a fetch or a commit that was refused because its offset was past the
// partition's end or before its start. The end itself is in range.
type OutOfRange struct {
	Span
	Partition Partition
	Offset    int64
}

// A Commit sets a group's offset in a partition, forwards or backwards. Whatever else may move
// the group, such as a seek or a purge, needs a Commit too, with an unknown outcome if in doubt.
type Commit struct {
	Op
	Group     string
	Partition Partition
	Offset    int64
}

// A CommitRead is an answer that gave a group's offset, or NoOffset. End each run with one for
// each commit, since the replicas do not show commits to the checker.
type CommitRead struct {
	Span
	Group     string
	Partition Partition
	Offset    int64
}

// A TopicAction is what a [TopicOp] asks for.
type TopicAction int

// The actions. Any answer that shows whether a topic exists can be noted as a Lookup. That is
// also how to note a Create that found the name taken, or a Delete that found nothing.
const (
	Create TopicAction = iota + 1
	Delete
	Lookup
)

// A TopicOp is an operation on a topic's name. A name that has any must have all of its
// creations and deletions in the history. Those that were Refused are ignored, and so is a
// Lookup that is not OK.
type TopicOp struct {
	Op
	Action TopicAction
	Topic  string
	Found  bool   // by a Lookup
	Life   uint64 // that a Create gives or a Lookup found, or 0 if the client cannot tell
}

// A Purge asks to move a partition's start up to Before.
type Purge struct {
	Outcome   Outcome
	Partition Partition
	Before    int64
}

// A Replica is what one node holds at the end. It lists every partition of every topic that
// the history names and that still exists, empty partitions too.
type Replica struct {
	Name       string
	Partitions map[Partition]Contents
}

// Contents are the records from Start to End-1. Values[0] is at Start.
type Contents struct {
	Start, End int64
	Values     []string
}
