package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// clusterSize is the number of nodes in every cluster, and of copies of every record.
const clusterSize = 3

// clustering is how a product's nodes become a cluster.
type clustering struct {
	// inTurn starts each node once the one before it answers. Without it they
	// start together, for a product whose nodes answer only with a majority.
	inTurn bool
	// formed succeeds once a topic could have a copy on every node.
	formed func(ctx context.Context, e *Env, cluster *Process) error
}

// Led is a Client that can say which node takes a topic's writes.
type Led interface {
	// Leader gives that node's address.
	Leader(ctx context.Context, t Topic) (string, error)
}

func clusters() []System {
	systems := slices.Concat(weirClusters(), kafkaClusters(), natsClusters(), rabbitClusters())
	for i := range systems {
		systems[i].Nodes = clusterSize
	}
	return systems
}

// startCluster runs three nodes, each with a directory of its own under dir, and waits until they are a cluster.
func (e *Env) startCluster(ctx context.Context, s *Server, dir string) (*Process, error) {
	cluster := &Process{Dir: dir}
	for range clusterSize {
		if _, err := e.addNode(s, cluster); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	starts, starting := errgroup.WithContext(ctx)
	if s.cluster.inTurn {
		starts.SetLimit(1)
	}
	for _, node := range cluster.Nodes {
		starts.Go(func() error { return node.start(starting, e, s) })
	}
	err := starts.Wait()
	if err == nil {
		err = cluster.until(ctx, startLimit, func(ctx context.Context) error { return s.cluster.formed(ctx, e, cluster) })
	}
	if err != nil {
		cluster.Kill()
		return nil, cluster.Explain(fmt.Errorf("starting %s: %w", s.Name, err))
	}
	cluster.StartTime = time.Since(began)
	return cluster, nil
}

// addNode gives the cluster one more node, which is not running yet.
func (e *Env) addNode(s *Server, cluster *Process) (*Process, error) {
	dir, err := os.MkdirTemp(cluster.Dir, "node-")
	if err != nil {
		return nil, err
	}
	node, err := e.newProcess(s, dir)
	// A port is free until its node starts, so the kernel may offer it twice.
	for err == nil && slices.ContainsFunc(cluster.Nodes, node.sharesPort) {
		node, err = e.newProcess(s, dir)
	}
	if err != nil {
		return nil, err
	}
	node.cluster = cluster
	cluster.setNodes(append(cluster.Nodes, node))
	return node, nil
}

func (p *Process) sharesPort(other *Process) bool {
	return slices.ContainsFunc(p.ports, func(port int) bool { return slices.Contains(other.ports, port) })
}

func (p *Process) setNodes(nodes []*Process) {
	p.Nodes = nodes
	p.Addr = p.listNodes(func(node *Process) string { return node.Addr })
}

// listNodes describes each node of a cluster, with commas between them.
func (p *Process) listNodes(describe func(node *Process) string) string {
	var words []string
	for _, node := range p.Nodes {
		words = append(words, describe(node))
	}
	return strings.Join(words, ",")
}

// number is a node's place in its cluster, from 0.
func (p *Process) number() int { return slices.Index(p.cluster.Nodes, p) }

// Node finds the node of a cluster that serves clients at addr.
func (p *Process) Node(addr string) (*Process, error) {
	for _, node := range p.Nodes {
		if node.Addr == addr {
			return node, nil
		}
	}
	return nil, fmt.Errorf("no node has the address %q", addr)
}

// Exited reports whether a node of the cluster has ended.
func (p *Process) Exited() bool {
	return slices.ContainsFunc(p.Nodes, func(node *Process) bool { return !node.running(len(node.exits) - 1) })
}

// until tries check until it succeeds, the limit has passed, or a node of the cluster has ended.
func (p *Process) until(ctx context.Context, limit time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if p.Exited() {
			return errors.Join(ErrExited, err)
		}
		select {
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// addresses splits the Addr of a cluster. That of a lone server gives one address.
func addresses(addr string) []string { return strings.Split(addr, ",") }
