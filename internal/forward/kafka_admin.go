package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// weirCluster is the cluster id that every Weir broker gives.
const weirCluster = "weir"

// The timestamps that ask for a partition's first offset and for its end.
const (
	earliest = -2
	latest   = -1
)

// metadata describes one topic, and names its cluster.
func (k *kafkaSide) metadata(ctx context.Context, name string, create bool) (topic kmsg.MetadataResponseTopic, cluster string, err error) {
	err = persist(ctx, kafkaTemporary, func() error {
		req := kmsg.NewPtrMetadataRequest()
		req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
		req.AllowAutoTopicCreation = create
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return errNoTopic
		}
		topic = resp.Topics[0]
		if resp.ClusterID != nil {
			cluster = *resp.ClusterID
		}
		if topic.ErrorCode == 0 && len(topic.Partitions) == 0 {
			return kerr.LeaderNotAvailable
		}
		return kerr.ErrorForCode(topic.ErrorCode)
	})
	return topic, cluster, err
}

func (k *kafkaSide) describe(ctx context.Context, name string) (topicInfo, error) {
	topic, cluster, err := k.metadata(ctx, name, false)
	if err != nil {
		return topicInfo{}, err
	}
	info := topicInfo{name: name, partitions: len(topic.Partitions)}
	if cluster != "" && cluster != weirCluster {
		info.identity = fmt.Sprintf("kafka %s %s", cluster, name)
	}
	return info, nil
}

func (k *kafkaSide) ensure(ctx context.Context, name string, partitions int) (topicInfo, error) {
	var denied error
	info, err := k.describe(ctx, name)
	if errors.Is(err, errNoTopic) {
		err = k.create(ctx, name, partitions)
		if isAny(err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed) {
			denied = err
		}
		if err == nil || denied != nil {
			info, err = k.awaitTopic(ctx, name, denied != nil)
		}
	}
	if err := explainDefault(k.outage, info, partitions, denied, err); err != nil {
		return topicInfo{}, err
	}
	limit := 0
	if info.identity != "" { // it is not Weir, whose max.message.bytes leaves out Kafka's framing
		limit, err = k.maxMessageBytes(ctx, name)
		if err != nil {
			return topicInfo{}, err
		}
	}
	k.prepareProducer(&info, limit)
	return info, nil
}

func (k *kafkaSide) create(ctx context.Context, name string, partitions int) error {
	return persist(ctx, kafkaTemporary, func() error {
		req := kmsg.NewPtrCreateTopicsRequest()
		req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: -1}}
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			if t.ErrorCode != kerr.TopicAlreadyExists.Code {
				return kafkaError(t.ErrorCode, t.ErrorMessage)
			}
		}
		return nil
	})
}

// awaitTopic waits a while for a new topic to be known throughout the cluster. With
// create, it asks the cluster to make the topic as it would for any producer.
func (k *kafkaSide) awaitTopic(ctx context.Context, name string, create bool) (info topicInfo, err error) {
	giveUp := time.Now().Add(k.config.Silence)
	notYet := func(err error) bool { return errors.Is(err, errNoTopic) && time.Now().Before(giveUp) }
	err = persist(ctx, notYet, func() error {
		if _, _, err := k.metadata(ctx, name, create); err != nil {
			return err
		}
		info, err = k.describe(ctx, name)
		return err
	})
	return info, err
}

// maxMessageBytes returns a topic's bound on a batch, or 0 if the cluster will not say.
func (k *kafkaSide) maxMessageBytes(ctx context.Context, topic string) (limit int, err error) {
	const setting = "max.message.bytes"
	err = persist(ctx, kafkaTemporary, func() error {
		versions := kmsg.NewPtrApiVersionsRequest()
		versions.ClientSoftwareName = "weir"
		versions.ClientSoftwareVersion = "1"
		offered, err := versions.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		req := kmsg.NewPtrDescribeConfigsRequest()
		if !slices.ContainsFunc(offered.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.ApiKey == req.Key() }) {
			return nil
		}
		req.Resources = []kmsg.DescribeConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{setting}},
		}
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		for _, resource := range resp.Resources {
			for _, config := range resource.Configs {
				if config.Name == setting && config.Value != nil {
					limit, _ = strconv.Atoi(*config.Value) // 0 if it is not a number
				}
			}
		}
		return nil
	})
	return limit, err
}

