package kafka

// Metadata. The cluster is one broker, which leads every partition in no epoch.
// A missing topic is made only for a client that may produce to it.

import (
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
)

func (c *conn) metadata(req *kmsg.MetadataRequest) kmsg.Response {
	host, port := c.advertised()
	resp := &kmsg.MetadataResponse{
		Brokers:   []kmsg.MetadataResponseBroker{{NodeID: nodeID, Host: host, Port: port}},
		ClusterID: new("weir"), ControllerID: nodeID,
	}
	var found []foundTopic
	if req.Topics != nil && (req.Version > 0 || len(req.Topics) > 0) {
		found = c.askedTopics(req)
	} else if c.reserve(128 * c.limits.Partitions) { // to list the topics
		found = c.visibleTopics()
	} else {
		return nil
	}
	bytes, widest := 0, 0
	for _, t := range found {
		bytes, widest = bytes+2*len(t.name)+listedBytes*(1+t.partitions), max(widest, t.partitions)
	}
	if !c.reserve(bytes) {
		return nil
	}
	partitions := describePartitions(widest) // every topic's are alike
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

// advertised is where the client is told to find this broker.
func (c *conn) advertised() (host string, port int32) {
	if local, ok := c.LocalAddr().(*net.TCPAddr); ok && c.host == "" {
		return local.IP.String(), int32(local.Port)
	}
	return c.host, c.port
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

// replicas is every partition's. It never changes.
var replicas = []int32{nodeID}

func describePartitions(count int) []kmsg.MetadataResponseTopicPartition {
	described := make([]kmsg.MetadataResponseTopicPartition, count)
	for index := range int32(count) {
		described[index] = kmsg.MetadataResponseTopicPartition{Partition: index, Leader: nodeID, LeaderEpoch: -1, Replicas: replicas, ISR: replicas}
	}
	return described
}
