package bounds

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// largest has every request of every listener, in the forms that cost the broker
// most: as large as is legal, or small and with a large reply. A new request needs
// a line here. A new listener needs its entry in listeners too.
func largest(s *site) []request {
	const most = limits.ListLength
	long := strings.Repeat("\x00", frameBytes-64)
	wide, full := s.topicID(wideTopic), s.topicID(fullTopic)
	member := native(wire.TypeJoin, &wire.Join{Group: "members", Topics: []string{wideTopic}, SessionMs: 3_600_000})
	worker := native(wire.TypeWork, &wire.Work{Group: "workers", Topics: []string{wideTopic}, SessionMs: 3_600_000, Slots: limits.WorkerSlots, Batch: limits.LeaseBatch})
	return append(largestHTTP(s), []request{
		native(wire.TypeHello, &wire.Hello{Token: long}),
		native(wire.TypeMetadata, &wire.Metadata{Names: repeat(fullTopic, most)}).asHeavy(),
		native(wire.TypeMetadata, &wire.Metadata{Names: repeat(strings.Repeat("\x00", 15), most)}).as("bad names").asHeavy(),
		native(wire.TypeMetadata, &wire.Metadata{Names: repeat("missing", most), WaitMs: 60_000}).as("waiting"),
		native(wire.TypeMetadata, &wire.Metadata{}).as("all"),
		native(wire.TypeProduce, &wire.Produce{Batches: repeat(wire.ProduceBatch{Topic: wide, Partition: 1 << 20}, most)}).asHeavy(),
		native(wire.TypeProduce, &wire.Produce{Batches: repeat(wire.ProduceBatch{Topic: full, Batch: oneRecord()}, frameBytes/(12+len(oneRecord())))}).as("full topic"),
		native(wire.TypeFetch, &wire.Fetch{MaxBytes: 1 << 30, PartitionBytes: 1 << 30, From: repeat(wire.FetchFrom{Topic: wide}, most)}),
		native(wire.TypeFetch, &wire.Fetch{WaitMs: 60_000, From: repeat(wire.FetchFrom{Topic: wide, Partition: 1}, most)}).as("waiting"),
		native(wire.TypeOffsets, &wire.Offsets{Topic: wide}),
		native(wire.TypeJoin, &wire.Join{Group: "joiners", Topics: names(most), Seen: make([]uint64, most)}),
		native(wire.TypeHeartbeat, &wire.Name{Name: long}),
		native(wire.TypeCommit, &wire.Commit{Offsets: repeat(wire.CommitOffset{Held: wire.Held{Topic: wide, Partition: 1 << 20}}, most)}).after(member).asHeavy(),
		native(wire.TypeRelease, &wire.Release{Grants: repeat(wire.Held{Topic: wide}, most)}).after(member),
		native(wire.TypeCreateTopic, &wire.ChangeTopic{Name: "new", Settings: make([]settings.Value, most)}),
		native(wire.TypeAlterTopic, &wire.ChangeTopic{Name: fullTopic, Settings: []settings.Value{{Name: long}}}),
		native(wire.TypeDeleteTopic, &wire.Name{Name: long}),
		native(wire.TypePurge, &wire.Purge{Topic: wide, Partitions: make([]int32, most), Before: make([]int64, most)}),
		native(wire.TypeListGroups, &wire.Empty{}),
		native(wire.TypeDescribeGroup, &wire.Name{Name: groupName(0)}),
		native(wire.TypeSeek, &wire.Seek{Group: groupName(0), Topic: wideTopic, Partitions: make([]int32, most), DryRun: true}),
		native(wire.TypeSeek, &wire.Seek{Group: groupName(0), Topic: wideTopic, DryRun: true}).as("all"),
		native(wire.TypeSeek, &wire.Seek{Group: groupName(0), Topic: wideTopic, Partitions: make([]int32, most), To: settings.Position{Kind: settings.AtListed}, Offsets: make([]int64, most)}).as("listed"),
		native(wire.TypeDeleteGroup, &wire.Name{Name: long}),
		native(wire.TypeHealth, &wire.Empty{}),
		native(wire.TypeStatus, &wire.Empty{}),
		native(wire.TypeBackup, &wire.Empty{}),
		native(wire.TypeClusterStatus, &wire.Empty{}),
		native(wire.TypeClusterRemove, &wire.Name{Name: long}),
		native(wire.TypeClusterHandover, &wire.Name{Name: long}),
		native(wire.TypeClusterVerify, &wire.Empty{}),
		native(wire.TypeClusterKey, &wire.AskKey{}),
		native(wire.TypeSchedule, &wire.Schedule{Topic: wideTopic, Ms: 3_600_000, Targets: make([]uint32, most), Batch: emptyRecords(most)}),
		native(wire.TypeListScheduled, &wire.ListScheduled{Topic: wideTopic}),
		native(wire.TypeCancelScheduled, &wire.CancelScheduled{Topic: long}),
		native(wire.TypeWork, &wire.Work{Group: "new workers", Topics: names(most), Seen: make([]uint64, most), Slots: 1, Batch: 1}),
		native(wire.TypeAnswer, &wire.Answer{Outcomes: make([]wire.Outcome, most)}).after(worker),
		native(wire.TypeAnswer, &wire.Answer{Asks: []int32{limits.LeaseBatch}}).after(worker).as("asks"),
		native(wire.TypeRemainder, &wire.Remainder{Ends: repeat(wire.FetchFrom{Topic: wide}, most)}).after(worker),
		native(wire.TypeAlterGroup, &wire.AlterGroup{Group: long}),
		native(wire.TypePending, &wire.Pending{Group: "workers"}).after(worker),
		native(wire.TypeRetry, &wire.Selection{Group: "workers", Topic: wideTopic, Partition: -1, All: true}).after(worker),
		native(wire.TypeSkip, &wire.Selection{Group: long, Topic: wideTopic}),

		kafka(&kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: wideTopic, Partitions: repeat(kmsg.ProduceRequestTopicPartition{Partition: -1}, most-1)}}}).asHeavy(),
		kafka(&kmsg.ProduceRequest{Version: 7, Acks: -1, Topics: []kmsg.ProduceRequestTopic{{Topic: wideTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, s.bufferBytes/2-1024)}}}}}).as("one batch"),
		kafka(&kmsg.FetchRequest{Version: 4, MaxBytes: 1 << 30, Topics: []kmsg.FetchRequestTopic{{Topic: wideTopic, Partitions: fill(kmsg.FetchRequestTopicPartition{PartitionMaxBytes: 1 << 30}, 16)}}}),
		kafka(&kmsg.FetchRequest{Version: 4, MinBytes: 1, MaxWaitMillis: 100, Topics: fill(kmsg.FetchRequestTopic{}, 6)}).as("waiting"),
		kafka(&kmsg.ListOffsetsRequest{Version: 1, Topics: fill(kmsg.ListOffsetsRequestTopic{}, 6)}),
		kafka(&kmsg.MetadataRequest{Version: 7, Topics: each(names(listingBytes/6), func(name string) kmsg.MetadataRequestTopic { return kmsg.MetadataRequestTopic{Topic: &name} })}),
		kafka(&kmsg.MetadataRequest{Version: 7}).as("all"),
		kafka(&kmsg.OffsetCommitRequest{Version: 2, Topics: fill(kmsg.OffsetCommitRequestTopic{}, 6)}),
		kafka(&kmsg.OffsetFetchRequest{Version: 5, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: wideTopic, Partitions: fill(int32(0), 4)}}}),
		kafka(&kmsg.OffsetFetchRequest{Version: 5, Group: groupName(0)}).as("all"),
		kafka(&kmsg.FindCoordinatorRequest{Version: 2, CoordinatorKey: long[:tinyBytes]}),
		kafka(kafkaJoin("joiners", names(listingBytes/6)...)),
		kafka(kafkaJoin("members", names(1000)...)).as("many members"),
		kafka(&kmsg.HeartbeatRequest{Version: 2, Group: long[:tinyBytes]}),
		kafka(&kmsg.LeaveGroupRequest{Version: 2, Group: long[:tinyBytes]}),
		kafka(&kmsg.SyncGroupRequest{Version: 2, GroupAssignment: make([]kmsg.SyncGroupRequestGroupAssignment, tinyBytes/6)}),
		kafka(&kmsg.DescribeGroupsRequest{Version: 2, Groups: names(listingBytes / 6)}),
		kafka(&kmsg.ListGroupsRequest{Version: 2}),
		kafka(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}),
		kafka(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: long[:tinyBytes]}),
		kafka(&kmsg.CreateTopicsRequest{Version: 4, Topics: fill(kmsg.CreateTopicsRequestTopic{}, 16)}),
		kafka(&kmsg.DeleteTopicsRequest{Version: 3, TopicNames: fill("", 2)}),
		kafka(&kmsg.InitProducerIDRequest{Version: 1, TransactionalID: new(long[:tinyBytes])}),
		kafka(&kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte(long[:tinyBytes])}),
		kafka(&kmsg.DeleteGroupsRequest{Version: 1, Groups: fill("", 2)}),
		kafka(&kmsg.CreateTopicsRequest{Version: 4, Topics: each(names(listingBytes/20), func(name string) kmsg.CreateTopicsRequestTopic { return kmsg.CreateTopicsRequestTopic{Topic: name} })}).as("different"),
		kafka(&kmsg.DeleteTopicsRequest{Version: 3, TopicNames: names(listingBytes / 6)}).as("different"),
		kafka(&kmsg.DescribeConfigsRequest{Version: 3, Resources: each(names(listingBytes/11), kafkaDescribed)}),
		kafka(&kmsg.DescribeConfigsRequest{Version: 3, IncludeSynonyms: true, Resources: fill(kafkaDescribed(wideTopic), 7+len(wideTopic))}).as("one topic"),
		kafka(&kmsg.DescribeConfigsRequest{Version: 3, IncludeSynonyms: true, Resources: each(s.topicNames(), kafkaDescribed)}).as("all"),
		kafka(&kmsg.AlterConfigsRequest{Version: 1, Resources: each(names(listingBytes/11), func(name string) kmsg.AlterConfigsRequestResource {
			return kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}
		})}),
		kafka(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: wideTopic, Configs: fill(kmsg.IncrementalAlterConfigsRequestResourceConfig{}, 5),
		}}}),
		kafka(&kmsg.CreatePartitionsRequest{Version: 1, Topics: each(names(listingBytes/14), func(name string) kmsg.CreatePartitionsRequestTopic {
			return kmsg.CreatePartitionsRequestTopic{Topic: name}
		})}),
		kafka(&kmsg.DeleteRecordsRequest{Version: 1, Topics: each(names(listingBytes/10), func(name string) kmsg.DeleteRecordsRequestTopic { return kmsg.DeleteRecordsRequestTopic{Topic: name} })}),
		kafka(&kmsg.DeleteRecordsRequest{Version: 1, Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: wideTopic, Partitions: fill(kmsg.DeleteRecordsRequestTopicPartition{}, 12)}}}).as("one topic"),

		scrape("/metrics"),
		scrape("/healthz"),
	}...)
}

