package system

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/cli"
)

func weirClusters() []System {
	server := &Server{
		Name: "weir3", install: buildWeir, commands: weirNodeCommands, ping: pingWeir,
		cluster: &clustering{inTurn: true, formed: weirFormed},
	}
	return []System{{
		System: describe("weir3", "three voters, the default settings", result.SurvivesNodeAndCut),
		Server: server,
		Client: func(addr string) Client { return weirClient{addr, "sync"} },
	}}
}

// weirNodeCommands has the first node found the cluster. Each other node joins through the first.
func weirNodeCommands(ctx context.Context, e *Env, node *Process) ([]*exec.Cmd, error) {
	args := []string{"serve", "--data", node.Dir, "--listen", node.Addr, "--metrics", node.addr(2)}
	keyFile := filepath.Join(node.cluster.Dir, "join.key")
	if first := node.cluster.Nodes[0]; node != first {
		args = append(args, "--peer", node.addr(1), "--join", first.addr(1), "--join-key-file", keyFile)
	} else {
		key, err := e.RunWeir(ctx, "cluster", "init", "--data", node.Dir, "--peer", node.addr(1))
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(keyFile, key, 0o600); err != nil {
			return nil, err
		}
	}
	if e.Profiles != "" {
		return self("weir-node", append([]string{filepath.Join(e.Profiles, fmt.Sprintf("node-%d.prof", node.number()))}, args...)...)
	}
	return one(exec.Command(e.Weir(), args...)), nil
}

// serveWeirNode is the weir program with a CPU profile, whose file is the first argument.
func serveWeirNode(args []string) error {
	os.Args = append([]string{"weir"}, args[1:]...)
	return Profile(args[0], func() error {
		if status := cli.Main(); status != 0 {
			return fmt.Errorf("weir ended with status %d", status)
		}
		return nil
	})
}

// RunWeir runs the weir program, and gives its standard output.
func (e *Env) RunWeir(ctx context.Context, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, e.Weir(), args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("weir %s: %w: %s", args[0], err, complaint.Bytes())
	}
	return out, nil
}

func weirFormed(ctx context.Context, e *Env, cluster *Process) error {
	return WeirCluster{e, cluster}.level(ctx)
}

// WeirCluster operates a running cluster as a user would, with `weir cluster`.
type WeirCluster struct {
	Env     *Env
	Process *Process
}

// weirMember is a node as `weir cluster status` describes it.
type weirMember struct {
	Name, Address, Role string
	Lag                 int64
	Healthy             bool
}

func (m weirMember) votes() bool { return m.Role == "leader" || m.Role == "follower" }

func (c WeirCluster) run(ctx context.Context, args ...string) ([]byte, error) {
	return c.Env.RunWeir(ctx, slices.Concat([]string{"cluster"}, args, []string{"--broker", c.Process.Addr})...)
}

func (c WeirCluster) members(ctx context.Context) ([]weirMember, error) {
	out, err := c.run(ctx, "status", "--format", "json")
	if err != nil {
		return nil, err
	}
	var status struct{ Nodes []weirMember }
	err = json.Unmarshal(out, &status)
	return status.Nodes, err
}

// member describes a node. One that has not joined yet has no name and no role.
func (c WeirCluster) member(ctx context.Context, node *Process) (weirMember, error) {
	members, err := c.members(ctx)
	for _, m := range members {
		if m.Address == node.Addr {
			return m, nil
		}
	}
	return weirMember{}, err
}

// level succeeds if there are three healthy voters, and none of them lags.
func (c WeirCluster) level(ctx context.Context) error {
	members, err := c.members(ctx)
	if err != nil {
		return err
	}
	behind := func(m weirMember) bool { return !m.votes() || !m.Healthy || m.Lag > 0 }
	if len(members) != clusterSize || slices.ContainsFunc(members, behind) {
		return fmt.Errorf("the cluster is not three voters with no lag: %+v", members)
	}
	return nil
}

// AwaitLevel waits until there are three healthy voters, and none of them lags.
func (c WeirCluster) AwaitLevel(ctx context.Context) error {
	return c.Process.until(ctx, startLimit, c.level)
}

// Leader finds the node that leads.
func (c WeirCluster) Leader(ctx context.Context) (*Process, error) {
	members, err := c.members(ctx)
	for _, m := range members {
		if m.Role == "leader" {
			return c.Process.Node(m.Address)
		}
	}
	return nil, errors.Join(errors.New("the cluster has no leader"), err)
}

// Votes reports whether a node is a voter.
func (c WeirCluster) Votes(ctx context.Context, node *Process) (bool, error) {
	m, err := c.member(ctx, node)
	return m.votes(), err
}

// HandOver makes a node the leader.
func (c WeirCluster) HandOver(ctx context.Context, node *Process) error {
	m, err := c.member(ctx, node)
	if err != nil {
		return err
	}
	if _, err := c.run(ctx, "handover", m.Name); err != nil {
		return err
	}
	return c.Process.until(ctx, startLimit, func(ctx context.Context) error {
		leader, err := c.Leader(ctx)
		if err == nil && leader != node {
			return errors.New("another node leads after the handover")
		}
		return err
	})
}

// Discard kills a node, deletes its data, and removes it from the cluster.
func (c WeirCluster) Discard(ctx context.Context, node *Process) error {
	m, err := c.member(ctx, node)
	if err != nil {
		return err
	}
	node.Kill()
	c.Process.setNodes(slices.DeleteFunc(c.Process.Nodes, func(other *Process) bool { return other == node }))
	_, err = c.run(ctx, "remove", m.Name)
	return errors.Join(err, os.RemoveAll(node.Dir))
}

// Join starts a new node on an empty directory, and does not wait for it.
func (c WeirCluster) Join(ctx context.Context, s *Server) (*Process, error) {
	node, err := c.Env.addNode(s, c.Process)
	if err != nil {
		return nil, err
	}
	_, err = node.launch(ctx, c.Env, s)
	return node, err
}
