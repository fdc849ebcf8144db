package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/wire"
)

// askEvery paces the questions of a wait, so that they take little of the machine.
const askEvery = 30 * time.Millisecond

// await polls until done reports true. It fails as soon as a node ends by itself.
func (t *testbed) await(ctx context.Context, what string, done func() (bool, error)) error {
	return poll(ctx, what, func() (bool, error) {
		for _, n := range t.nodes {
			if n.process == nil {
				continue
			}
			if err := n.process.Running(); err != nil {
				return false, fmt.Errorf("node %s: %w", n.name, err)
			}
		}
		return done()
	})
}

// ask is await for a condition that takes a request. A cluster that is away is waited for.
func (t *testbed) ask(ctx context.Context, what string, done func() (bool, error)) error {
	return t.await(ctx, what, func() (bool, error) {
		ok, err := done()
		if ok || err != nil && !errors.Is(err, weir.ErrUnavailable) {
			return ok, err
		}
		return false, sleep(ctx, askEvery)
	})
}

// awaitLeader returns the leader, and whether the cluster is whole. With mustBeWhole, it waits until that is so.
func (t *testbed) awaitLeader(ctx context.Context, mustBeWhole bool) (leader *node, whole bool, err error) {
	what := "a leader"
	if mustBeWhole {
		what = "three healthy voters"
	}
	var status wire.Cluster
	err = t.ask(ctx, what, func() (_ bool, err error) {
		if status, err = client.Of(t.admin).ClusterStatus(ctx); err != nil {
			return false, err
		}
		leader, whole = t.named(status.Leader), t.isWhole(status)
		return leader != nil && (whole || !mustBeWhole), nil
	})
	if err != nil {
		return nil, false, fmt.Errorf("%w; the last status was %+v", err, status)
	}
	for _, member := range status.Nodes {
		if n := t.named(member.Name); n != nil {
			n.id = member.ID
		}
	}
	return leader, whole, nil
}

func (t *testbed) named(name string) *node {
	if i := slices.Index(nodeNames, name); i >= 0 {
		return t.nodes[i]
	}
	return nil
}

// isWhole reports whether the cluster is three healthy voters and nothing else.
// For a moment, the leader may still take a wiped node for healthy.
func (t *testbed) isWhole(status wire.Cluster) bool {
	for _, n := range status.Nodes {
		if !n.Reachable || len(n.Problems) > 0 || n.Role == "learner" || slices.Contains(t.wiped, n.ID) {
			return false
		}
	}
	return len(status.Nodes) == len(nodeNames)
}

// awaitApplied makes a new topic, and waits until each node has applied all that came before it.
// The topic being on every disk is not enough: a node that catches up makes the topics before it has their records.
func (t *testbed) awaitApplied(ctx context.Context, topic string) error {
	if _, err := t.admin.CreateTopic(ctx, topic); err != nil && !errors.Is(err, weir.ErrTopicExists) { // which a retry may find
		return err
	}
	return t.ask(ctx, "every node to apply the whole log", func() (bool, error) {
		status, err := client.Of(t.admin).ClusterStatus(ctx)
		behind := slices.ContainsFunc(status.Nodes, func(n wire.Node) bool { return n.Lag > 0 })
		return err == nil && t.isWhole(status) && !behind, err
	})
}
