//go:build unix

package cluster

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/test/testport"
)

func TestABrokerGrowsToFiveNodesAndShrinksAgain(t *testing.T) {
	s := newSite(t, "--journal-bytes", "32KiB")
	a := s.add("a")
	s.start(a)
	client := s.dial(a.addr)
	s.fill(client, "orders", 0, 500, weir.SegmentBytes(8<<10))
	s.weir("consume", "orders", "-g", "billing", "-n", "200", "-b", a.addr)
	s.refused("locked by another process", "cluster", "init", "--data", a.dir, "--peer", a.peer)
	s.kill(a)
	s.saveKey(s.weir("cluster", "init", "--data", a.dir, "--peer", a.peer, "--name", "a"))
	s.refused("is a node's already", "cluster", "init", "--data", a.dir, "--peer", a.peer)
	s.start(a)
	s.refused("no majority", s.online("cluster", "remove", "a", "--yes")...)

	s.join(s.add("b"))
	s.awaitStatus("b to catch up, and stay a learner", func(got status) bool {
		return len(got.Nodes) == 2 && got.Nodes[1].Healthy && got.Nodes[1].Role == "learner"
	})
	for _, name := range []string{"c", "d", "e"} {
		s.join(s.add(name))
	}
	s.awaitVoters(5)
	s.kill(s.nodes[0])
	s.kill(s.nodes[1])
	client = s.dial(s.list())
	s.fill(client, "orders", 500, 600)

	for _, name := range []string{"a", "b"} {
		s.remove(name)
	}
	s.awaitVoters(3)
	s.eachHolds("orders", 0, 600)
	s.contains(s.weir(s.online("consume", "orders", "-g", "billing", "-n", "1")...), string(numbered(200)))

	s.start(a)
	s.awaitExit(a, "has been removed from its cluster")
	s.refusedToServe(a, "empty the data directory "+a.dir, s.joinFlags(a)...)

	leader, _ := s.roles()
	s.remove(leader.name)
	s.awaitExit(leader, "has been removed from its cluster")
	s.awaitVoters(2)
	s.refused("has no node named", s.online("cluster", "remove", "a", "--yes")...)
}

// remove tries until the leader has heard enough from the other nodes to allow it.
func (s *site) remove(name string) {
	s.Helper()
	s.eventually("the removal of "+name, func() bool {
		_, stderr, err := s.try(s.online("cluster", "remove", name, "--yes")...)
		return err == nil || strings.Contains(stderr, "has no node named")
	})
}

func TestAJoinerIsRefusedUnlessItsKeyAndItsPlaceAreRight(t *testing.T) {
	s := newSite(t)
	a := s.found("a")
	s.start(a)
	oldKey, err := os.ReadFile(s.keyFile)
	s.must(err)
	newKey := s.weir(s.online("cluster", "key", "--rotate")...)
	if got := s.weir(s.online("cluster", "key")...); got != newKey || got == string(oldKey) {
		t.Fatalf("the key is %q after a rotation from %q to %q", got, oldKey, newKey)
	}
	b, stranger := s.add("b"), s.add("stranger")

	s.refusedToServe(b, "the join key is wrong, or has been rotated", s.joinFlags(b)...)
	s.found("other") // another cluster, whose key replaces this one's
	s.refusedToServe(b, "is not that of the cluster at", s.joinFlags(b)...)
	s.saveKey(newKey[:len(newKey)-5])
	s.refusedToServe(b, "is cut short", s.joinFlags(b)...)
	s.saveKey(newKey)
	s.refusedToServe(b, "is no node's port for peers", append(s.joinFlags(b), "--join", a.addr)...)
	s.refusedToServe(b, "a running node has the name a", append(s.joinFlags(b), "--name", "a")...)
	s.refusedToServe(b, "never starts one by itself", "--peer", b.peer)
	s.refusedToServe(b, "not an address that others can dial", append(s.joinFlags(b), "--peer", ":7422")...)

	s.start(stranger)
	s.refused("locked by another process", slices.Concat([]string{"serve", "--data", stranger.dir}, s.joinFlags(b), []string{"--join", a.peer})...)
	s.fill(s.dial(stranger.addr), "own", 0, 1)
	s.stop(stranger)
	s.refusedToServe(stranger, "holds topics, which joining would destroy", s.joinFlags(stranger)...)

	s.nodes = s.nodes[:2]
	s.awaitVoters(1)
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.TrimSpace(newKey) + "\r\n")
	s.must(err)
	s.saveKey(saved) // as PowerShell saves it
	s.join(b)
	s.stop(b)
	s.must(os.Remove(s.keyFile))
	s.join(b) // the flags are harmless now, even with the key gone
	s.awaitStatus("b as a learner", func(got status) bool { return len(got.Nodes) == 2 && got.Nodes[1].Healthy })
}

