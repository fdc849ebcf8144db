package kafka

// Metadata. The cluster is one broker, which leads every partition in no epoch.
// A missing topic is made only for a client that may produce to it.

import (
	"net"
	"slices"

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
	var names []string
	create := req.Version < 4 || req.AllowAutoTopicCreation
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		if !c.reserve(128 * c.limits.Partitions) { // to list the topics
			return nil
		}
		names, create = c.visibleTopics(), false
	}
	seen := map[string]bool{} // or a short request could ask for a vast reply
	for _, t := range req.Topics {
		if t.Topic != nil && !seen[*t.Topic] {
			seen[*t.Topic] = true
			names = append(names, *t.Topic)
		}
	}
	resp.Topics = make([]kmsg.MetadataResponseTopic, 0, len(names))
	for _, name := range names {
		t, err := c.findTopic(name, create)
		answer := kmsg.MetadataResponseTopic{Topic: &name, ErrorCode: c.topicCode(err)}
		if err == nil {
			if !c.reserve(2*len(name) + listedBytes*(1+len(t.Partitions()))) {
				return nil
			}
			answer.Partitions = describePartitions(t)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (c *conn) visibleTopics() (names []string) {
	topics := c.broker.Topics()
	names = slices.Grow(names, len(topics))
	for _, t := range topics {
		if c.Pass.Allows(listener.AnyRight, t.Name) {
			names = append(names, t.Name)
		}
	}
	return names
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

func describePartitions(t *broker.Topic) (described []kmsg.MetadataResponseTopicPartition) {
	described = slices.Grow(described, len(t.Partitions()))
	for _, p := range t.Partitions() {
		described = append(described, kmsg.MetadataResponseTopicPartition{
			Partition: p.Index, Leader: nodeID, LeaderEpoch: -1, Replicas: replicas, ISR: replicas,
		})
	}
	return described
}
