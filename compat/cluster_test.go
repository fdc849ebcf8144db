package compat

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/test/testport"
)

// cluster is some running nodes.
type cluster []*broker

// grow makes dir the first node of a cluster, and has two more join.
func grow(t *testing.T, dir string, flags ...string) cluster {
	t.Helper()
	peer, keyFile := testport.Next(), filepath.Join(t.TempDir(), "join.key")
	key := run(t, "", weirCommand("cluster", "init", "--data", dir, "--peer", peer)...)
	check(t, os.WriteFile(keyFile, []byte(key), 0o600))
	c := cluster{serve(t, dir, flags...)}
	for range 2 {
		joining := []string{"--peer", testport.Next(), "--join", peer, "--join-key-file", keyFile}
		c = append(c, serve(t, t.TempDir(), slices.Concat(flags, joining)...))
	}
	return c
}

// nodeStatus is one node in what `weir cluster status` prints.
type nodeStatus struct {
	Name, Address, Role string
	Healthy             bool
}

// status asks the cluster about its nodes. flags are those that a client needs, besides the addresses.
func (c cluster) status(flags ...string) []nodeStatus {
	t := c[0].t
	t.Helper()
	r := launch(t, weirCommand(append([]string{"cluster", "status", "--format", "json", "--broker", c.native()}, flags...)...)...)
	<-r.done // it exits with 1 if a node is unhealthy
	var status struct{ Nodes []nodeStatus }
	check(t, json.Unmarshal([]byte(r.out.String()), &status))
	return status.Nodes
}

// roles waits until each of c's nodes is healthy and votes.
func (c cluster) roles(flags ...string) (leader *broker, followers cluster) {
	c[0].t.Helper()
	eventually(c[0].t, "every node is healthy and votes", func() bool {
		leader, followers = nil, nil
		for _, node := range c.status(flags...) {
			i := slices.IndexFunc(c, func(b *broker) bool { return b.native == node.Address })
			switch {
			case i < 0 || !node.Healthy:
			case node.Role == "leader":
				leader = c[i]
			case node.Role == "follower":
				followers = append(followers, c[i])
			}
		}
		return leader != nil && len(followers) == len(c)-1
	})
	return leader, followers
}

// handOverTo makes one of c's nodes the leader.
func (c cluster) handOverTo(heir *broker) {
	heir.t.Helper()
	nodes := c.status()
	name := nodes[slices.IndexFunc(nodes, func(node nodeStatus) bool { return node.Address == heir.native })].Name
	eventually(heir.t, name+" leads", func() bool {
		run(heir.t, "", weirCommand("cluster", "handover", name, "--broker", c.native())...)
		leader, _ := c.roles()
		return leader == heir
	})
}

// leaderships counts how often c's nodes have begun to lead.
func (c cluster) leaderships() (count int) {
	for _, b := range c {
		count += strings.Count(b.log.String(), `msg="leading the cluster"`)
	}
	return count
}

func (c cluster) native() string { return c.list(func(b *broker) string { return b.native }) }
func (c cluster) kafka() string  { return c.list(func(b *broker) string { return b.kafka }) }

func (c cluster) list(address func(*broker) string) string {
	var addresses []string
	for _, b := range c {
		addresses = append(addresses, address(b))
	}
	return strings.Join(addresses, ",")
}

// terminate stops the broker as a service manager does.
func (b *broker) terminate() {
	b.t.Helper()
	check(b.t, b.cmd.Process.Signal(syscall.SIGTERM))
	check(b.t, b.cmd.Wait())
}
