package record

import "strconv"

// The headers that a dead letter gains, in the order in which they are added.
const (
	TopicHeader     = "weir-topic"
	PartitionHeader = "weir-partition"
	OffsetHeader    = "weir-offset"
	GroupHeader     = "weir-group"
	ErrorHeader     = "weir-error"
	AttemptsHeader  = "weir-attempts" // only from a shared group
)

// DeadLetter says where a record came from, and why a group gave up on it.
type DeadLetter struct {
	Topic     string
	Partition int32
	Offset    int64
	Group     string
	Error     string
	Attempts  int // 0 if the broker did not count them
}

// Headers are what the record gains, after its own.
func (d DeadLetter) Headers() []Header {
	headers := []Header{
		{[]byte(TopicHeader), []byte(d.Topic)},
		{[]byte(PartitionHeader), strconv.AppendInt(nil, int64(d.Partition), 10)},
		{[]byte(OffsetHeader), strconv.AppendInt(nil, d.Offset, 10)},
		{[]byte(GroupHeader), []byte(d.Group)},
		{[]byte(ErrorHeader), []byte(d.Error)},
	}
	if d.Attempts > 0 {
		headers = append(headers, Header{[]byte(AttemptsHeader), strconv.AppendInt(nil, int64(d.Attempts), 10)})
	}
	return headers
}
