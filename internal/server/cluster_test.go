package server_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/roster/rostertest"
	"github.com/weirmq/weir/internal/wire"
)

// leadCluster makes the site the leader of a cluster.
func (s *accessSite) leadCluster(cluster roster.Cluster) {
	config := s.listeners.Config
	config.Cluster = cluster
	s.listeners.Close()
	s.listen(config)
}

func TestTheWelcomeNamesTheClusterAndItsLeader(t *testing.T) {
	s, cluster := newAccessSite(t), rostertest.New("c1")
	hello := wire.Hello{Magic: wire.Magic, MinVersion: 1, MaxVersion: 1, Token: s.token("t", access.Produce)}
	welcome := func() (w wire.Welcome) {
		c := s.dial()
		s.must(c.Call(wire.TypeHello, &hello, &w))
		return w
	}
	want := welcome()
	if want.Cluster != "" {
		t.Errorf("one machine says %+v", want)
	}
	cluster.Change(func(v *roster.View) { v.Nodes[0].Address = "a:7420" })
	s.leadCluster(cluster)
	want.Cluster, want.Leader, want.Term = "c1", "a:7420", 1
	if got := welcome(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestClusterRequestsAreServedAndLogged(t *testing.T) {
	s := newAccessSite(t)
	s.leadCluster(rostertest.New("c1"))
	c := s.admitted(s.token("ops", access.Admin))

	var successor wire.Name
	var key wire.Key
	var status wire.Cluster
	s.must(c.Call(wire.TypeClusterRemove, &wire.Name{Name: "b"}, &wire.Empty{}))
	s.must(c.Call(wire.TypeClusterHandover, &wire.Name{}, &successor))
	s.must(c.Call(wire.TypeClusterKey, &wire.AskKey{}, &key))
	s.must(c.Call(wire.TypeClusterKey, &wire.AskKey{Rotate: true}, &key))
	s.must(c.Call(wire.TypeClusterStatus, &wire.Empty{}, &status))
	want := wire.Cluster{ID: "c1", Leader: "c", Term: 2, Nodes: []wire.Node{
		{ID: 1, Name: "a", Role: "follower", Reachable: true}, {ID: 3, Name: "c", Role: "leader", Reachable: true},
	}}
	if successor.Name != "c" || key.Key != "secret-1" || !reflect.DeepEqual(status, want) {
		t.Errorf("got %+v, %+v and %+v", successor, key, status)
	}
	for _, name := range []string{"nobody", strings.Repeat("x", 1<<16)} {
		err := c.Call(wire.TypeClusterRemove, &wire.Name{Name: name}, &wire.Empty{})
		if !errcode.Is(err, errcode.Invalid) || len(err.Error()) > 100 {
			t.Errorf("removing a node that does not exist: %.200v", err)
		}
	}

	log := s.log.String()
	for _, line := range []string{
		`removed a node" node=b token=ops`, `asked for a handover" node=c token=ops`,
		`read the join key" token=ops`, `rotated the join key" token=ops`,
	} {
		if !strings.Contains(log, line) {
			t.Errorf("the log lacks %s:\n%s", line, log)
		}
	}
	if strings.Contains(log, "secret-") || strings.Contains(log, "nobody") {
		t.Errorf("the log has the key, or a removal that was refused:\n%s", log)
	}
}

// stuckCluster never commits a removal.
type stuckCluster struct {
	*rostertest.Cluster
	begun chan struct{}
}

func (c stuckCluster) Remove(ctx context.Context, _ string) error {
	close(c.begun)
	<-ctx.Done()
	return errcode.New(errcode.Unavailable, "interrupted")
}

func TestAnInterruptedRemovalHasAnUnknownOutcome(t *testing.T) {
	s, cluster := newAccessSite(t), stuckCluster{rostertest.New("c1"), make(chan struct{})}
	s.leadCluster(cluster)
	c := s.admitted(s.token("ops", access.Admin))
	s.must(c.Send(wire.TypeClusterRemove, &wire.Name{Name: "b"}))
	<-cluster.begun
	s.listeners.Close()
	err := errcode.From(c.Receive(&wire.Empty{}))
	if err == nil || err.Class != errcode.Unknown || !strings.Contains(s.log.String(), `began to remove a node" node=b`) {
		t.Errorf("got %+v, and the log:\n%s", err, &s.log)
	}
}
