package kafka

// OffsetFetch. It first waits for the commits already made, or a partition's new
// owner could start before the last one's final commit.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
)

func (c *conn) offsetFetch(req *kmsg.OffsetFetchRequest) kmsg.Response {
	failure := c.need(access.Consume)
	if failure == nil {
		failure = c.broker.Store(c.Context())
	}
	resp := &kmsg.OffsetFetchResponse{ErrorCode: c.groupCode(failure)}
	if req.Topics == nil && failure == nil {
		if !c.reserve(listener.GroupViewBytes(&c.limits) + listedBytes*c.limits.Partitions) {
			return nil
		}
		req.Topics = c.committedTopics(req.Group)
	}
	for _, t := range req.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, index := range t.Partitions {
			answer := kmsg.OffsetFetchResponseTopicPartition{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
			switch p, err := c.partition(access.Consume, t.Topic, index); {
			case failure != nil:
				answer.ErrorCode = resp.ErrorCode
			case err == nil:
				if commit, ok := c.broker.Committed(req.Group, p); ok {
					answer.Offset = commit.Offset
				}
			case !errcode.Is(err, errcode.UnknownTopic) && !errcode.Is(err, errcode.UnknownPartition):
				answer.ErrorCode = c.topicCode(err)
			}
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// committedTopics lists the partitions in which a group has a commit that the client may see.
func (c *conn) committedTopics(group string) (topics []kmsg.OffsetFetchRequestTopic) {
	view, err := c.Group(group)
	if err != nil {
		return nil
	}
	for _, v := range view.Partitions {
		if v.Committed < 0 {
			continue
		}
		if name := v.Partition.Topic.Name; len(topics) == 0 || topics[len(topics)-1].Topic != name {
			topics = append(topics, kmsg.OffsetFetchRequestTopic{Topic: name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, v.Partition.Index)
	}
	return topics
}
