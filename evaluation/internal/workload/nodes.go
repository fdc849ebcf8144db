package workload

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// weighNodes gives the memory of a new cluster with one empty topic: its leader's, and the mean of its followers'.
func weighNodes(ctx context.Context, c Cell) (result.Values, error) {
	time.Sleep(2 * c.Duration)
	// The nodes are weighed first, as asking for the leader is work for them.
	weights, total := map[*system.Process]float64{}, 0.0
	for _, node := range c.Process.Nodes {
		weights[node] = residentMB(node)
		if weights[node] == 0 {
			return nil, errors.New("a node's memory cannot be read from /proc")
		}
		total += weights[node]
	}
	leader, err := leaderOf(ctx, c)
	if err != nil {
		return nil, err
	}
	return result.Values{result.LeaderIdle: weights[leader], result.FollowerIdle: (total - weights[leader]) / float64(len(weights)-1)}, nil
}

// leaderOf finds the node that takes the topic's writes. In Weir, one node takes every topic's.
func leaderOf(ctx context.Context, c Cell) (*system.Process, error) {
	client, ok := c.Client.(system.Led)
	if !ok {
		return system.WeirCluster{Env: c.Env, Process: c.Process}.Leader(ctx)
	}
	addr, err := client.Leader(ctx, c.topic)
	if err != nil {
		return nil, err
	}
	return c.Process.Node(addr)
}

func residentMB(p *system.Process) float64 {
	now, _ := p.Memory()
	return float64(now) / 1e6
}
