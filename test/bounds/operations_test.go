package bounds

import (
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// An operation is requests that succeed, and leave the broker ready for them again.
type operation struct {
	name     string
	most     float64 // touchesAll or touchesOne
	requests []request
	call     func()
}

// operations has every request of every listener, as an ordinary client sends it.
func operations(s *site, times int) []operation {
	const topic, group = "name-0", "name-0"
	id := s.topicID(topic)
	_, err := s.client.Produce(s.Context(), topic, weir.Record{})
	s.must(err)
	_, err = s.client.CreateTopic(s.Context(), otherTopic, weir.Capacity(1))
	s.must(err)
	join := func(group string) request {
		return native(wire.TypeJoin, &wire.Join{Group: group, Topics: []string{topic}, SessionMs: 3_600_000})
	}
	work := func(group string) request {
		return native(wire.TypeWork, &wire.Work{Group: group, Topics: []string{topic}, SessionMs: 3_600_000, Slots: 1, Batch: 1})
	}
	ping := native(wire.TypeHeartbeat, &wire.Empty{})
	kafkaCommit := kafka(&kmsg.OffsetCommitRequest{Version: 2, Group: "tool", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{Topic: topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}}})
	alterQueue := native(wire.TypeAlterGroup, &wire.AlterGroup{Group: "queue", Topic: topic})
	s.open(alterQueue).call(alterQueue)
	queue := &wire.Selection{Group: "queue", Topic: topic, Partition: -1, All: true}
	return []operation{
		s.connecting(native(wire.TypeHello, &wire.Hello{}), request{}),
		s.one(native(wire.TypeMetadata, &wire.Metadata{Names: []string{topic}})),
		s.all(native(wire.TypeMetadata, &wire.Metadata{}).as("all")),
		s.one(native(wire.TypeProduce, &wire.Produce{Batches: []wire.ProduceBatch{{Topic: s.topicID(otherTopic), Batch: oneRecord()}}})),
		s.one(native(wire.TypeFetch, &wire.Fetch{From: []wire.FetchFrom{{Topic: id}}})),
		s.one(native(wire.TypeOffsets, &wire.Offsets{Topic: id})),
		s.all(native(wire.TypeOffsets, &wire.Offsets{Topic: s.topicID(bigTopic)}).as("big")),
		s.connecting(join("joiners"), join("joiners")),
		s.one(ping.after(join("beating"))),
		s.one(native(wire.TypeCommit, &wire.Commit{Offsets: []wire.CommitOffset{{Held: wire.Held{Topic: id, Grant: 1}}}}).after(join("committing"))),
		s.one(native(wire.TypeRelease, &wire.Release{Grants: []wire.Held{{Topic: id}}}).after(join("releasing"))),
		s.one(native(wire.TypeCreateTopic, &wire.ChangeTopic{Name: "new"}), native(wire.TypeDeleteTopic, &wire.Name{Name: "new"})),
		s.one(native(wire.TypeAlterTopic, &wire.ChangeTopic{Name: "name-1", Settings: []settings.Value{{Name: settings.RetentionMs, Value: 1e9}}})),
		s.one(native(wire.TypePurge, &wire.Purge{Topic: id, Partitions: []int32{0}, Before: []int64{0}})),
		s.all(native(wire.TypeListGroups, &wire.Empty{})),
		s.one(native(wire.TypeDescribeGroup, &wire.Name{Name: group})),
		s.all(native(wire.TypeDescribeGroup, &wire.Name{Name: bigGroup}).as("big")),
		s.one(native(wire.TypeSeek, &wire.Seek{Group: "new", Topic: topic}), native(wire.TypeDeleteGroup, &wire.Name{Name: "new"})),
		s.all(native(wire.TypeHealth, &wire.Empty{})),
		s.all(native(wire.TypeStatus, &wire.Empty{})),
		s.all(native(wire.TypeBackup, &wire.Empty{})),
		s.one(native(wire.TypeSchedule, &wire.Schedule{Topic: "name-2", Ms: 3_600_000, Batch: oneRecord()})),
		s.one(native(wire.TypeListScheduled, &wire.ListScheduled{Topic: topic})),
		s.one(native(wire.TypeCancelScheduled, &wire.CancelScheduled{Topic: topic, ID: 1})),
		s.connecting(work("workers"), work("workers")),
		s.one(native(wire.TypeAnswer, &wire.Answer{}).after(work("answering"))),
		s.one(native(wire.TypeRemainder, &wire.Remainder{Ends: []wire.FetchFrom{{Topic: id}}}).after(work("queue"))),
		s.one(alterQueue),
		s.one(native(wire.TypePending, &wire.Pending{Group: "queue"})),
		s.one(native(wire.TypeRetry, queue)),
		s.one(native(wire.TypeSkip, queue)),
		s.onlyForClusters(native(wire.TypeClusterStatus, &wire.Empty{})),
		s.onlyForClusters(native(wire.TypeClusterRemove, &wire.Name{Name: "b"})),
		s.onlyForClusters(native(wire.TypeClusterHandover, &wire.Name{})),
		s.onlyForClusters(native(wire.TypeClusterVerify, &wire.Empty{})),
		s.onlyForClusters(native(wire.TypeClusterKey, &wire.AskKey{})),

		s.one(kafka(&kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: otherTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: s.kafkaBatch(topic)}}}}})),
		s.one(kafka(kafkaFetch(topic))),
		s.one(kafka(&kmsg.ListOffsetsRequest{Version: 1, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1}}}}})),
		s.one(kafka(&kmsg.MetadataRequest{Version: 7, Topics: []kmsg.MetadataRequestTopic{{Topic: new(topic)}}})),
		s.all(kafka(&kmsg.MetadataRequest{Version: 7}).as("all")),
		s.one(kafkaCommit, kafka(&kmsg.DeleteGroupsRequest{Version: 1, Groups: []string{"tool"}})),
		s.one(kafka(&kmsg.OffsetFetchRequest{Version: 5, Group: group})),
		s.one(kafka(&kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: group})),
		s.kafkaMembership(topic),
		s.one(kafka(&kmsg.DescribeGroupsRequest{Version: 2, Groups: []string{group}})),
		s.all(kafka(&kmsg.ListGroupsRequest{Version: 2})),
		s.one(kafka(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}), kafka(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00\x00any")})),
		s.one(kafka(&kmsg.ApiVersionsRequest{})),
		s.one(kafka(&kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "new", NumPartitions: 1, ReplicationFactor: 1}}}), kafka(&kmsg.DeleteTopicsRequest{Version: 3, TopicNames: []string{"new"}})),
		s.one(kafka(&kmsg.InitProducerIDRequest{Version: 1})),
		s.one(kafka(&kmsg.DescribeConfigsRequest{Version: 3, Resources: []kmsg.DescribeConfigsRequestResource{kafkaDescribed(topic)}})),
		s.one(
			kafka(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "name-1",
				Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "retention.ms", Value: new("1000000000")}},
			}}}),
			kafka(&kmsg.AlterConfigsRequest{Version: 1, Resources: []kmsg.AlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "name-1"}}}),
		),
		s.one(
			kafka(&kmsg.CreateTopicsRequest{Version: 4, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "grown", NumPartitions: 1, ReplicationFactor: 1}}}),
			kafka(&kmsg.CreatePartitionsRequest{Version: 1, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "grown", Count: 2}}}),
			kafka(&kmsg.DeleteTopicsRequest{Version: 3, TopicNames: []string{"grown"}}),
		),
		s.one(kafka(&kmsg.DeleteRecordsRequest{Version: 1, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)}}})),

		s.one(web("POST /v1/topics/{topic}/records", otherTopic, "", "record")),
		s.one(web("GET /v1/topics/{topic}/records", topic, "limit=1", "")),
		s.leasing("name-3"),

		s.all(scrape("/metrics")),
		s.all(scrape("/healthz")),

		{name: "rebalance", most: touchesAll, call: func() { s.rebalance(bigGroup, times*usualPartitions/(times*usualMembers+1)) }},
		{name: "rebalance of half", most: touchesAll, call: func() { s.rebalance(loneGroup, times*usualPartitions/2) }},
	}
}

