//go:build unix

package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir"
)

func (s *site) find(n *node, pattern string) []string {
	s.Helper()
	paths, err := filepath.Glob(filepath.Join(n.dir, pattern))
	s.must(err)
	if len(paths) == 0 {
		s.Fatalf("node %s has no %s", n.name, pattern)
	}
	return paths
}

// flip changes one byte of a file, in place.
func (s *site) flip(path string, at int64) {
	s.Helper()
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	s.must(err)
	b := make([]byte, 1)
	_, err = f.ReadAt(b, at)
	s.must(err)
	_, err = f.WriteAt([]byte{^b[0]}, at)
	s.must(err)
	s.must(f.Close())
}

const segments = "topics/*-orders.topic/0/*.log"

func TestVerifyMendsEachNodesDamageFromTheOthers(t *testing.T) {
	s := threeNodes(t)
	s.fill(s.dial(s.list()), "orders", 0, 500, weir.SegmentBytes(8<<10))
	s.awaitVoters(3)
	for i, n := range s.nodes { // no node's copy of the first segment is whole
		s.flip(s.find(n, segments)[0], 100+2200*int64(i))
	}
	s.contains(s.weir(s.online("cluster", "verify")...), "mended")
	if report := s.weir(s.online("cluster", "verify")...); strings.Contains(report, "damaged") {
		t.Fatalf("damage is left:\n%s", report)
	}
	s.eachHolds("orders", 0, 500)

	for _, n := range s.nodes {
		s.flip(s.find(n, segments)[1], 100)
	}
	if report, _, err := s.try(s.online("cluster", "verify")...); err == nil {
		t.Fatalf("verify passed a batch that is bad on every node:\n%s", report)
	}
	s.weir(s.online("topic", "purge", "orders", "--before", "200", "--yes")...)
	s.awaitVoters(3)
	for _, n := range s.nodes {
		s.stop(n)
		s.weir("verify", "--data", n.dir)
	}
}

func TestAConsumerAndAWorkerNeverSeeDamageThatAPeerCanMend(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 500, weir.SegmentBytes(8<<10))
	s.awaitVoters(3)
	leader, followers := s.roles()
	s.flip(s.find(leader, segments)[1], 100)
	s.holds(client, "orders", 0, 500)
	s.flip(s.find(leader, segments)[2], 100)
	if got := strings.Count(s.weir(s.online("consume", "orders", "-g", "workers", "--shared", "-e")...), "\n"); got < 500 {
		t.Fatalf("the worker got %d jobs", got)
	}

	s.weir(s.online("cluster", "verify")...) // which leaves the segments open
	removed := s.find(followers[0], segments)[1]
	s.must(os.Remove(removed))
	s.weir(s.online("cluster", "verify")...)
	_, err := os.Stat(removed)
	s.must(err)
}

func TestANodeGetsBackWhatItsDiskHasLost(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 500, weir.SegmentBytes(8<<10))
	s.weir(s.online("consume", "orders", "-g", "billing", "-n", "200")...)
	n := s.nodes[0]
	harms := map[string]func(){
		"the newest segment": func() { s.must(os.Remove(s.find(n, segments)[len(s.find(n, segments))-1])) },
		"the oldest segment": func() { s.must(os.Remove(s.find(n, segments)[0])) },
		"a topic's settings": func() { s.flip(s.find(n, "topics/*/settings")[0], 20) },
		"a whole topic":      func() { s.must(os.RemoveAll(s.find(n, "topics/*")[0])) },
		"a commit":           func() { s.flip(s.find(n, "__offsets/*.log")[0], 80) },
		"the format file":    func() { s.flip(filepath.Join(n.dir, "format"), 2) },
	}
	for lost, harm := range harms {
		t.Log("losing", lost)
		s.awaitVoters(3)
		s.stop(n)
		harm()
		s.start(n)
		s.lead(n)
		s.awaitVoters(3)
		s.holds(client, "orders", 0, 500)
		info, err := client.DescribeGroup(s.ctx, "billing")
		s.must(err)
		if info.Partitions[0].Committed != 200 {
			t.Fatalf("the group is at %+v", info.Partitions[0])
		}
	}
}

func TestANodeWithADamagedJournalComesBackOnlyAsANewNode(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 100)
	s.awaitVoters(3)
	n := s.nodes[1]
	s.stop(n)
	journals := s.find(n, "journal/*.journal")
	s.flip(journals[len(journals)-1], 100)
	s.refused("the journal is damaged", append([]string{"serve", "--data", n.dir}, s.addressFlags(n)...)...)
	s.refusedToServe(n, "start it with --join and --join-key-file")

	s.fill(client, "orders", 100, 200)
	s.join(n)
	s.awaitVoters(3)
	s.eachHolds("orders", 0, 200)
}

func TestFilesRemovedUnderARunningNodeComeBack(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 100)
	s.awaitVoters(3)
	n, _ := s.roles()
	settings := s.find(n, "topics/*/settings")[0]
	s.must(os.Remove(settings))
	s.eventually("the settings to be written again", func() bool {
		_, err := os.Stat(settings)
		return err == nil
	})

	s.must(os.Remove(s.find(n, segments)[0]))
	s.awaitExit(n, "was removed or replaced while in use")
	s.fill(client, "orders", 100, 200)
	s.start(n)
	s.eachHolds("orders", 0, 200)
}

func TestRecoveryWithoutAJournalNeverReusesAnOffsetThatAGroupHasPassed(t *testing.T) {
	s := newSite(t)
	a := s.found("a")
	s.start(a)
	s.fill(s.dial(a.addr), "orders", 0, 20)
	s.stop(a)
	earlier := filepath.Join(s.root, "earlier")
	s.must(os.CopyFS(earlier, os.DirFS(filepath.Join(a.dir, "topics"))))
	s.start(a)
	s.fill(s.dial(a.addr), "orders", 20, 40)
	s.weir(s.online("consume", "orders", "-g", "billing", "-e")...)
	s.stop(a)

	// As after a power cut: the commit had been flushed, and the newest records were only in the journal.
	s.must(os.RemoveAll(filepath.Join(a.dir, "topics")))
	s.must(os.Rename(earlier, filepath.Join(a.dir, "topics")))
	s.flip(s.find(a, "journal/*.journal")[0], 100)
	s.weir("cluster", "recover", "--data", a.dir, "--yes")
	s.start(a)
	at, err := s.dial(a.addr).Produce(s.ctx, "orders", weir.Record{})
	s.must(err)
	if at[0].Offset != 40 {
		t.Fatalf("the next record has offset %d, where the group has committed 40", at[0].Offset)
	}
}
