package kafka

// The broker's settings under Kafka's names. They come from `weir serve`, so no request changes them.

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// brokerConfigs describes the broker with that id. Every node of a cluster is described
// with the leader's settings, since those are in force. The empty name stands for what has
// been set for the whole cluster while it runs, which is nothing.
func (s *service) brokerConfigs(name string) ([]config, error) {
	if name == "" {
		return nil, nil
	}
	brokers := s.topology()
	if err := checkBrokerName(brokers, name); err != nil {
		return nil, err
	}
	var configs []config
	add := func(name, value string, kind kmsg.ConfigType) {
		configs = append(configs, config{name: name, value: value, kind: kind, source: kmsg.ConfigSourceStaticBrokerConfig, readOnly: true})
	}
	defaults := s.broker.Defaults()
	add("auto.create.topics.enable", strconv.FormatBool(s.broker.AutoCreates()), kmsg.ConfigTypeBoolean)
	add("broker.id", name, kmsg.ConfigTypeInt)
	add("compression.type", "uncompressed", kmsg.ConfigTypeString)
	add("default.replication.factor", strconv.Itoa(len(brokers.replicas)), kmsg.ConfigTypeInt)
	add("delete.topic.enable", "true", kmsg.ConfigTypeBoolean)
	add("log.cleanup.policy", "delete", kmsg.ConfigTypeList)
	add("log.message.timestamp.type", "CreateTime", kmsg.ConfigTypeString)
	add("log.retention.bytes", retentionBytes.text(defaults), retentionBytes.kind)
	add("log.retention.ms", retentionMs.text(defaults), retentionMs.kind)
	add("log.segment.bytes", segmentBytes.text(defaults), segmentBytes.kind)
	add("message.max.bytes", strconv.Itoa(s.limits.RecordBytes), kmsg.ConfigTypeInt)
	add("min.insync.replicas", strconv.Itoa(majority(len(brokers.replicas))), kmsg.ConfigTypeInt)
	add("node.id", name, kmsg.ConfigTypeInt)
	add("num.partitions", strconv.FormatInt(defaults.Partitions, 10), kmsg.ConfigTypeInt)
	return configs, nil
}

func checkBrokerName(brokers topology, name string) error {
	id, err := strconv.ParseInt(name, 10, 32)
	switch {
	case err == nil && name == strconv.FormatInt(id, 10) && brokers.has(int32(id)):
		return nil
	case brokers.clustered():
		return refuse(invalidRequest, "the cluster has no node with the id %.60q", name)
	default:
		return refuse(invalidRequest, "Weir is one broker, whose id is %d and not %.60q", loneID, name)
	}
}

// checkBrokerEdits accepts only edits that change nothing.
func (s *service) checkBrokerEdits(name string, edits []edit) error {
	configs, err := s.brokerConfigs(name)
	if err != nil {
		return err
	}
	for _, e := range edits {
		holds := func(c config) bool { return c.name == e.name && c.value == *e.value }
		if e.op != kmsg.IncrementalAlterConfigOpDelete && !slices.ContainsFunc(configs, holds) {
			return refuse(invalidRequest, "%.60q cannot be changed here: the broker's settings are those of `weir serve`", e.name)
		}
	}
	return nil
}
