//go:build unix

package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/crash/proc"
	"github.com/weirmq/weir/test/testport"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir-cluster-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "weir")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	if out, err := exec.Command("go", "build", "-race="+strconv.FormatBool(race), "-o", binary, "../../cmd/weir").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, out))
	}
	m.Run()
	if err := os.RemoveAll(dir); err != nil {
		panic(err)
	}
}

// A site is one cluster's nodes, on loopback.
type site struct {
	*testing.T
	ctx     context.Context
	root    string
	keyFile string
	nodes   []*node

	serveFlags, clientFlags []string
}

// A node is a directory, its addresses, and its process while it has one.
type node struct {
	name, dir                        string
	addr, peer, kafka, http, metrics string
	log                              accesstest.Log
	process                          *proc.Broker
}

func newSite(t *testing.T, serveFlags ...string) *site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	root := t.TempDir()
	return &site{T: t, ctx: ctx, root: root, keyFile: filepath.Join(root, "join.key"), serveFlags: serveFlags}
}

// threeNodes returns a running cluster with three voters.
func threeNodes(t *testing.T, serveFlags ...string) *site {
	s := newSite(t, serveFlags...)
	s.grow()
	return s
}

func (s *site) grow() {
	s.start(s.found("a"))
	s.join(s.add("b"))
	s.join(s.add("c"))
	s.awaitVoters(3)
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) add(name string) *node {
	n := &node{
		name: name, dir: filepath.Join(s.root, name+strconv.Itoa(len(s.nodes))),
		addr: testport.Next(), peer: testport.Next(), kafka: testport.Next(), http: testport.Next(), metrics: testport.Next(),
	}
	s.nodes = append(s.nodes, n)
	s.Cleanup(func() {
		if n.process != nil {
			_ = n.process.Kill() // it fails if the node has stopped by itself
		}
		if strings.Contains(n.log.String(), "DATA RACE") {
			s.Errorf("node %s has a data race", name)
		}
		if s.Failed() {
			s.Logf("the log of node %s:\n%s", name, &n.log)
		}
	})
	return n
}

// found adds the first node of a cluster, and saves its join key.
func (s *site) found(name string) *node {
	n := s.add(name)
	s.saveKey(s.weir("cluster", "init", "--data", n.dir, "--peer", n.peer, "--name", name))
	return n
}

func (s *site) saveKey(key string) { s.must(os.WriteFile(s.keyFile, []byte(key), 0o600)) }

func (s *site) addressFlags(n *node) []string {
	return slices.Concat([]string{"--listen", n.addr, "--kafka", n.kafka, "--http", n.http, "--metrics", n.metrics}, s.serveFlags)
}

func (s *site) joinFlags(n *node) []string {
	var peers []string
	for _, other := range s.running() {
		peers = append(peers, other.peer)
	}
	slices.Reverse(peers) // so that a follower is usually asked first
	return []string{"--peer", n.peer, "--name", n.name, "--join", strings.Join(peers, ","), "--join-key-file", s.keyFile}
}

func (s *site) start(n *node, flags ...string) {
	s.Helper()
	var err error
	n.process, err = proc.StartBroker(binary, n.dir, &n.log, append(s.addressFlags(n), flags...)...)
	s.must(err)
	_, _, err = n.process.Await(s.ctx)
	s.must(err)
}

func (s *site) join(n *node) {
	s.Helper()
	s.start(n, s.joinFlags(n)...)
}

func (s *site) stop(n *node) {
	s.Helper()
	s.must(n.process.Stop())
	n.process = nil
}

func (s *site) kill(n *node) {
	s.Helper()
	s.must(n.process.Kill())
	n.process = nil
}

// awaitExit waits for a node to stop by itself, with these words in its log.
func (s *site) awaitExit(n *node, words string) {
	s.Helper()
	select {
	case <-n.process.Exited():
	case <-s.ctx.Done():
		s.Fatalf("node %s did not stop", n.name)
	}
	n.process = nil
	s.contains(n.log.String(), words)
}

// freeze returns once the nodes' processes have stopped where they are.
func (s *site) freeze(nodes ...*node) (thaw func()) {
	for _, n := range nodes {
		s.must(n.process.Freeze())
		s.eventually("the freeze", func() bool {
			state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(n.process.PID())).Output()
			return err == nil && bytes.HasPrefix(bytes.TrimSpace(state), []byte("T"))
		})
	}
	return func() {
		for _, n := range nodes {
			s.must(syscall.Kill(n.process.PID(), syscall.SIGCONT))
		}
	}
}

func (s *site) running() []*node {
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return n.process == nil })
}

// list is every node's address, as a client is given them.
func (s *site) list() string {
	var all []string
	for _, n := range s.nodes {
		all = append(all, n.addr)
	}
	return strings.Join(all, ",")
}

func (s *site) try(args ...string) (stdout, stderr string, err error) {
	var out, notes bytes.Buffer
	cmd := exec.CommandContext(s.ctx, binary, args...)
	cmd.Stdout, cmd.Stderr = &out, &notes
	err = cmd.Run()
	return out.String(), notes.String(), err
}

// weir runs a command that must succeed, and returns its output.
func (s *site) weir(args ...string) string {
	s.Helper()
	stdout, stderr, err := s.try(args...)
	if err != nil {
		s.Fatalf("weir %v: %v: %s%s", args, err, stdout, stderr)
	}
	return stdout
}

// refused runs a command that must fail, with these words.
func (s *site) refused(words string, args ...string) {
	s.Helper()
	_, stderr, err := s.try(args...)
	if err == nil {
		s.Fatalf("weir %v succeeded: %s", args, stderr)
	}
	s.contains(stderr, words)
}