func (s *site) one(requests ...request) operation { return s.repeating(touchesOne, requests) }

func (s *site) all(requests ...request) operation { return s.repeating(touchesAll, requests) }

// repeating sends requests in turn, always on the same connection.
func (s *site) repeating(most float64, requests []request) operation {
	var names []string
	for _, r := range requests {
		names = append(names, r.String())
	}
	var c *caller
	return operation{strings.Join(names, " and "), most, requests, func() {
		if c == nil {
			c = s.open(requests[0])
			s.Cleanup(func() { c = nil }) // it is closed, and -count may run this again
		}
		for _, r := range requests {
			c.call(r)
		}
	}}
}

// onlyForClusters sends a request that only a cluster serves, and wants the error of one machine.
func (s *site) onlyForClusters(r request) operation {
	var c *caller
	return operation{r.String(), touchesOne, []request{r}, func() {
		if c == nil {
			c = s.open(r)
			s.Cleanup(func() { c = nil })
		}
		_, err := c.Write(r.frame)
		s.must(err)
		for refused := false; !refused; { // the welcome may come first
			h := wire.ParseHeader(c.read(wire.HeaderSize))
			c.read(int(h.Length))
			refused = h.Type == wire.TypeError
		}
	}}
}

// connecting makes a connection, sends first on it, and hangs up once a heartbeat is answered.
func (s *site) connecting(kind, first request) operation {
	ping := native(wire.TypeHeartbeat, &wire.Empty{}).after(first)
	return operation{kind.String(), touchesOne, []request{kind}, func() {
		c := s.open(ping)
		c.call(ping)
		s.must(c.Reset())
	}}
}

