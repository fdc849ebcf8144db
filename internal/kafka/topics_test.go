package kafka

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/settings"
)

func TestCreateAndDeleteTopics(t *testing.T) {
	r := newRig(t, broker.Config{Defaults: []settings.Value{set(settings.Partitions, 3), set(settings.RetentionMs, 1e9)}}, nil)
	c := r.dial()
	dryRun := createRequest("orders", 1, 1)
	dryRun.ValidateOnly = true
	for _, step := range []struct {
		req  *kmsg.CreateTopicsRequest
		code int16
	}{
		{createRequest("a/b", 1, 1), invalidTopic},
		{createRequest("orders", 0, 1), invalidPartitions},
		{createRequest("orders", 20_000, 1), policyViolation},
		{createRequest("orders", 1, 3), invalidReplicationFactor},
		{createRequest("orders", 1, 1, "cleanup.policy=compact"), invalidConfig},
		{createRequest("orders", 1, 1, "retention.ms=7d"), invalidConfig},
		{createRequest("orders", 1, 1, "segment.bytes=1"), invalidConfig},
		{createRequest("orders", 1, 1, "min.insync.replicas=2"), invalidConfig},
		{dryRun, 0},
		{createRequest("orders", -1, -1, "retention.ms=-1", "retention.bytes=1000000", "cleanup.policy=delete"), 0},
		{createRequest("orders", 1, 1), topicAlreadyExists},
	} {
		answer := ask[*kmsg.CreateTopicsResponse](c, step.req).Topics[0]
		if answer.ErrorCode != step.code || (answer.ErrorMessage == nil) != (step.code == 0) {
			t.Fatalf("%+v: got code %d, want %d with a message", step.req.Topics[0], answer.ErrorCode, step.code)
		}
	}
	topic, err := r.Topic("orders")
	check(t, err)
	s := topic.Settings()
	equal(t, "settings", [3]int64{s.Partitions, s.RetentionMs, s.RetentionBytes}, [3]int64{3, 0, 3e6})
	for _, code := range []int16{0, unknownTopicOrPartition} {
		equal(t, "delete", ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{"orders"}}).Topics[0].ErrorCode, code)
	}
	equal(t, "without auto-create", ask[*kmsg.MetadataResponse](c, metadataRequest("orders")).Topics[0].ErrorCode, unknownTopicOrPartition)
}

func TestMetadataMakesATopicOnlyIfAsked(t *testing.T) {
	c, req := newRig(t, broker.Config{AutoCreate: true}, nil).dial(), metadataRequest("orders")
	req.AllowAutoTopicCreation = false
	equal(t, "not asked", ask[*kmsg.MetadataResponse](c, req).Topics[0].ErrorCode, unknownTopicOrPartition)
	equal(t, "asked", len(ask[*kmsg.MetadataResponse](c, metadataRequest("orders")).Topics[0].Partitions), 1)
	equal(t, "all topics", len(ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{}).Topics), 1)
	equal(t, "no topics", len(ask[*kmsg.MetadataResponse](c, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).Topics), 0)
}

func TestListOffsets(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders", set(settings.Capacity, 4), set(settings.Durability, settings.Fast), set(settings.SyncIntervalMs, 60_000))
	c, now := r.dial(), time.Now().UnixMilli()
	c.produce("orders", kafkaBatch(values(5, 1))) // which say that they are from 2001
	for at, offset := range map[int64]int64{earliest: 1, latest: 5, now - 3600e3: 1, now + 3600e3: -1} {
		equal(t, "offset", ask[*kmsg.ListOffsetsResponse](c, listOffsetsRequest("orders", at)).Topics[0].Partitions[0].Offset, offset)
	}
}