func TestACopiedDirectoryIsRefused(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 100)
	_, followers := s.roles()
	original, copied := followers[0], s.add("copy")
	s.stop(original)
	s.must(os.CopyFS(copied.dir, os.DirFS(original.dir)))
	s.start(original)
	s.fill(client, "orders", 100, 200)
	s.awaitVoters(3)

	s.refusedToServe(copied, "cannot be copied to make another node", s.joinFlags(copied)...)
	s.refusedToServe(copied, "cannot be copied to make another node", "--peer", testport.Next())
	s.refusedToServe(copied, "this is a copy of its directory")

	s.stop(original)
	original.dir = copied.dir // as if from a snapshot of its disk
	s.start(original)
	s.awaitExit(original, "this directory is an old copy")
	s.refusedToServe(original, "start it with --join and --join-key-file")
	s.join(original)
	s.awaitVoters(3)
	s.eachHolds("orders", 0, 200)
}

func TestALearnerNoticesThatItsLeaderHasGone(t *testing.T) {
	s := newSite(t)
	a, b := s.found("a"), s.add("b")
	s.start(a)
	s.join(b)
	for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		s.eventually("the learner's health to follow the leader's life", func() bool {
			status, _, _ := s.tryRequest(http.MethodGet, "http://"+b.metrics+"/healthz", "")
			return status == want
		})
		if a.process != nil {
			s.kill(a)
		}
	}
}

func TestAWipedNodeTakesItsOldPlaceUnderANewID(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 100)
	wiped, _ := s.roles()
	s.kill(wiped)
	s.must(os.RemoveAll(wiped.dir))
	s.refusedToServe(wiped, "for a new or wiped node add --join", "--peer", wiped.peer)
	s.fill(client, "orders", 100, 200)
	s.join(wiped)
	s.awaitVoters(3)
	s.eachHolds("orders", 0, 200)
}

func TestOneNodeRecoversFromALostMajority(t *testing.T) {
	s := threeNodes(t)
	s.fill(s.dial(s.list()), "orders", 0, 100)
	s.awaitVoters(3)
	leader, followers := s.roles()
	survivor, returning := followers[0], followers[1]
	for _, n := range []*node{leader, survivor, returning} {
		s.kill(n)
	}
	s.refused("weir cluster verify", "repair", "--data", survivor.dir, "--yes")
	s.saveKey(s.weir("cluster", "recover", "--data", survivor.dir, "--yes"))
	s.start(survivor)
	s.fill(s.dial(survivor.addr), "orders", 100, 200)

	s.start(returning)
	s.eventually("the old node to be told", func() bool { return strings.Contains(returning.log.String(), "belongs to another cluster") })
	s.eventually("the new one to warn", func() bool { return strings.Contains(survivor.log.String(), "expects another cluster") })
	s.stop(returning)
	s.awaitVoters(1)
	for _, n := range []*node{leader, returning} {
		s.must(os.RemoveAll(n.dir))
		s.join(n)
	}
	s.awaitVoters(3)
	s.eachHolds("orders", 0, 200)
}
