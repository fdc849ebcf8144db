package system

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// The default comes first, as the first system of a server warms it up, and more requests warm it sooner.
func kafkaClusters() []System {
	server := &Server{
		Name: "kafka3", install: installKafka, commands: kafkaCommands, ping: pingKafka, JIT: true,
		cluster: &clustering{formed: kafkaFormed},
	}
	replicated := map[string]*string{"min.insync.replicas": new("2")}
	flushed := map[string]*string{"min.insync.replicas": new("2"), "flush.messages": new("1")}
	return []System{{
		System: describe("kafka3-default", "three KRaft nodes, replication factor 3, acks=all, min.insync.replicas=2", result.SurvivesNode, result.Default),
		Server: server,
		Client: func(addr string) Client { return kafkaClient{addr, replicated} },
	}, {
		System: describe("kafka3-safest", "the same, with flush.messages=1", result.SurvivesNodeAndCut, result.Safest),
		Server: server,
		Client: func(addr string) Client { return kafkaClient{addr, flushed} },
	}}
}

// kafkaQuorum gives a server's node id, and the controllers that vote. Every node is a broker and a controller.
func kafkaQuorum(p *Process) (id int, voters string) {
	if p.cluster == nil {
		return 1, "1@" + p.addr(1)
	}
	return p.number() + 1, p.cluster.listNodes(func(node *Process) string { return fmt.Sprintf("%d@%s", node.number()+1, node.addr(1)) })
}

func kafkaFormed(ctx context.Context, _ *Env, cluster *Process) error {
	return kafkaClient{addr: cluster.Addr}.admin(func(admin *kadm.Client) error {
		brokers, err := admin.ListBrokers(ctx)
		if err == nil && len(brokers) < clusterSize {
			return fmt.Errorf("only %d brokers are registered", len(brokers))
		}
		return err
	})
}
