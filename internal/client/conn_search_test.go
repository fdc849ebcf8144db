package client

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/wire"
)

// A fakeNode answers each hello as it has been told to, and says nothing more.
type fakeNode struct {
	addr   string
	hellos atomic.Int64
	answer atomic.Pointer[[]byte] // nil for none
}

func startNode(t *testing.T) *fakeNode {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	n := &fakeNode{addr: listener.Addr().String()}
	var tasks sync.WaitGroup
	tasks.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			tasks.Go(func() { n.serve(socket) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		tasks.Wait()
	})
	return n
}

// serve ignores errors, since a client hangs up on the nodes that it does not want.
func (n *fakeNode) serve(socket net.Conn) {
	defer func() { _ = socket.Close() }()
	if _, err := socket.Read(make([]byte, 1)); err != nil {
		return
	}
	answer := n.answer.Load()
	n.hellos.Add(1)
	if answer != nil {
		_, _ = socket.Write(*answer)
	}
	_, _ = io.Copy(io.Discard, socket)
}

func (n *fakeNode) welcomes(cluster, leader string) *fakeNode {
	n.answer.Store(new(wire.AppendFrame(nil, wire.TypeReply, 1, &wire.Welcome{Cluster: cluster, Leader: leader})))
	return n
}

func (n *fakeNode) refuses(code errcode.Code) *fakeNode {
	n.answer.Store(new(wire.AppendFrame(nil, wire.TypeError, 0, &wire.Failure{Err: errcode.New(code, "%v", code)})))
	return n
}

// A searcher is a client whose waits are too long to end by themselves, unless a test shortens one.
type searcher struct {
	*Client
	t *testing.T
}

func newSearcher(t *testing.T, nodes ...*fakeNode) searcher {
	var seeds []string
	for _, n := range nodes {
		seeds = append(seeds, n.addr)
	}
	book := newAddressBook(seeds)
	book.times = failoverTimes{stagger: time.Hour, doubt: time.Hour, hint: time.Hour, silence: time.Hour, memory: time.Hour}
	return searcher{&Client{config: Config{RetryFor: time.Hour}, addresses: book}, t}
}

func (s searcher) try() (addr string, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	cn, err := s.dial(ctx, time.Hour, false)
	if err != nil {
		return "", err
	}
	cn.close()
	return cn.addr, nil
}

func (s searcher) reaches(n *fakeNode) {
	s.t.Helper()
	if addr, err := s.try(); addr != n.addr {
		s.t.Fatalf("reached %q, %v; want %s", addr, err, n.addr)
	}
}

func (s searcher) fails(wantTransient bool, words string) {
	s.t.Helper()
	addr, err := s.try()
	if err == nil || transient(err) != wantTransient || !strings.Contains(err.Error(), words) {
		s.t.Fatalf("reached %q, %v; want an error with %q, and transient to be %v", addr, err, words, wantTransient)
	}
}

func TestTheNextAddressIsDialedWhenOneFails(t *testing.T) {
	live := startNode(t).welcomes("x", "")
	newSearcher(t, startNode(t).refuses(errcode.Unavailable), startNode(t).refuses(errcode.Unsupported), live).reaches(live)
}

func TestASilentAddressDelaysNoOther(t *testing.T) {
	electing := startNode(t).refuses(errcode.Unavailable)
	s := newSearcher(t, startNode(t), electing)
	s.addresses.times.stagger = time.Millisecond
	var election sync.WaitGroup
	defer election.Wait()
	election.Go(func() {
		for deadline := time.Now().Add(time.Minute); electing.hellos.Load() < 2 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		electing.welcomes("x", "")
	})
	s.reaches(electing)
}

func TestABadTokenEndsTheSearch(t *testing.T) {
	newSearcher(t, startNode(t).refuses(errcode.Unauthenticated), startNode(t)).fails(false, "unauthenticated")
}

func TestAHintIsFollowedAndTheSeedIsKept(t *testing.T) {
	leader := startNode(t).welcomes("x", "")
	follower := startNode(t).welcomes("x", leader.addr)
	s := newSearcher(t, follower)
	s.reaches(leader)
	s.reaches(leader)
	if n := follower.hellos.Load(); n != 1 {
		t.Errorf("the follower was dialed %d times", n)
	}
	leader.welcomes("", "")
	s.reaches(follower)
}

func TestAHintThatFailsIsTriedOnce(t *testing.T) {
	for name, hinted := range map[string]*fakeNode{
		"refusing": startNode(t).refuses(errcode.Unavailable), "another cluster": startNode(t).welcomes("y", ""), "silent": startNode(t),
	} {
		follower := startNode(t).welcomes("x", hinted.addr)
		s := newSearcher(t, follower)
		if name == "silent" {
			s.addresses.times.hint = 10 * time.Millisecond
		}
		for range 3 {
			s.reaches(follower)
		}
		if n := hinted.hellos.Load(); n > 1 {
			t.Errorf("a hint that is %s was dialed %d times", name, n)
		}
	}
}

func TestATokenIsNotSentInTheClearToAnUnlistedHint(t *testing.T) {
	leader := startNode(t).welcomes("x", "")
	follower := startNode(t).welcomes("x", leader.addr)
	s := newSearcher(t, follower)
	s.config.Token = func() string { return "secret" }
	s.reaches(follower)
	if leader.hellos.Load() > 0 {
		t.Error("the hinted node got a hello")
	}
}

func TestAnotherBrokerInTheListIsRefused(t *testing.T) {
	a, b := startNode(t).welcomes("x", ""), startNode(t).welcomes("x", "")
	s := newSearcher(t, a, b)
	s.reaches(a)
	a.welcomes("", "")
	s.reaches(b)
	b.refuses(errcode.Unavailable)
	s.fails(true, a.addr+" answers as a broker on one machine")
	a.welcomes("y", "")
	b.welcomes("y", "")
	s.fails(false, `answers as cluster "y", and this client has been using cluster "x"`)
}

func TestASoleAddressMayBecomeAnyBroker(t *testing.T) {
	a := startNode(t)
	s := newSearcher(t, a)
	for _, cluster := range []string{"", "x", "y", ""} {
		s.reaches(a.welcomes(cluster, ""))
	}
}

func TestANewClientPrefersAClusterToALoneBroker(t *testing.T) {
	member := startNode(t).welcomes("x", "")
	s := newSearcher(t, startNode(t).welcomes("", ""), member)
	s.addresses.times.stagger = time.Millisecond
	s.reaches(member)
}

func TestAListKeepsToOneLoneBrokerUntilItJoinsACluster(t *testing.T) {
	a, b := startNode(t).welcomes("", ""), startNode(t).welcomes("", "")
	s := newSearcher(t, a, b)
	s.addresses.times.doubt = 0
	s.reaches(a)
	a.refuses(errcode.Unavailable)
	s.fails(true, "a list must name the nodes of one cluster")
	s.reaches(b.welcomes("x", ""))
}
