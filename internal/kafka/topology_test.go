package kafka

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/roster/rostertest"
	"github.com/weirmq/weir/internal/settings"
)

// lead begins a leadership of the cluster, on the rig's broker.
func (r *rig) lead(cluster roster.Cluster) {
	config := r.listeners.Config
	config.Cluster = cluster
	r.listeners.Close()
	r.listeners = listener.NewSet(config)
	var err error
	r.addr, err = Listen(r.listeners, "127.0.0.1:0", "")
	check(r.t, err)
}

func newClusterRig(t *testing.T) (*rig, *rostertest.Cluster) {
	r, cluster := newRig(t, broker.Config{}, nil), rostertest.New("x")
	cluster.Change(func(v *roster.View) {
		for i := range v.Nodes {
			v.Nodes[i].Kafka = v.Nodes[i].Name + ":9092"
		}
	})
	r.lead(cluster)
	return r, cluster
}

func TestMetadataDescribesTheCluster(t *testing.T) {
	r, cluster := newClusterRig(t)
	r.topic("orders")
	c := r.dial()
	want := func(brokers, partition string) {
		t.Helper()
		resp := ask[*kmsg.MetadataResponse](c, metadataRequest("orders"))
		var listed []string
		for _, b := range resp.Brokers {
			listed = append(listed, fmt.Sprintf("%d=%s:%d", b.NodeID, b.Host, b.Port))
		}
		p := resp.Topics[0].Partitions[0]
		equal(t, "brokers", fmt.Sprint(listed), brokers)
		equal(t, "leader, replicas, in sync, offline", fmt.Sprint(p.Leader, p.Replicas, p.ISR, p.OfflineReplicas), partition)
		equal(t, "controller", resp.ControllerID, p.Leader)
		found := ask[*kmsg.FindCoordinatorResponse](c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "billing"})
		equal(t, "coordinator", fmt.Sprintf("%d=%s:%d", found.NodeID, found.Host, found.Port), listed[0])
	}
	want("[1=a:9092 2=b:9092 3=c:9092]", "1 [1 2 3] [1 2 3] []")

	_, err := cluster.Handover("b")
	check(t, err)
	cluster.Change(func(v *roster.View) {
		v.Nodes[0].Reachable = false
		v.Nodes[2].Kafka = ""
		v.Nodes = append(v.Nodes, roster.Node{ID: 4, Kafka: "d:9092", Role: roster.Learner, Reachable: true})
	})
	want("[2=b:9092 4=d:9092]", "2 [2 1 3] [2 3] [1]")

	// The leader has no usable address, and the client has come through the relay of node 3.
	cluster.Change(func(v *roster.View) { v.Nodes[1].Kafka, v.Nodes[2].Kafka = "0.0.0.0:9092", r.addr })
	want("[2="+r.addr+" 4=d:9092]", "2 [2 1 3] [2 3] [1]")
}

func TestReplicasThatAClusterAccepts(t *testing.T) {
	r, cluster := newClusterRig(t)
	c := r.dial()
	validate := func(req *kmsg.CreateTopicsRequest) int16 {
		req.ValidateOnly = true
		return ask[*kmsg.CreateTopicsResponse](c, req).Topics[0].ErrorCode
	}
	r.topic("grown", set(settings.Partitions, 1))
	for _, test := range []struct {
		replicas []int32
		want     int16
	}{{[]int32{3, 1, 2}, 0}, {[]int32{2}, 0}, {nil, invalidReplicaAssignment}, {[]int32{1, 1}, invalidReplicaAssignment}, {[]int32{1, 4}, invalidReplicaAssignment}} {
		create := createRequest("t", -1, -1)
		create.Topics[0].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: test.replicas}}
		equal(t, fmt.Sprint("a new topic on ", test.replicas), validate(create), test.want)
		grow := &kmsg.CreatePartitionsRequest{ValidateOnly: true, Topics: []kmsg.CreatePartitionsRequestTopic{{
			Topic: "grown", Count: 2, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: test.replicas}},
		}}}
		equal(t, fmt.Sprint("a new partition on ", test.replicas), ask[*kmsg.CreatePartitionsResponse](c, grow).Topics[0].ErrorCode, test.want)
	}

	for _, voters := range []int{3, 1} { // a cluster that has yet to grow accepts the same
		cluster.Change(func(v *roster.View) { v.Nodes = v.Nodes[:voters] })
		for factor, want := range map[int16]int16{-1: 0, 0: invalidReplicationFactor, 1: 0, 3: 0, 4: invalidReplicationFactor} {
			equal(t, fmt.Sprint("a factor of ", factor), validate(createRequest("t", 1, factor)), want)
		}
		for value, want := range map[string]int16{"0": invalidConfig, "1": 0, "2": 0, "3": invalidConfig} {
			equal(t, "in sync at least "+value, validate(createRequest("t", 1, 3, "min.insync.replicas="+value)), want)
		}
	}
}

func TestEachNodeHasConfigs(t *testing.T) {
	r, _ := newClusterRig(t)
	describe := func(id string) kmsg.DescribeConfigsResponseResource {
		return ask[*kmsg.DescribeConfigsResponse](r.dial(), &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: id,
			ConfigNames: []string{"broker.id", "default.replication.factor", "min.insync.replicas"},
		}}}).Resources[0]
	}
	var values []string
	for _, config := range describe("3").Configs {
		values = append(values, *config.Value)
	}
	equal(t, "node 3", fmt.Sprint(values), "[3 3 2]")
	equal(t, "no such node", describe("4").ErrorCode, invalidRequest)
}

func TestANewLeadershipIsLikeARestart(t *testing.T) {
	r, cluster := newClusterRig(t)
	r.topic("orders", set(settings.Partitions, 2))
	newProducer := func() int64 {
		return ask[*kmsg.InitProducerIDResponse](r.dial(), &kmsg.InitProducerIDRequest{}).ProducerID
	}
	before := newProducer()
	member := &consumer{client: r.dial()}
	member.rebalance(2)

	r.lead(cluster)
	member.client = r.dial()
	equal(t, "an old member's heartbeat", member.heartbeat(), unknownMemberID)
	equal(t, "an old member's commit", member.commit(member.generation, 0, 0), unknownMemberID)
	equal(t, "a new producer's id is past the old leader's block", newProducer() >= before+idBlock, true)
}
