package kafka

// ListOffsets. A time means when records were appended, not what they say of
// themselves, as everywhere in Weir.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
)

// The times that stand for the two ends of a partition.
const (
	latest   = -1
	earliest = -2
)

func (c *conn) listOffsets(req *kmsg.ListOffsetsRequest) kmsg.Response {
	resp := &kmsg.ListOffsetsResponse{}
	for _, t := range req.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, asked := range t.Partitions {
			answer := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Offset: -1, Timestamp: -1, LeaderEpoch: -1}
			p, err := c.partition(listener.AnyRight, t.Topic, asked.Partition)
			if err == nil {
				answer.Offset, answer.Timestamp, err = c.offsetAt(p, asked.Timestamp)
			}
			answer.ErrorCode = c.topicCode(err)
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// offsetAt returns -1 for what there is none of.
func (c *conn) offsetAt(p *broker.Partition, time int64) (offset, appended int64, err error) {
	start, end, err := p.SyncedRange(c.Context())
	switch {
	case err != nil:
		return -1, -1, err
	case time == earliest:
		return start, -1, nil
	case time == latest:
		return end, -1, nil
	case time < 0:
		return -1, -1, refuse(unsupportedVersion, "the special time %d is not supported", time)
	}
	if offset, err = p.OffsetAt(time); err != nil || offset >= end {
		return -1, -1, err
	}
	if appended, err = p.TimeAt(offset); err != nil {
		appended = time // it has just expired or is damaged, which a fetch will say
	}
	return offset, appended, nil
}