func (s *site) kafkaMembership(topic string) operation {
	c := s.open(kafka(&kmsg.HeartbeatRequest{}))
	kinds := []request{kafka(&kmsg.JoinGroupRequest{}), kafka(&kmsg.SyncGroupRequest{}), kafka(&kmsg.HeartbeatRequest{}), kafka(&kmsg.LeaveGroupRequest{})}
	return operation{"kafka JoinGroup to LeaveGroup", touchesOne, kinds, func() {
		m, _ := c.callKafka(kafka(kafkaJoin("kafka", topic))).(*kmsg.JoinGroupResponse)
		c.callKafka(kafka(&kmsg.SyncGroupRequest{Group: "kafka", MemberID: m.MemberID, Generation: m.Generation}))
		c.callKafka(kafka(&kmsg.HeartbeatRequest{Group: "kafka", MemberID: m.MemberID, Generation: m.Generation}))
		c.callKafka(kafka(&kmsg.LeaveGroupRequest{Group: "kafka", MemberID: m.MemberID}))
	}}
}

// leasing has two jobs leased over HTTP. One is extended and done, and the other fails.
func (s *site) leasing(topic string) operation {
	const ack, fail, extend = "POST /v1/leases/{lease}/ack", "POST /v1/leases/{lease}/fail", "POST /v1/leases/{lease}/extend"
	publish := web("POST /v1/topics/{topic}/records", topic, "", "job")
	lease := web("POST /v1/groups/{group}/leases", "web", "limit=1&wait=10s&topic="+topic, "")
	named := regexp.MustCompile(`"lease": ?"([^"]+)"`)
	kinds := []request{lease, web(ack, "", "", ""), web(fail, "", "", ""), web(extend, "", "", "")}
	var c *caller
	take := func() string {
		c.call(publish)
		return string(named.FindSubmatch(c.callHTTP(lease))[1])
	}
	return operation{"http leases", touchesOne, kinds, func() {
		if c == nil {
			c = s.open(lease)
			s.Cleanup(func() { c = nil })
		}
		done, failed := take(), take()
		c.call(web(extend, done, "", ""))
		c.call(web(ack, done, "", ""))
		c.call(web(fail, failed, "", "why"))
	}}
}

func kafkaFetch(topic string) *kmsg.FetchRequest {
	return &kmsg.FetchRequest{Version: 4, Topics: []kmsg.FetchRequestTopic{{Topic: topic, Partitions: make([]kmsg.FetchRequestTopicPartition, 1)}}}
}

// kafkaBatch is a topic's first record, in Kafka's format.
func (s *site) kafkaBatch(topic string) []byte {
	fetch := kafka(kafkaFetch(topic))
	resp, _ := s.open(fetch).callKafka(fetch).(*kmsg.FetchResponse)
	return resp.Topics[0].Partitions[0].RecordBatches
}
