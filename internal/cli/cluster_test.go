package cli

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/roster/rostertest"
	"github.com/weirmq/weir/internal/server"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// A describedCluster is a real listener that leads a cluster which is only a description.
type describedCluster struct {
	t    *testing.T
	list string // a silent address, and then the leader's
}

func describeCluster(t *testing.T, cluster roster.Cluster) describedCluster {
	quiet := slog.New(slog.DiscardHandler)
	b, err := broker.Open(broker.Config{Dir: "/data", FS: simfs.New(), Logger: quiet})
	check(t, err)
	listeners := listener.NewSet(listener.Config{Broker: b, Logger: quiet, Cluster: cluster})
	addr, err := server.Listen(listeners, "127.0.0.1:0", nil)
	check(t, err)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() {
		listeners.Close()
		check(t, errors.Join(b.Close(), silent.Close()))
	})
	return describedCluster{t, silent.Addr().String() + ", " + addr}
}

// run returns all that a subcommand of weir cluster printed, with single spaces between words.
func (c describedCluster) run(args ...string) (string, error) {
	var out strings.Builder
	root := newRootCommand()
	root.SetIn(strings.NewReader(""))
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(slices.Concat([]string{"cluster"}, args, []string{"--broker", c.list}))
	err := root.ExecuteContext(c.t.Context())
	return strings.Join(strings.Fields(out.String()), " "), err
}

func (c describedCluster) prints(want string, args ...string) {
	c.t.Helper()
	if got, err := c.run(args...); got != want || err != nil {
		c.t.Errorf("%v: %v\ngot  %s\nwant %s", args, err, got, want)
	}
}

func TestClusterStatus(t *testing.T) {
	cluster := rostertest.New("x")
	cluster.Change(func(v *roster.View) {
		v.Nodes = v.Nodes[:2]
		v.Nodes[1] = roster.Node{ID: 2, Name: "b", Address: "b:7420", Role: roster.Learner, Lag: 1200, Problems: []string{"no \x1b answer"}}
	})
	c := describeCluster(t, cluster)
	c.prints(`NAME ADDRESS ROLE LAG HEALTH a - leader 0 ok b b:7420 learner 1200 down NAME PROBLEM b no \x1b answer`, "status")
	c.prints(`{ "leader": "a", "nodes": [ `+
		`{ "name": "a", "address": "", "role": "leader", "lag": 0, "healthy": true, "problems": [] }, `+
		`{ "name": "b", "address": "b:7420", "role": "learner", "lag": 1200, "healthy": false, "problems": [ "no \u001b answer" ] } ] }`,
		"status", "--format", "json")
}

func TestClusterChanges(t *testing.T) {
	c := describeCluster(t, rostertest.New("x"))
	c.prints(`node "b" is the leader`, "handover")
	c.prints(`node "c" is the leader`, "handover", "c")
	c.prints(`node "c" is the leader`, "handover", "c")
	c.prints(`removed node "c"`, "remove", "c")
	c.prints("NAME ADDRESS ROLE LAG HEALTH a - leader 0 ok b - follower 0 ok", "status")
	c.prints("secret-0", "key")
	c.prints("secret-1", "key", "--rotate")
	for _, command := range []string{"remove", "handover"} {
		if _, err := c.run(command, "c"); err == nil || !strings.Contains(err.Error(), `no node "c"`) {
			t.Errorf("%s of a node that has gone: %v", command, err)
		}
	}
}

// usurpedCluster elects node "c", whichever node was meant to take over.
type usurpedCluster struct{ *rostertest.Cluster }

func (c usurpedCluster) Handover(name string) (string, error) {
	_, err := c.Cluster.Handover("c")
	return name, err
}

func TestClusterHandoverFailsIfAnotherNodeWins(t *testing.T) {
	_, err := describeCluster(t, usurpedCluster{rostertest.New("x")}).run("handover", "b")
	if err == nil || !strings.Contains(err.Error(), `the handover to "b" failed, and "c" leads`) {
		t.Error(err)
	}
}

func TestClusterVerify(t *testing.T) {
	cluster := rostertest.New("x")
	c := describeCluster(t, cluster)
	cluster.Find(roster.Finding{Node: "a", Records: 9}, roster.Finding{Node: "b", Records: 9, Damage: []string{"bad"}})
	c.prints("NAME RECORDS RESULT a 9 ok b 9 mended NAME DETAIL b found: bad", "verify")
	for reason, finding := range map[string]roster.Finding{
		"damage is left on 1 node":    {Node: "a", Damage: []string{"bad"}, Left: []string{"bad"}},
		"1 node could not be checked": {Node: "a", Failure: "no answer"},
	} {
		cluster.Find(finding)
		out, err := c.run("verify", "--format", "json")
		if !errors.As(err, new(failure)) || err.Error() != reason || !json.Valid([]byte(out)) {
			t.Errorf("got %v and %s; want %s", err, out, reason)
		}
	}
}
