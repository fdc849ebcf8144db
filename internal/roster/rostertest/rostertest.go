// Package rostertest has a cluster that is only a description, for the tests of listeners and clients.
package rostertest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/roster"
)

// Cluster is a roster.Cluster whose changes take effect at once.
type Cluster struct {
	mu        sync.Mutex
	view      roster.View
	findings  []roster.Finding
	rotations int
}

// New returns a cluster of the healthy nodes "a", "b" and "c", with the ids 1 to 3 and no addresses. Node "a" leads.
func New(id string) *Cluster {
	return &Cluster{view: roster.View{Cluster: id, Self: 1, Leader: 1, Term: 1, Nodes: []roster.Node{
		{ID: 1, Name: "a", Role: roster.Leader, Reachable: true},
		{ID: 2, Name: "b", Role: roster.Follower, Reachable: true},
		{ID: 3, Name: "c", Role: roster.Follower, Reachable: true},
	}}}
}

// Change edits the view.
func (c *Cluster) Change(edit func(*roster.View)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.view)
}

// Find sets what Verify returns.
func (c *Cluster) Find(findings ...roster.Finding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.findings = findings
}

// View returns a copy.
func (c *Cluster) View() roster.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := c.view
	view.Nodes = slices.Clone(view.Nodes)
	return view
}

// Remove drops a node. If the node leads, Remove only hands over.
func (c *Cluster) Remove(_ context.Context, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.view.Nodes, func(n roster.Node) bool { return n.Name == name })
	if i < 0 {
		return errcode.New(errcode.Invalid, "the cluster has no node %q", name)
	}
	if c.view.Nodes[i].Role == roster.Leader {
		if _, err := c.handOver(""); err != nil {
			return err
		}
		return errcode.New(errcode.Unavailable, "the leader is handing over")
	}
	c.view.Nodes = slices.Delete(c.view.Nodes, i, i+1)
	return nil
}

// Handover makes the named node the leader, or with no name the first follower.
func (c *Cluster) Handover(name string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.handOver(name)
}

func (c *Cluster) handOver(name string) (string, error) {
	nodes := c.view.Nodes
	from := slices.IndexFunc(nodes, func(n roster.Node) bool { return n.Role == roster.Leader })
	to := slices.IndexFunc(nodes, func(n roster.Node) bool { return n.Name == name || name == "" && n.Role == roster.Follower })
	if to < 0 {
		return "", errcode.New(errcode.Invalid, "the cluster has no node %q", name)
	}
	if to != from {
		nodes[from].Role, nodes[to].Role = roster.Follower, roster.Leader
		c.view.Self, c.view.Leader = nodes[to].ID, nodes[to].ID
		c.view.Term++
	}
	return nodes[to].Name, nil
}

// Verify returns what Find was given.
func (c *Cluster) Verify(context.Context) ([]roster.Finding, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.findings, nil
}

// Key returns "secret-N", where N counts the rotations.
func (c *Cluster) Key(_ context.Context, rotate bool) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if rotate {
		c.rotations++
	}
	return fmt.Sprint("secret-", c.rotations), nil
}