func (k *kafkaSide) extents(ctx context.Context, topic string) ([]extent, error) {
	info, err := k.describe(ctx, topic)
	if err != nil {
		return nil, err
	}
	starts, err := k.listOffsets(ctx, info, earliest)
	if err != nil {
		return nil, err
	}
	ends, err := k.listOffsets(ctx, info, latest)
	if err != nil {
		return nil, err
	}
	extents := make([]extent, info.partitions)
	for i := range extents {
		extents[i] = extent{starts[int32(i)], ends[int32(i)]}
	}
	return extents, nil
}

// listOffsets returns an offset for each partition. An end is that of the committed records.
func (k *kafkaSide) listOffsets(ctx context.Context, topic topicInfo, timestamp int64) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	err := persist(ctx, kafkaTemporary, func() error {
		asked := kmsg.ListOffsetsRequestTopic{Topic: topic.name}
		for i := range int32(topic.partitions) {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition = i
			p.Timestamp = timestamp
			asked.Partitions = append(asked.Partitions, p)
		}
		req := kmsg.NewPtrListOffsetsRequest()
		req.IsolationLevel = readCommitted
		req.Topics = append(req.Topics, asked)
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				offsets[p.Partition] = p.Offset
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		if err == nil && len(offsets) != topic.partitions {
			return kerr.LeaderNotAvailable
		}
		return err
	})
	return offsets, err
}

func (k *kafkaSide) group(ctx context.Context, name string) (group groupInfo, err error) {
	err = persist(ctx, kafkaTemporary, func() (err error) {
		group.members, err = k.members(ctx, name)
		if err == nil {
			group.commits, err = k.commits(ctx, name)
		}
		return err
	})
	if errors.Is(err, kerr.GroupIDNotFound) {
		return groupInfo{}, nil
	}
	return group, err
}

func (k *kafkaSide) members(ctx context.Context, group string) (members []string, err error) {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{group}
	resp, err := req.RequestWith(ctx, k.client)
	if err != nil {
		return nil, err
	}
	for _, g := range resp.Groups {
		// A group of Kafka's newer protocol is not found here, but has commits.
		if g.ErrorCode != kerr.GroupIDNotFound.Code {
			err = cmp.Or(err, kerr.ErrorForCode(g.ErrorCode))
		}
		for _, m := range g.Members {
			members = append(members, m.ClientID)
		}
	}
	return members, err
}

func (k *kafkaSide) commits(ctx context.Context, group string) (map[partition]int64, error) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group = group
	resp, err := req.RequestWith(ctx, k.client)
	if err != nil {
		return nil, err
	}
	commits := map[partition]int64{}
	err = kerr.ErrorForCode(resp.ErrorCode)
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			if p.Offset >= 0 {
				commits[partition{t.Topic, p.Partition}] = p.Offset
			}
		}
	}
	return commits, err
}

func (k *kafkaSide) seek(ctx context.Context, group, name string, offsets []int64) error {
	topic, _, err := k.metadata(ctx, name, false)
	if err != nil {
		return err
	}
	return persist(ctx, kafkaTemporary, func() error {
		moved := kmsg.OffsetCommitRequestTopic{Topic: name, TopicID: topic.TopicID}
		for i, offset := range offsets {
			p := kmsg.NewOffsetCommitRequestTopicPartition()
			p.Partition = int32(i)
			p.Offset = offset
			moved.Partitions = append(moved.Partitions, p)
		}
		req := kmsg.NewPtrOffsetCommitRequest()
		req.Group = group
		req.Topics = append(req.Topics, moved)
		resp, err := req.RequestWith(ctx, k.client)
		if err != nil {
			return err
		}
		return commitError(resp)
	})
}

// commitError returns the first error in the answer to a commit.
func commitError(resp *kmsg.OffsetCommitResponse) (err error) {
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}
