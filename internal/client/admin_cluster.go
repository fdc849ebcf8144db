package client

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

const (
	// handoverPoll is how often Handover asks who leads.
	handoverPoll = 20 * time.Millisecond
	// leastHandoverWait outlasts an election, however short RetryFor is.
	leastHandoverWait = 5 * time.Second
)

// ClusterStatus describes the cluster as its leader sees it.
func (c *Client) ClusterStatus(ctx context.Context) (wire.Cluster, error) {
	var reply wire.Cluster
	if err := c.doInCluster(ctx, wire.TypeClusterStatus, &wire.Empty{}, &reply); err != nil {
		return wire.Cluster{}, err
	}
	return reply, nil
}

// RemoveNode takes a node out of the cluster for good. It is never repeated in doubt: a second request
// could remove the node's replacement, which may have the same name.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	return tooOldFor("clusters", c.doOnce(ctx, wire.TypeClusterRemove, &wire.Name{Name: name}, &wire.Empty{}))
}

// Handover passes the leadership to the named node, or with no name to one that the
// leader chooses. It returns that node's name once the node serves as the leader.
func (c *Client) Handover(ctx context.Context, name string) (string, error) {
	before, err := c.ClusterStatus(ctx)
	if err != nil {
		return "", err
	}
	// With no name, a second request would move the leadership a second time.
	var successor wire.Name
	if err := c.doOnce(ctx, wire.TypeClusterHandover, &wire.Name{Name: name}, &successor); err != nil {
		return "", err
	}
	wait := max(c.config.RetryFor, leastHandoverWait)
	for began := time.Now(); ; pause(ctx, handoverPoll) {
		now, err := c.ClusterStatus(ctx)
		switch {
		case err != nil:
			return "", c.public(err, true)
		case now.Leader == successor.Name:
			return successor.Name, nil
		case now.Term != before.Term:
			return "", c.public(fmt.Errorf("the handover to %q failed, and %q leads", successor.Name, now.Leader), false)
		case time.Since(began) > wait:
			return "", c.public(fmt.Errorf("%q has not taken over after %v, and %q still leads", successor.Name, wait, now.Leader), true)
		}
	}
}

// VerifyCluster has every node read all its records, and mend what is damaged.
func (c *Client) VerifyCluster(ctx context.Context) ([]wire.Finding, error) {
	var reply wire.Findings
	if err := c.doInCluster(ctx, wire.TypeClusterVerify, &wire.Empty{}, &reply); err != nil {
		return nil, err
	}
	return reply.Nodes, nil
}

// JoinKey returns the key that a new node needs. With rotate, the cluster first replaces the key's secret.
func (c *Client) JoinKey(ctx context.Context, rotate bool) (string, error) {
	var reply wire.Key
	if err := c.doInCluster(ctx, wire.TypeClusterKey, &wire.AskKey{Rotate: rotate}, &reply); err != nil {
		return "", err
	}
	return reply.Key, nil
}

func (c *Client) doInCluster(ctx context.Context, t wire.Type, request, reply wire.Message) error {
	return tooOldFor("clusters", c.do(ctx, c.config.RetryFor, t, request, reply))
}
