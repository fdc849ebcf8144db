package crash

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/netns"
	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/crash/proc"
)

var nodeNames = []string{"a", "b", "c"}

const nodeDiskBytes = 512 << 20

// errTestbed marks trouble with the harness's own network or disks, which says nothing of the cluster.
var errTestbed = errors.New("the harness's machines failed")

func testbedError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errTestbed, err)
}

// A testbed is three machines, each with a network namespace and a disk of its own.
// The nodes, the clients and the harness all write to one log.
type testbed struct {
	weir    string   // the binary
	flags   []string // for every `weir serve`
	dir     string
	log     *os.File
	network *netns.Network
	nodes   []*node

	// relayed has each node advertise a closed port. A client then cannot follow the
	// hint that names the leader, and stays on a follower's relay.
	relayed bool

	admin *weir.Client // the harness's own, once the cluster is founded
	wiped []uint64     // the ids of the nodes that have lost their disks
}

// A node is one machine of a testbed.
type node struct {
	name       string
	host       int // in the network
	addr, peer string
	id         uint64 // in the last status that named it
	disk       *powercut.Disk
	process    *proc.Broker // nil while the harness keeps it down
}

func (n *node) data() string { return filepath.Join(n.disk.Dir(), "data") }

// newTestbed starts no process.
func newTestbed(weirPath, filesystem string, flags ...string) (*testbed, error) {
	dir, log, err := newScratch()
	if err != nil {
		return nil, err
	}
	t := &testbed{weir: weirPath, flags: flags, dir: dir, log: log}
	if err := t.build(powercut.FileSystems[filesystem]); err != nil {
		return nil, errors.Join(err, t.close(false))
	}
	return t, nil
}

func (t *testbed) build(filesystem powercut.FileSystem) (err error) {
	if t.network, err = netns.New(len(nodeNames)); err != nil {
		return err
	}
	for host, name := range nodeNames {
		disk, err := filesystem.New(nodeDiskBytes)
		if err != nil {
			return err
		}
		ip := t.network.Addr(host)
		t.nodes = append(t.nodes, &node{name: name, host: host, addr: ip + ":7420", peer: ip + ":7422", disk: disk})
	}
	return nil
}

func (t *testbed) say(format string, args ...any) {
	_, _ = fmt.Fprintf(t.log, "harness: time=%s %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

// A labelled writer says whose each line is. It must be given whole lines.
type labelled struct {
	label string
	to    io.Writer
}

func (l labelled) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(l.to, "%s: %s", l.label, line)
	return len(line), err
}

func (t *testbed) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(t.nodes), func(other *node) bool { return other == n })
}

// addrs lists every node's address for clients, with first's at the front.
func (t *testbed) addrs(first *node) string {
	addrs := []string{first.addr}
	for _, n := range t.others(first) {
		addrs = append(addrs, n.addr)
	}
	return strings.Join(addrs, ",")
}

func (t *testbed) dial(ctx context.Context, name, addrs string, options ...weir.DialOption) (*weir.Client, error) {
	logger := slog.New(slog.NewTextHandler(labelled{name, t.log}, nil))
	return weir.Dial(ctx, addrs, append(options, weir.Name(name), weir.Logger(logger))...)
}

// serve starts a process on the node's machine, and does not wait for it to be ready.
func (t *testbed) serve(n *node, flags ...string) error {
	flags = slices.Concat([]string{"--listen", n.addr, "--insecure"}, t.flags, flags)
	return testbedError(t.network.On(n.host, func() (err error) {
		n.process, err = proc.StartBroker(t.weir, n.data(), labelled{n.name, t.log}, flags...)
		return err
	}))
}

// start always gives the flags for joining, which a node that knows its cluster must ignore.
func (t *testbed) start(n *node) error {
	var peers []string
	for _, other := range t.others(n) {
		peers = append(peers, other.peer)
	}
	t.say("starting %s", n.name)
	flags := []string{"--name", n.name, "--peer", n.peer, "--join", strings.Join(peers, ","), "--join-key-file", t.keyFile()}
	if t.relayed {
		flags = append(flags, "--advertise", t.network.Addr(n.host)+":7419")
	}
	return t.serve(n, flags...)
}

func (t *testbed) keyFile() string { return filepath.Join(t.dir, "join.key") }

// found has fill use a plain broker on the first machine, and then starts that directory as a cluster of one.
func (t *testbed) found(ctx context.Context, fill func(*weir.Client) error) error {
	first := t.nodes[0]
	if err := t.serve(first); err != nil {
		return err
	}
	if _, _, err := first.process.Await(ctx); err != nil {
		return err
	}
	client, err := t.dial(ctx, "founder", first.addr)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(client), client.Close(), first.stop()); err != nil {
		return err
	}
	key, err := proc.InitCluster(t.weir, first.data(), first.name, first.peer)
	if err != nil {
		return err
	}
	if err := os.WriteFile(t.keyFile(), key, 0o600); err != nil {
		return testbedError(err)
	}
	if err := t.start(first); err != nil {
		return err
	}
	if _, _, err := first.process.Await(ctx); err != nil {
		return err
	}
	t.admin, err = t.dial(ctx, "admin", t.addrs(first), weir.RetryFor(proc.Patience))
	return err
}

// grow starts the other nodes, and does not wait for them to join.
func (t *testbed) grow() error { return each(t.nodes[1:], t.start) }

func (n *node) kill() error { return n.end((*proc.Broker).Kill) }
func (n *node) stop() error { return n.end((*proc.Broker).Stop) }

func (n *node) end(how func(*proc.Broker) error) error {
	err := n.process.Running()
	if err == nil {
		err = how(n.process)
	}
	n.process = nil
	if err != nil {
		return fmt.Errorf("node %s: %w", n.name, err)
	}
	return nil
}

// close frees all that the testbed has. With keep, the log and each node's data stay in its directory.
func (t *testbed) close(keep bool) error {
	var errs []error
	if t.admin != nil {
		errs = append(errs, t.admin.Close())
	}
	for _, n := range t.nodes {
		if n.process != nil {
			_ = n.kill() // which fails only if it has ended already
		}
	}
	for _, n := range t.nodes {
		if keep {
			errs = append(errs, os.CopyFS(filepath.Join(t.dir, n.name), os.DirFS(n.disk.Dir())))
		}
		errs = append(errs, n.disk.Close())
	}
	if t.network != nil {
		errs = append(errs, t.network.Close())
	}
	errs = append(errs, t.log.Close())
	if !keep {
		errs = append(errs, os.RemoveAll(t.dir))
	}
	return errors.Join(errs...)
}
