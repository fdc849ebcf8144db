package system

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weirmq/weir/evaluation/internal/result"
)

func natsClusters() []System {
	systems := []System{
		natsSystem(describe("nats3-default", "a stream of three replicas, which sync every 2 minutes", result.SurvivesNode, result.Default), ""),
		natsSystem(describe("nats3-safest", "the same, with sync_interval: always", result.SurvivesNodeAndCut, result.Safest), natsSyncAlways),
	}
	for _, s := range systems {
		// A node's JetStream does not answer before the first election, which natsFormed waits for.
		s.Server.ping = func(_ context.Context, addr string) error {
			return natsClient(addr).with(func(jetstream.JetStream) error { return nil })
		}
		s.Server.cluster = &clustering{formed: natsFormed}
	}
	return systems
}

// natsRoutes gives the settings that make a server a node of its cluster, if it has one.
func natsRoutes(p *Process) string {
	if p.cluster == nil {
		return ""
	}
	routes := p.cluster.listNodes(func(node *Process) string { return fmt.Sprintf("%q", "nats://"+node.addr(1)) })
	return fmt.Sprintf("server_name: %q\ncluster {\nname: evaluation\nlisten: %q\nroutes: [%s]\n}\n", natsName(p.Addr), p.addr(1), routes)
}

// natsName is the name of the node that serves clients at addr.
func natsName(addr string) string {
	_, port, _ := strings.Cut(addr, ":")
	return "node-" + port
}

// natsFormed makes a stream of three replicas, and deletes it.
func natsFormed(ctx context.Context, _ *Env, cluster *Process) error {
	client, probe := natsClient(cluster.Addr), Topic{Name: "probe", Partitions: 1}
	// A request that comes before the first election gets no answer.
	attempt, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := client.Create(attempt, probe); err != nil {
		return err
	}
	return client.Delete(ctx, probe)
}

func (c natsClient) Leader(ctx context.Context, t Topic) (leader string, _ error) {
	err := c.with(func(js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, t.Name)
		if err != nil {
			return err
		}
		for _, addr := range addresses(string(c)) {
			if info := stream.CachedInfo().Cluster; info != nil && info.Leader == natsName(addr) {
				leader = addr
				return nil
			}
		}
		return errors.New("the stream has no leader")
	})
	return leader, err
}

// nearest is the client of the stream's leader alone. Any other node would add a hop.
func (c natsClient) nearest(ctx context.Context, t Topic) (natsClient, error) {
	if len(addresses(string(c))) == 1 {
		return c, nil
	}
	leader, err := c.Leader(ctx, t)
	return natsClient(leader), err
}
