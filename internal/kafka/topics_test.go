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

func TestATopicNamedTwiceIsRefusedOnce(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	c := r.dial()
	req := createRequest("twice", 1, 1)
	req.Topics = append(req.Topics, createRequest("once", 1, 1).Topics[0], req.Topics[0])
	created := ask[*kmsg.CreateTopicsResponse](c, req).Topics
	equal(t, "answers", len(created), 2)
	equal(t, "twice", created[0].ErrorCode, invalidRequest)
	equal(t, "once", created[1].ErrorCode, 0)
	deleted := ask[*kmsg.DeleteTopicsResponse](c, &kmsg.DeleteTopicsRequest{TopicNames: []string{"once", "once"}}).Topics
	equal(t, "answers", len(deleted), 1)
	equal(t, "deleting twice", deleted[0].ErrorCode, invalidRequest)
	equal(t, "topics", len(r.Topics()), 1)
}

func TestValidatingHeedsTheLimitOnPartitions(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	r.topic("orders")
	c := r.dial()
	create := createRequest("wide", 20_000, 1)
	create.ValidateOnly = true
	equal(t, "CreateTopics", ask[*kmsg.CreateTopicsResponse](c, create).Topics[0].ErrorCode, policyViolation)
	grow := growRequest("orders", 20_000)
	grow.ValidateOnly = true
	equal(t, "CreatePartitions", ask[*kmsg.CreatePartitionsResponse](c, grow).Topics[0].ErrorCode, policyViolation)
}

func TestCreatePartitionsKeepsEachPartitionsShareOfTheCap(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	c := r.dial()
	for name, caps := range map[string]struct{ before, after int64 }{"capped": {2e6, 5e6}, "uncapped": {0, 0}} {
		topic := r.topic(name, set(settings.Partitions, 2), set(settings.RetentionBytes, caps.before))
		equal(t, "growing", ask[*kmsg.CreatePartitionsResponse](c, growRequest(name, 5)).Topics[0].ErrorCode, 0)
		equal(t, "growing again", ask[*kmsg.CreatePartitionsResponse](c, growRequest(name, 5)).Topics[0].ErrorCode, invalidPartitions)
		equal(t, "partitions", len(topic.Partitions()), 5)
		equal(t, "the cap", topic.Settings().RetentionBytes, caps.after)
	}
}

func TestDeleteRecords(t *testing.T) {
	r := newRig(t, broker.Config{}, nil)
	p := r.topic("orders").Partitions()[0]
	c := r.dial()
	c.produce("orders", kafkaBatch(values(5, 1)))
	check(t, r.Seek(t.Context(), "billing", []broker.Move{{Partition: p, From: -1, To: 1}}))
	for _, step := range []struct {
		before, start int64
		code          int16
	}{
		{6, -1, offsetOutOfRange},
		{earliest, -1, offsetOutOfRange},
		{3, 3, 0},
		{2, 3, 0},
		{latest, 5, 0},
	} {
		answer := ask[*kmsg.DeleteRecordsResponse](c, deleteRecordsRequest("orders", step.before)).Topics[0].Partitions[0]
		equal(t, "code", answer.ErrorCode, step.code)
		equal(t, "start", answer.LowWatermark, step.start)
	}
	commit, _ := r.Committed("billing", p)
	equal(t, "the group's commit", commit.Offset, 5)
	r.awaitLog(`msg="a client purged a topic" topic=orders records=3 moves=0:0->3 token="" name=test`)
}