// The room in a native frame, and in Kafka's two kinds, after the fields that are not being filled.
const (
	frameBytes   = 1<<20 + limits.FrameSlack - 64
	listingBytes = 512<<10 - 512
	tinyBytes    = limits.SmallFrame - 128
)

func repeat[T any](entry T, count int) []T { return slices.Repeat([]T{entry}, count) }

// fill makes as many entries of that encoded size as a Kafka request has room for.
func fill[T any](entry T, size int) []T { return repeat(entry, listingBytes/size) }

// names makes different names of four bytes.
func names(count int) []string {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	made := make([]string, count)
	for i := range made {
		made[i] = fmt.Sprintf("%c%03x", letters[i>>12], i&0xfff)
	}
	return made
}

func each[T any](names []string, entry func(string) T) (entries []T) {
	for _, name := range names {
		entries = append(entries, entry(name))
	}
	return entries
}

func oneRecord() []byte {
	batch := record.Begin(nil).Append(&record.Record{})
	batch.Seal(0, 0, 1)
	return batch
}

func emptyRecords(count int) []byte {
	batch := record.Begin(nil)
	for range count {
		batch = batch.Append(&record.Record{})
	}
	batch.Seal(0, 0, count)
	return batch
}

func kafkaJoin(group string, topics ...string) *kmsg.JoinGroupRequest {
	offer := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &kmsg.JoinGroupRequest{
		Version: 3, Group: group, SessionTimeoutMillis: 3_600_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: offer.AppendTo(nil)}},
	}
}

func kafkaDescribed(topic string) kmsg.DescribeConfigsRequestResource {
	return kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
}

// topicNames lists as many of the site's topics as a Kafka request has room for.
func (s *site) topicNames() (listed []string) {
	topics, err := s.client.ListTopics(s.Context())
	s.must(err)
	room := listingBytes
	for _, t := range topics {
		room -= 7 + len(t.Name)
		if room < 0 {
			break
		}
		listed = append(listed, t.Name)
	}
	return listed
}
