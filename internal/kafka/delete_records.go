package kafka

// DeleteRecords is `weir topic purge`. Unlike Kafka, it moves each group that is behind the
// new start up to it. Each partition succeeds or fails by itself.

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
)

func (c *conn) deleteRecords(req *kmsg.DeleteRecordsRequest) kmsg.Response {
	// Of two offsets for one partition the last counts, as in Kafka.
	offsets := map[string]map[int32]int64{}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			if offsets[t.Topic] == nil {
				offsets[t.Topic] = map[int32]int64{}
			}
			offsets[t.Topic][p.Partition] = p.Offset
		}
	}
	resp := &kmsg.DeleteRecordsResponse{}
	for _, topic := range slices.Sorted(maps.Keys(offsets)) {
		resp.Topics = append(resp.Topics, c.purgeTopic(topic, offsets[topic]))
	}
	return resp
}

// purgeTopic drops what lies before each partition's offset, and logs who asked.
func (c *conn) purgeTopic(topic string, offsets map[int32]int64) kmsg.DeleteRecordsResponseTopic {
	answer := kmsg.DeleteRecordsResponseTopic{Topic: topic}
	var made []broker.Move
	for _, index := range slices.Sorted(maps.Keys(offsets)) {
		start := int64(-1)
		move, err := c.planPurge(topic, index, offsets[index])
		if err == nil {
			start, err = c.purgePartition(move)
		}
		if err == nil {
			made = append(made, move)
		}
		answer.Partitions = append(answer.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: index, LowWatermark: start, ErrorCode: c.topicCode(err)})
	}
	if len(made) > 0 {
		c.LogPurge(topic, made)
	}
	return answer
}

// planPurge returns the move of a partition's start. It refuses once the connection has ended.
func (c *conn) planPurge(topic string, index int32, before int64) (broker.Move, error) {
	if err := c.Context().Err(); err != nil {
		return broker.Move{}, err
	}
	if err := c.administer(topic); err != nil {
		return broker.Move{}, err
	}
	p, err := c.partition(access.Admin, topic, index)
	if err != nil {
		return broker.Move{}, err
	}
	start, end, err := p.SyncedRange(c.Context())
	if err != nil {
		return broker.Move{}, err
	}
	if before == latest {
		before = end
	}
	if before < 0 || before > end {
		return broker.Move{}, refuse(offsetOutOfRange, "cannot delete before offset %d: partition %d of %q ends at %d", before, index, topic, end)
	}
	return broker.Move{Partition: p, From: start, To: max(start, before)}, nil
}

// purgePartition does not stop once it has begun. It returns the new start, or -1.
func (c *conn) purgePartition(move broker.Move) (int64, error) {
	start, err := c.broker.Purge(context.WithoutCancel(c.Context()), move.Partition, move.To)
	if err != nil {
		c.LogFailedPurge(move.Partition.Topic.Name, []broker.Move{move}, err)
		return -1, err
	}
	return start, nil
}
