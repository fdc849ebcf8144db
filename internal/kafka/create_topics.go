package kafka

// CreateTopics. A setting that Weir cannot honour is refused, never ignored.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

var errPartitionCount = refuse(invalidPartitions, "partitions must be from 1 to %d", limits.ListLength)

func (c *conn) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := &kmsg.CreateTopicsResponse{}
	for t, repeated := range distinct(req.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		err := errNamedTwice
		if !repeated {
			err = c.createTopic(t, req.ValidateOnly)
		}
		resp.Topics = append(resp.Topics, kmsg.CreateTopicsResponseTopic{Topic: t.Topic, ErrorCode: c.topicCode(err), ErrorMessage: message(err)})
	}
	return resp
}

func (c *conn) createTopic(t kmsg.CreateTopicsRequestTopic, dryRun bool) error {
	if err := c.Allow(access.Admin, t.Topic); err != nil {
		return err
	}
	_, err := c.broker.Topic(t.Topic)
	if err == nil {
		return errcode.New(errcode.TopicExists, "topic %q already exists", t.Topic)
	}
	if !errcode.Is(err, errcode.UnknownTopic) {
		return err
	}
	s, brokers := c.broker.Defaults(), c.topology()
	s.Partitions, err = partitionCount(t, brokers, s.Partitions)
	if err != nil {
		return err
	}
	for _, config := range t.Configs {
		if config.Value == nil {
			continue
		}
		if err := c.setConfig(&s, brokers, config.Name, *config.Value); err != nil {
			return err
		}
	}
	if err := checkRanges(s); err != nil {
		return err
	}
	if dryRun {
		return c.broker.CheckCreateTopic(t.Topic, s.Values()...)
	}
	_, err = c.broker.CreateTopic(t.Topic, s.Values()...)
	return err
}

// partitionCount is how many partitions a new topic is to have. It checks their replicas too.
func partitionCount(t kmsg.CreateTopicsRequestTopic, brokers topology, byDefault int64) (int64, error) {
	if len(t.ReplicaAssignment) > 0 {
		return int64(len(t.ReplicaAssignment)), checkAssignment(t, brokers)
	}
	if err := brokers.checkFactor(t.ReplicationFactor); err != nil {
		return 0, err
	}
	switch {
	case t.NumPartitions == -1:
		return byDefault, nil
	case t.NumPartitions < 1 || t.NumPartitions > limits.ListLength:
		return 0, errPartitionCount
	}
	return int64(t.NumPartitions), nil
}

// checkAssignment accepts a list that puts each partition, from 0 on, on brokers that exist.
func checkAssignment(t kmsg.CreateTopicsRequestTopic, brokers topology) error {
	if t.NumPartitions != -1 || t.ReplicationFactor != -1 {
		return refuse(invalidRequest, "with a list of replicas, the count of partitions and the replication factor must be -1")
	}
	listed := make([]bool, len(t.ReplicaAssignment))
	for _, assigned := range t.ReplicaAssignment {
		index := int(assigned.Partition)
		if index < 0 || index >= len(listed) || listed[index] {
			return refuse(invalidReplicaAssignment, "the list of replicas must have each partition once, from 0 on")
		}
		listed[index] = true
		if err := brokers.checkReplicas(assigned.Replicas); err != nil {
			return err
		}
	}
	return nil
}
