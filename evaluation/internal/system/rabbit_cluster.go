package system

import (
	"context"
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// Clients use the first node. A queue's leader is the node that declared it, so no record takes an extra hop.
func rabbitClusters() []System {
	server := &Server{
		Name: "rabbitmq3", install: installRabbit, commands: rabbitCommands, ping: pingRabbit,
		cluster: &clustering{inTurn: true, formed: rabbitFormed},
	}
	return []System{{
		System: describe("rabbitmq3-quorum", "quorum queues of three members, confirms", result.SurvivesNodeAndCut, result.Default, result.Safest),
		Server: server,
		Client: func(addr string) Client { return rabbitClient{addresses(addr)[0], amqp.QueueTypeQuorum} },
	}}
}

// rabbitPlace is where a server stands among the nodes that it knows.
type rabbitPlace struct {
	name string
	// first is the node that runs the port mapper, and in whose home Erlang keeps the nodes' shared secret.
	first    *Process
	settings string
}

func rabbitPlaceOf(p *Process) rabbitPlace {
	if p.cluster == nil {
		return rabbitPlace{name: "rabbit@localhost", first: p}
	}
	name := func(number int) string { return fmt.Sprintf("rabbit%d@localhost", number) }
	place := rabbitPlace{name: name(p.number()), first: p.cluster.Nodes[0], settings: "cluster_formation.peer_discovery_backend = classic_config\n"}
	for i := range p.number() + 1 { // a node that is named and not running would be waited for
		place.settings += fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s\n", i+1, name(i))
	}
	return place
}

// rabbitFormed looks on every node for a queue that the first declared. A node that
// failed to join would run alone, and queues would silently have fewer members.
func rabbitFormed(ctx context.Context, _ *Env, cluster *Process) error {
	first, probe := rabbitClient{cluster.Nodes[0].Addr, amqp.QueueTypeQuorum}, Topic{Name: "probe", Partitions: 1}
	err := first.Create(ctx, probe)
	for _, node := range cluster.Nodes {
		err = errors.Join(err, rabbitClient{addr: node.Addr}.eachQueue(probe, func(channel *amqp.Channel, queue string) error {
			_, err := channel.QueueDeclarePassive(queue, true, false, false, false, nil)
			return err
		}))
	}
	return errors.Join(err, first.Delete(ctx, probe))
}