// refusedToServe starts a node that must refuse, and leave its directory as it was.
func (s *site) refusedToServe(n *node, words string, flags ...string) {
	s.Helper()
	before := s.filesIn(n.dir)
	s.refused(words, slices.Concat([]string{"serve", "--data", n.dir}, s.addressFlags(n), flags)...)
	if after := s.filesIn(n.dir); after != before {
		s.Fatalf("the refusal changed the directory from\n%s\nto\n%s", before, after)
	}
}

// filesIn lists a tree's files, with their sizes and times.
func (s *site) filesIn(dir string) string {
	var all strings.Builder
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			fmt.Fprintln(&all, path, info.Size(), info.ModTime())
		}
		return err
	})
	if !os.IsNotExist(err) {
		s.must(err)
	}
	return all.String()
}

// online adds the flags by which a command reaches the cluster.
func (s *site) online(args ...string) []string {
	return slices.Concat(args, []string{"-b", s.list()}, s.clientFlags)
}

func (s *site) contains(text, words string) {
	s.Helper()
	if !strings.Contains(text, words) {
		s.Fatalf("%q is not in:\n%s", words, text)
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		select {
		case <-s.ctx.Done():
			s.Fatalf("waited in vain for %s", what)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

type status struct {
	Leader string
	Nodes  []nodeStatus
}

type nodeStatus struct {
	Name, Address, Role string
	Lag                 int64
	Healthy             bool
}

// awaitStatus waits until a leader gives a status that is wanted.
func (s *site) awaitStatus(what string, wanted func(status) bool) (got status) {
	s.Helper()
	s.eventually(what, func() bool {
		got = status{}
		stdout, _, err := s.try(s.online("cluster", "status", "--format", "json")...)
		return err == nil && json.Unmarshal([]byte(stdout), &got) == nil && wanted(got)
	})
	return got
}

// awaitVoters waits until the cluster is that many healthy voters, which have applied everything.
func (s *site) awaitVoters(count int) {
	s.Helper()
	s.awaitStatus(fmt.Sprint(count, " healthy voters"), func(got status) bool {
		return len(got.Nodes) == count && !slices.ContainsFunc(got.Nodes, func(n nodeStatus) bool { return !n.Healthy || n.Role == "learner" || n.Lag > 0 })
	})
}

// roles finds the leader and the other running nodes.
func (s *site) roles() (leader *node, others []*node) {
	s.Helper()
	name := s.awaitStatus("a leader", func(status) bool { return true }).Leader
	for _, n := range s.running() {
		if n.name == name {
			leader = n
		} else {
			others = append(others, n)
		}
	}
	return leader, others
}

func (s *site) dial(addr string, options ...weir.DialOption) *weir.Client {
	s.Helper()
	client, err := weir.Dial(s.ctx, addr, append(options, weir.Logger(slog.New(slog.DiscardHandler)), weir.RetryFor(time.Minute))...)
	s.must(err)
	s.Cleanup(func() { s.must(client.Close()) })
	return client
}

// numbered is the value of the record at an offset, in the topics that fill makes.
func numbered(offset int) []byte { return fmt.Appendf(nil, "%0100d", offset) }

// fill appends the records from..to-1 to a topic of one partition, and makes the topic if from is 0.
func (s *site) fill(client *weir.Client, topic string, from, to int, settings ...weir.TopicSetting) {
	s.Helper()
	if from == 0 {
		s.create(client, topic, settings...)
	}
	for from < to {
		var records []weir.Record
		for ; from < to && len(records) < 20; from++ {
			records = append(records, weir.Record{Value: numbered(from)})
		}
		_, err := client.Produce(s.ctx, topic, records...)
		s.must(err)
	}
}

func (s *site) create(client *weir.Client, topic string, settings ...weir.TopicSetting) {
	s.Helper()
	if _, err := client.CreateTopic(s.ctx, topic, settings...); err != nil { // the leader may have changed meanwhile
		_, _, err = client.DescribeTopic(s.ctx, topic)
		s.must(err)
	}
}

// holds checks that a topic has exactly the records from..to-1 that fill made.
func (s *site) holds(client *weir.Client, topic string, from, to int) {
	s.Helper()
	next := from
	for m, err := range client.Read(s.ctx, topic, weir.UntilEnd()) {
		s.must(err)
		if m.Offset != int64(next) || !bytes.Equal(m.Value, numbered(next)) {
			s.Fatalf("offset %d of %s has %q, where record %d was due", m.Offset, topic, m.Value, next)
		}
		next++
	}
	if next != to {
		s.Fatalf("%s ends at %d, and not at %d", topic, next, to)
	}
}

// lead makes a node the leader, so that what is read next comes from its disk.
func (s *site) lead(n *node) {
	s.Helper()
	s.eventually("a handover to "+n.name, func() bool {
		_, _, err := s.try(s.online("cluster", "handover", n.name)...)
		return err == nil
	})
}

// eachHolds is holds, with each running node as the leader in turn.
func (s *site) eachHolds(topic string, from, to int) {
	s.Helper()
	for _, n := range s.running() {
		s.lead(n)
		s.holds(s.dial(n.addr), topic, from, to)
	}
}

// inBackground runs work until the function that it returns is called. work must return nil, or its context's error.
func (s *site) inBackground(work func(context.Context) error) (finish func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			s.Errorf("a client saw an error: %v", err)
		}
	})
	finish = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(finish)
	return finish
}
