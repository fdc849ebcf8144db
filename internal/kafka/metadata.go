package kafka

// Metadata. One broker leads every partition, in no epoch.
// A missing topic is made only for a client that may produce to it.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
)

// replicaBytes is what a reply spends on each further replica of a partition: two ids, in a frame that grows by copying.
const replicaBytes = 32

func (c *conn) metadata(req *kmsg.MetadataRequest) kmsg.Response {
	topology := c.topology()
	resp := &kmsg.MetadataResponse{Brokers: c.brokers(topology), ClusterID: new("weir"), ControllerID: topology.leader}
	var found []foundTopic
	if req.Topics != nil && (req.Version > 0 || len(req.Topics) > 0) {
		found = c.askedTopics(req)
	} else if c.reserve(128 * c.limits.Partitions) { // to list the topics
		found = c.visibleTopics()
	} else {
		return nil
	}
	bytes, widest := 0, 0
	entryBytes := listedBytes + replicaBytes*(len(topology.replicas)-1)
	for _, t := range found {
		bytes, widest = bytes+2*len(t.name)+entryBytes*(1+t.partitions), max(widest, t.partitions)
	}
	if !c.reserve(bytes) {
		return nil
	}
	partitions := describePartitions(topology, widest) // every topic's are alike
	resp.Topics = make([]kmsg.MetadataResponseTopic, len(found))
	for i := range found {
		t := &found[i]
		resp.Topics[i] = kmsg.MetadataResponseTopic{Topic: &t.name, ErrorCode: t.code, Partitions: partitions[:t.partitions]}
	}
	return resp
}

// A foundTopic is all that a reply says of a topic.
type foundTopic struct {
	name       string
	partitions int
	code       int16
}

func (c *conn) found(name string, t *broker.Topic, err error) foundTopic {
	if err != nil {
		return foundTopic{name: name, code: c.topicCode(err)}
	}
	return foundTopic{name: name, partitions: len(t.Partitions())}
}

func (c *conn) askedTopics(req *kmsg.MetadataRequest) []foundTopic {
	create := req.Version < 4 || req.AllowAutoTopicCreation
	found := make([]foundTopic, 0, len(req.Topics))
	seen := map[string]bool{} // or a short request could ask for a vast reply
	for _, asked := range req.Topics {
		if asked.Topic != nil && !seen[*asked.Topic] {
			seen[*asked.Topic] = true
			t, err := c.findTopic(*asked.Topic, create)
			found = append(found, c.found(*asked.Topic, t, err))
		}
	}
	return found
}

func (c *conn) visibleTopics() []foundTopic {
	topics := c.broker.Topics()
	found := make([]foundTopic, 0, len(topics))
	for _, t := range topics {
		if c.Pass.Allows(listener.AnyRight, t.Name) {
			_, err := t.Usable()
			found = append(found, c.found(t.Name, t, err))
		}
	}
	return found
}

func (c *conn) findTopic(name string, create bool) (*broker.Topic, error) {
	if err := c.Allow(listener.AnyRight, name); err != nil {
		return nil, err
	}
	if create && c.Pass.Allows(access.Produce, name) {
		return c.broker.EnsureTopic(name)
	}
	return c.broker.Topic(name)
}

func describePartitions(t topology, count int) []kmsg.MetadataResponseTopicPartition {
	described := make([]kmsg.MetadataResponseTopicPartition, count)
	for index := range int32(count) {
		described[index] = kmsg.MetadataResponseTopicPartition{
			Partition: index, Leader: t.leader, LeaderEpoch: -1,
			Replicas: t.replicas, ISR: t.inSync, OfflineReplicas: t.offline,
		}
	}
	return described
}
