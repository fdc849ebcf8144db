package cluster

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir"
)

// limitFiles makes a node's writes fail beyond a position in any file, as a quota would with room to spare.
func (s *site) limitFiles(n *node, bytes uint64) {
	s.must(unix.Prlimit(n.process.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
}

func TestALeaderThatCannotWriteASegmentGivesWay(t *testing.T) {
	s := threeNodes(t, "--journal-bytes", "32KiB")
	client := s.dial(s.list())
	s.create(client, "orders")
	leader, _ := s.roles()
	s.limitFiles(leader, 128<<10)
	stored := 0
	for ; stored < 3000; stored += 20 {
		s.eventually("a leader that takes the records", func() bool {
			records := make([]weir.Record, 20)
			for i := range records {
				records[i].Value = numbered(stored + i)
			}
			_, err := client.Produce(s.ctx, "orders", records...)
			return err == nil
		})
	}
	s.limitFiles(leader, unix.RLIM_INFINITY)
	s.awaitVoters(3)
	s.eachHolds("orders", 0, stored)
}

func TestALeaderThatCannotCommitStillStops(t *testing.T) {
	s := newSite(t)
	a := s.found("a")
	s.start(a)
	client := s.dial(a.addr)
	s.create(client, "orders")
	s.limitFiles(a, 1)
	s.inBackground(func(ctx context.Context) error {
		_, _ = client.CreateTopic(ctx, "never") // it waits for a commit that cannot come
		return nil
	})
	s.eventually("the journal to fail", func() bool { return strings.Contains(a.log.String(), "could not write to the journal") })
	s.must(unix.Kill(a.process.PID(), unix.SIGTERM))
	s.awaitExit(a, "no longer leading")
}

func TestAFollowersFullDiskStopsProducesAndNothingElse(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 100)
	s.create(client, "probe")
	leader, followers := s.roles()
	s.stop(followers[0])
	s.start(followers[0], "--min-free", "1000TiB")
	s.eventually("a refusal", func() bool {
		_, err := client.Produce(s.ctx, "probe", weir.Record{})
		return err != nil && strings.Contains(err.Error(), "disk full: node "+followers[0].name)
	})
	s.eventually("the leader to be healthy itself", func() bool {
		status, _, _ := s.tryRequest(http.MethodGet, "http://"+leader.metrics+"/healthz", "")
		return status == http.StatusOK
	})
	s.weir(s.online("consume", "orders", "-g", "billing", "-e")...)
	s.must(client.DeleteTopic(s.ctx, "orders"))

	s.stop(followers[0])
	s.start(followers[0])
	s.eventually("room", func() bool {
		_, err := client.Produce(s.ctx, "probe", weir.Record{})
		return err == nil
	})
}
