package server

import (
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/wire"
)

const (
	// linesPerNode is the most problems, or pieces of damage, that a reply lists for one node.
	linesPerNode = 1000
	// nodeNameBytes is longer than any node's name. It keeps a huge name out of errors and the log.
	nodeNameBytes = 1 << 10
)

// ofCluster guards a request that administers the cluster.
func ofCluster(handle handler) handler {
	return func(c *conn, r request, body []byte) error {
		if !c.Pass.AllowsAll(access.Admin) {
			return errcode.New(errcode.Forbidden, "token %q lacks the right (admin) to all topics, which %v needs", c.Pass.Name(), r.kind)
		}
		if c.Listeners.Cluster == nil {
			return errcode.New(errcode.Invalid, "this broker runs on one machine, and is not part of a cluster")
		}
		return handle(c, r, body)
	}
}

// leaderOf returns the zero Node if the view has no leader.
func leaderOf(view roster.View) roster.Node {
	for _, node := range view.Nodes {
		if node.ID == view.Leader {
			return node
		}
	}
	return roster.Node{}
}

func (c *conn) clusterStatus(r request, _ *wire.Empty) (wire.Message, error) {
	view := c.Listeners.Cluster.View()
	answer := wire.Cluster{ID: view.Cluster, Leader: leaderOf(view).Name, Term: view.Term}
	bytes := 0
	for _, n := range view.Nodes {
		problems := firstLines(n.Problems)
		answer.Nodes = append(answer.Nodes, wire.Node{
			ID: n.ID, Name: n.Name, Address: n.Address, Kafka: n.Kafka, Role: string(n.Role),
			Lag: max(n.Lag, 0), Reachable: n.Reachable, Problems: problems,
		})
		bytes += namesCost(n.Name, n.Address, n.Kafka) + namesCost(problems...)
	}
	return &answer, c.reserve(r, bytes)
}

func (c *conn) removeNode(_ request, m *wire.Name) (wire.Message, error) {
	if err := checkNodeName(m.Name); err != nil {
		return nil, err
	}
	if err := c.Listeners.Cluster.Remove(c.ctx, m.Name); err != nil {
		return nil, c.failedChange(err, "a client began to remove a node", "node", m.Name)
	}
	c.audit("a client removed a node", "node", m.Name)
	return &wire.Empty{}, nil
}

func (c *conn) handOver(_ request, m *wire.Name) (wire.Message, error) {
	if err := checkNodeName(m.Name); err != nil {
		return nil, err
	}
	successor, err := c.Listeners.Cluster.Handover(m.Name)
	if err != nil {
		return nil, err
	}
	c.audit("a client asked for a handover", "node", successor)
	return &wire.Name{Name: successor}, nil
}

func (c *conn) verifyCluster(r request, _ *wire.Empty) (wire.Message, error) {
	findings, err := c.Listeners.Cluster.Verify(c.ctx)
	if err != nil {
		return nil, err
	}
	var answer wire.Findings
	bytes := 0
	for _, f := range findings {
		f.Damage, f.Left = firstLines(f.Damage), firstLines(f.Left)
		answer.Nodes = append(answer.Nodes, wire.Finding(f))
		bytes += namesCost(f.Node, f.Failure) + namesCost(f.Damage...) + namesCost(f.Left...)
	}
	return &answer, c.reserve(r, bytes)
}

func (c *conn) joinKey(_ request, m *wire.AskKey) (wire.Message, error) {
	key, err := c.Listeners.Cluster.Key(c.ctx, m.Rotate)
	switch {
	case err != nil && m.Rotate:
		return nil, c.failedChange(err, "a client began to rotate the join key")
	case err != nil:
		return nil, err
	case m.Rotate:
		c.audit("a client rotated the join key")
	default:
		c.audit("a client read the join key")
	}
	return &wire.Key{Key: key}, nil
}

func checkNodeName(name string) error {
	if len(name) > nodeNameBytes {
		return errcode.New(errcode.Invalid, "no node has a name of %d bytes", len(name))
	}
	return nil
}

func firstLines(lines []string) []string { return lines[:min(len(lines), linesPerNode)] }

// failedChange returns the error for a change to the cluster that was not confirmed. A change
// that was interrupted may still be committed, so failedChange logs it as begun.
func (c *conn) failedChange(err error, message string, args ...any) error {
	if c.ctx.Err() == nil && errcode.From(err).Class != errcode.Unknown {
		return err
	}
	c.audit(message, append(args, "error", err.Error())...)
	return mayHaveChanged(err)
}

// audit logs an action on the cluster, with the same fields as the listener's lines for seeks and purges.
func (c *conn) audit(message string, args ...any) {
	c.Listeners.Logger.Info(message, append(args, "token", c.Pass.Name(), "name", c.client, "client", c.RemoteAddr(), "protocol", listener.Weir)...)
}
