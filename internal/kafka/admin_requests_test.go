package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func topicNamed(name string) resource { return resource{kmsg.ConfigResourceTypeTopic, name} }

func describeRequest(r resource, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names}}}
}

// splitConfig takes NAME=VALUE apart. A bare NAME has no value.
func splitConfig(config string) (string, *string) {
	name, value, found := strings.Cut(config, "=")
	if !found {
		return name, nil
	}
	return name, &value
}

func alterRequest(r resource, configs ...string) *kmsg.AlterConfigsRequest {
	asked := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, config := range configs {
		name, value := splitConfig(config)
		asked.Configs = append(asked.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{asked}}
}

func incrementalRequest(r resource, op kmsg.IncrementalAlterConfigOp, configs ...string) *kmsg.IncrementalAlterConfigsRequest {
	asked := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, config := range configs {
		name, value := splitConfig(config)
		asked.Configs = append(asked.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Op: op, Name: name, Value: value})
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{asked}}
}

func growRequest(topic string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}}
}

func deleteRecordsRequest(topic string, before int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}}}}
}
