package compat

// Kafka's admin requests, built by hand so that they can be wrong. A config is NAME=VALUE, or a bare NAME for no value.

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const adminTimeoutMs = 60_000

func splitConfig(config string) (string, *string) {
	name, value, found := strings.Cut(config, "=")
	if !found {
		return name, nil
	}
	return name, &value
}

func newTopic(name string, partitions int32, replicas int16, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: replicas}
	for _, config := range configs {
		key, value := splitConfig(config)
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: value})
	}
	return t
}

// placed puts a partition of a new topic on one broker.
func placed(t kmsg.CreateTopicsRequestTopic, partition, node int32) kmsg.CreateTopicsRequestTopic {
	t.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: partition, Replicas: []int32{node}}}
	return t
}

func creation(topics ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Topics: topics, TimeoutMillis: adminTimeoutMs}
}

// deletion names the topics in the forms of both the older and the newer versions.
func deletion(topics ...string) *kmsg.DeleteTopicsRequest {
	req := &kmsg.DeleteTopicsRequest{TopicNames: topics, TimeoutMillis: adminTimeoutMs}
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &topic})
	}
	return req
}

func description(kind kmsg.ConfigResourceType, name string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}}
}

func replacement(topic string, configs ...string) *kmsg.AlterConfigsRequest {
	resource := kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, config := range configs {
		name, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{resource}}
}

func increment(op kmsg.IncrementalAlterConfigOp, topic string, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, config := range configs {
		name, value := splitConfig(config)
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: op, Name: name, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

// growth puts a new partition on each of the nodes, if any are given.
func growth(count int32, nodes []int32, topics ...string) *kmsg.CreatePartitionsRequest {
	req := &kmsg.CreatePartitionsRequest{TimeoutMillis: adminTimeoutMs}
	for _, topic := range topics {
		grown := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
		for _, node := range nodes {
			grown.Assignment = append(grown.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: []int32{node}})
		}
		req.Topics = append(req.Topics, grown)
	}
	return req
}

// truncation names the partition once for each offset.
func truncation(topic string, partition int32, offsets ...int64) *kmsg.DeleteRecordsRequest {
	asked := kmsg.DeleteRecordsRequestTopic{Topic: topic}
	for _, offset := range offsets {
		asked.Partitions = append(asked.Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: partition, Offset: offset})
	}
	return &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{asked}, TimeoutMillis: adminTimeoutMs}
}
