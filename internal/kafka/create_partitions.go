package kafka

// CreatePartitions. Kafka's retention.bytes is for each partition, so the topic's
// cap grows with the topic. Under `weir topic alter` it stays as it is.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

func (c *conn) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	resp := &kmsg.CreatePartitionsResponse{}
	for t, repeated := range distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		err := errNamedTwice
		if !repeated {
			err = c.growTopic(t, req.ValidateOnly)
		}
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: t.Topic, ErrorCode: c.topicCode(err), ErrorMessage: message(err)})
	}
	return resp
}

func (c *conn) growTopic(asked kmsg.CreatePartitionsRequestTopic, dryRun bool) error {
	if err := c.administer(asked.Topic); err != nil {
		return err
	}
	brokers := c.topology()
	return c.broker.ReviseTopic(asked.Topic, dryRun, func(t settings.Topic) (settings.Topic, error) { return grown(t, brokers, asked) })
}

// grown returns a topic's settings once it has the partitions that were asked for.
func grown(t settings.Topic, brokers topology, asked kmsg.CreatePartitionsRequestTopic) (settings.Topic, error) {
	count := int64(asked.Count)
	switch {
	case count <= t.Partitions:
		return t, refuse(invalidPartitions, "topic %q has %d partitions already, and that number can only grow", asked.Topic, t.Partitions)
	case count > limits.ListLength:
		return t, errPartitionCount
	case len(asked.Assignment) > 0 && int64(len(asked.Assignment)) != count-t.Partitions:
		return t, refuse(invalidReplicaAssignment, "there are %d new partitions, and replicas for %d", count-t.Partitions, len(asked.Assignment))
	}
	for _, assigned := range asked.Assignment {
		if err := brokers.checkReplicas(assigned.Replicas); err != nil {
			return t, err
		}
	}
	share := retentionBytes.text(t)
	t.Partitions = count
	if err := retentionBytes.set(&t, share); err != nil {
		return t, err
	}
	return t, checkRanges(t)
}
