package kafka

// CreateTopics. A setting that Weir cannot honour is refused, never ignored.

import (
	"math"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

func (c *conn) createTopics(req *kmsg.CreateTopicsRequest) kmsg.Response {
	resp := &kmsg.CreateTopicsResponse{}
	for _, t := range req.Topics {
		err := c.createTopic(t, req.ValidateOnly)
		resp.Topics = append(resp.Topics, kmsg.CreateTopicsResponseTopic{Topic: t.Topic, ErrorCode: c.topicCode(err), ErrorMessage: message(err)})
	}
	return resp
}

func (c *conn) createTopic(t kmsg.CreateTopicsRequestTopic, dryRun bool) error {
	if err := c.Allow(access.Admin, t.Topic); err != nil {
		return err
	}
	if _, err := c.broker.Topic(t.Topic); err == nil {
		return errcode.New(errcode.TopicExists, "topic %q already exists", t.Topic)
	} else if !errcode.Is(err, errcode.UnknownTopic) {
		return err
	}
	s := c.broker.Defaults()
	if t.NumPartitions != -1 {
		s.Partitions = int64(t.NumPartitions)
	}
	switch {
	case len(t.ReplicaAssignment) > 0:
		return refuse(invalidReplicaAssignment, "Weir is one broker: give a count of partitions, not their replicas")
	case t.ReplicationFactor != 1 && t.ReplicationFactor != -1:
		return refuse(invalidReplicationFactor, "Weir is one broker: the replication factor must be 1, not %d", t.ReplicationFactor)
	case s.Partitions < 1 || s.Partitions > limits.ListLength:
		return refuse(invalidPartitions, "partitions must be from 1 to %d", limits.ListLength)
	}
	for _, config := range t.Configs {
		if config.Value != nil && !configure(&s, config.Name, *config.Value) {
			return refuse(invalidConfig, "%.60q=%.60q is not supported: Weir takes retention.ms, retention.bytes, segment.bytes and cleanup.policy=delete", config.Name, *config.Value)
		}
	}
	if _, err := s.With(s.Values()...); err != nil {
		return refuse(invalidConfig, "%v", err)
	}
	if dryRun {
		return nil
	}
	_, err := c.broker.CreateTopic(t.Topic, s.Values()...)
	return err
}

// configure applies one of Kafka's settings, and reports whether it could.
func configure(s *settings.Topic, name, value string) bool {
	n, err := strconv.ParseInt(value, 10, 64)
	// For ever is -1 in Kafka and 0 in Weir, and Kafka's 0 is "as little as can be".
	limit := max(n, 1)
	if n == -1 || n == math.MaxInt64 {
		limit = 0
	}
	switch name {
	case "cleanup.policy":
		return value == "delete"
	case "retention.ms":
		s.RetentionMs = limit
	case "retention.bytes": // of a partition in Kafka, and of the topic in Weir
		s.RetentionBytes = min(limit, math.MaxInt64/s.Partitions) * s.Partitions
	case "segment.bytes":
		s.SegmentBytes = n
	default:
		return false
	}
	return err == nil && n >= -1
}
