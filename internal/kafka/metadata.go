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
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		for _, t := range c.broker.Topics() {
			if c.Pass.Allows(listener.AnyRight, t.Name) {
				resp.Topics = append(resp.Topics, c.describeTopic(t.Name, false))
			}
		}
	}
	seen := map[string]bool{} // or a short request could ask for a vast reply
	for _, t := range req.Topics {
		if t.Topic != nil && !seen[*t.Topic] {
			seen[*t.Topic] = true
			resp.Topics = append(resp.Topics, c.describeTopic(*t.Topic, req.Version < 4 || req.AllowAutoTopicCreation))
		}
	}
	return resp
}

// advertised is where the client is told to find this broker.
func (c *conn) advertised() (host string, port int32) {
	if local, ok := c.LocalAddr().(*net.TCPAddr); ok && c.host == "" {
		return local.IP.String(), int32(local.Port)
	}
	return c.host, c.port
}

func (c *conn) describeTopic(name string, create bool) kmsg.MetadataResponseTopic {
	var t *broker.Topic
	err := c.Allow(listener.AnyRight, name)
	if err == nil && create && c.Pass.Allows(access.Produce, name) {
		t, err = c.broker.EnsureTopic(name)
	} else if err == nil {
		t, err = c.broker.Topic(name)
	}
	answer := kmsg.MetadataResponseTopic{Topic: &name, ErrorCode: c.topicCode(err)}
	if err != nil {
		return answer
	}
	replicas := []int32{nodeID}
	for _, p := range t.Partitions() {
		answer.Partitions = append(answer.Partitions, kmsg.MetadataResponseTopicPartition{
			Partition: p.Index, Leader: nodeID, LeaderEpoch: -1, Replicas: replicas, ISR: replicas,
		})
	}
	return answer
}
