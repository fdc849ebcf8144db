package kafka

// The brokers that Kafka's clients see. On one machine there is one. In a cluster each
// node is a broker, and the leader is the controller, the coordinator of every group and
// the leader of every partition. Every voter is a replica of every partition.

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/roster"
)

const (
	// loneID is the id of a broker on one machine.
	loneID = 1
	// usualVoters is what any cluster is taken to have, so that topics can be made while it grows.
	usualVoters = 3
)

// A topology is the brokers at one moment. Its lists must not be changed.
type topology struct {
	leader   int32
	replicas []int32       // the voters, the leader first
	inSync   []int32       // the replicas that are reachable
	offline  []int32       // the other replicas
	nodes    []roster.Node // empty on one machine
}

var oneMachine = topology{leader: loneID, replicas: []int32{loneID}, inSync: []int32{loneID}}

func (s *service) topology() topology {
	if s.cluster == nil {
		return oneMachine
	}
	view := s.cluster.View()
	leader := int32(view.Self) // only the leader serves requests
	t := topology{leader: leader, replicas: []int32{leader}, inSync: []int32{leader}, nodes: view.Nodes}
	for _, node := range view.Nodes {
		id := int32(node.ID)
		if id == leader || node.Role == roster.Learner {
			continue
		}
		t.replicas = append(t.replicas, id)
		if node.Reachable {
			t.inSync = append(t.inSync, id)
		} else {
			t.offline = append(t.offline, id)
		}
	}
	return t
}

func (t topology) clustered() bool { return len(t.nodes) > 0 }

// has reports whether a broker has that id.
func (t topology) has(id int32) bool {
	return id == t.leader || slices.ContainsFunc(t.nodes, func(n roster.Node) bool { return int32(n.ID) == id })
}

// mostReplicas is the largest replication factor that a client may ask for.
func (t topology) mostReplicas() int {
	if !t.clustered() {
		return 1
	}
	return max(len(t.replicas), usualVoters)
}

// majority is how many of so many replicas hold a record before it is acknowledged.
func majority(replicas int) int { return replicas/2 + 1 }

// checkFactor accepts a replication factor that asks for no more copies than Weir keeps.
func (t topology) checkFactor(factor int16) error {
	switch {
	case factor == -1, factor >= 1 && int(factor) <= t.mostReplicas():
		return nil
	case t.clustered():
		return refuse(invalidReplicationFactor, "the replication factor must be from 1 to %d, not %d", t.mostReplicas(), factor)
	default:
		return refuse(invalidReplicationFactor, "Weir is one broker: the replication factor must be 1, not %d", factor)
	}
}

// checkReplicas accepts a partition's list of replicas if it names brokers that exist, once each.
func (t topology) checkReplicas(ids []int32) error {
	valid := len(ids) > 0
	for i := 0; valid && i < len(ids); i++ {
		valid = t.has(ids[i]) && !slices.Contains(ids[:i], ids[i])
	}
	switch {
	case valid:
		return nil
	case t.clustered():
		return refuse(invalidReplicaAssignment, "a partition's replicas must be different nodes of the cluster, such as %v", t.replicas)
	default:
		return refuse(invalidReplicaAssignment, "Weir is one broker: each partition's only replica is %d", loneID)
	}
}

// brokers lists the leader, and then each reachable node that has an address for Kafka's clients.
func (c *conn) brokers(t topology) []kmsg.MetadataResponseBroker {
	leader := c.leader(t)
	brokers := []kmsg.MetadataResponseBroker{leader}
	for _, node := range t.nodes {
		host, port, ok := parseAdvertised(node.Kafka)
		standsForLeader := host == leader.Host && port == leader.Port
		if ok && node.Reachable && int32(node.ID) != t.leader && !standsForLeader {
			brokers = append(brokers, kmsg.MetadataResponseBroker{NodeID: int32(node.ID), Host: host, Port: port})
		}
	}
	return brokers
}

// leader says where the client is to find the leader. If the leader advertises no address,
// that is the address that the client dialed, which may be a follower's relay.
func (c *conn) leader(t topology) kmsg.MetadataResponseBroker {
	for _, node := range t.nodes {
		if host, port, ok := parseAdvertised(node.Kafka); ok && int32(node.ID) == t.leader {
			return kmsg.MetadataResponseBroker{NodeID: t.leader, Host: host, Port: port}
		}
	}
	if local, ok := c.LocalAddr().(*net.TCPAddr); ok && c.host == "" {
		return kmsg.MetadataResponseBroker{NodeID: t.leader, Host: local.IP.String(), Port: int32(local.Port)}
	}
	return kmsg.MetadataResponseBroker{NodeID: t.leader, Host: c.host, Port: c.port}
}

// parseAdvertised reports false unless addr is a HOST:PORT that a client could dial.
func parseAdvertised(addr string) (host string, port int32, ok bool) {
	host, portText, err := net.SplitHostPort(addr)
	if err != nil || host == "" || net.ParseIP(host).IsUnspecified() {
		return "", 0, false
	}
	number, err := strconv.ParseUint(portText, 10, 16)
	return host, int32(number), err == nil && number > 0
}
