//go:build unix

package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// tally counts how often each value has been handled.
type tally struct {
	mu   sync.Mutex
	seen map[string]int
}

func (t *tally) handle(_ context.Context, m weir.Message) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.seen == nil {
		t.seen = map[string]int{}
	}
	t.seen[string(m.Value)]++
	return nil
}

func (t *tally) distinct() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int64(len(t.seen))
}

func TestProducersConsumersAndWorkersCarryOnThroughEveryChangeOfLeader(t *testing.T) {
	s := threeNodes(t, "--journal-bytes", "64KiB")
	client := s.dial(s.list())
	s.create(client, "orders", weir.SegmentBytes(16<<10))

	var sent atomic.Int64
	var enough atomic.Bool
	produced := make(chan struct{})
	s.inBackground(func(ctx context.Context) error {
		defer close(produced)
		for ; !enough.Load(); sent.Add(1) {
			if _, err := client.Produce(ctx, "orders", weir.Record{Value: numbered(int(sent.Load()))}); err != nil {
				return err
			}
			time.Sleep(2 * time.Millisecond) // a steady rate, which leaves the processors to the other tests
		}
		return nil
	})
	var ordered, shared tally
	stopOrdered := s.inBackground(func(ctx context.Context) error {
		return client.Consume(ctx, "billing", []string{"orders"}, ordered.handle, weir.CommitEvery(20*time.Millisecond))
	})
	stopShared := s.inBackground(func(ctx context.Context) error {
		return client.Consume(ctx, "workers", []string{"orders"}, shared.handle, weir.Shared(), weir.Concurrency(4))
	})
	carriesOn := func() {
		target := sent.Load() + 100
		s.eventually("more records", func() bool { return min(sent.Load(), ordered.distinct(), shared.distinct()) >= target || s.Failed() })
	}

	for _, end := range []func(*node){s.stop, s.kill} {
		carriesOn()
		leader, _ := s.roles()
		end(leader)
		carriesOn()
		s.start(leader)
		s.lead(leader)
	}
	carriesOn()
	enough.Store(true)
	<-produced
	s.eventually("the last record", func() bool { return min(ordered.distinct(), shared.distinct()) == sent.Load() })
	stopOrdered()
	stopShared()

	s.eachHolds("orders", 0, int(sent.Load())) // each record once, and in order
	for _, group := range []string{"billing", "workers"} {
		info, err := client.DescribeGroup(s.ctx, group)
		s.must(err)
		if p := info.Partitions[0]; p.Committed != sent.Load() || p.Missed != 0 {
			t.Errorf("after %d records, group %s is at %+v", sent.Load(), group, p)
		}
	}
}

func TestScheduledRecordsAndAttemptsOutliveTheirLeader(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.create(client, "soon")
	s.fill(client, "jobs", 0, 1)
	leader, others := s.roles()
	s.contains(s.post(others[0], "/v1/groups/workers/leases?topic=jobs&duration=10m&wait=10s", "", http.StatusOK), `"lease"`)
	_, err := client.Schedule(s.ctx, "jobs", weir.After(time.Hour), weir.Record{Value: []byte("later")})
	s.must(err)
	_, err = client.Schedule(s.ctx, "soon", weir.After(500*time.Millisecond), weir.Record{Value: []byte("due")})
	s.must(err)
	s.kill(leader)

	for m, err := range client.Read(s.ctx, "soon", weir.Limit(1)) {
		s.must(err)
		s.contains(string(m.Value), "due")
	}
	s.contains(s.weir(s.online("topic", "scheduled", "jobs")...), "later")
	pending, err := client.ListPending(s.ctx, "workers", "jobs")
	s.must(err)
	if len(pending) != 1 {
		t.Fatalf("the next leader does not know that the job was leased: %+v", pending)
	}
	s.contains(s.post(others[1], "/v1/groups/workers/leases?topic=jobs&wait=20s", "", http.StatusOK), string(numbered(0)))
}

func (s *site) post(n *node, path, body string, wantStatus int) string {
	s.Helper()
	return s.request(http.MethodPost, "http://"+n.http+path, body, wantStatus)
}

func (s *site) request(method, url, body string, wantStatus int) string {
	s.Helper()
	status, answer, err := s.tryRequest(method, url, body)
	s.must(err)
	if status != wantStatus {
		s.Fatalf("%s %s gave %d: %s", method, url, status, answer)
	}
	return answer
}

func (s *site) tryRequest(method, url, body string) (status int, answer string, err error) {
	request, err := http.NewRequestWithContext(s.ctx, method, url, strings.NewReader(body))
	s.must(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer func() { s.must(response.Body.Close()) }()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func TestAMinorityServesNothingAndSaysWhy(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "orders", 0, 10)
	survivor, others := s.roles()
	s.contains(s.request(http.MethodGet, "http://"+others[0].metrics+"/metrics", "", http.StatusOK), "weir_cluster_is_leader 0")
	s.kill(others[0])
	s.kill(others[1])

	s.eventually("an unhealthy node", func() bool {
		status, answer, err := s.tryRequest(http.MethodGet, "http://"+survivor.metrics+"/healthz", "")
		return err == nil && status == http.StatusServiceUnavailable && strings.Count(answer, ", ") >= 2 && strings.Contains(answer, "knows of no leader")
	})
	s.refused("a majority must be running", "cluster", "status", "-b", survivor.addr)
	s.contains(s.post(survivor, "/v1/topics/orders/records", "lost", http.StatusServiceUnavailable), `"stored":"nothing"`)

	s.start(others[0])
	s.fill(client, "orders", 10, 20)
	s.holds(client, "orders", 0, 20)
}

func TestRetentionRingsAndPurgesMoveTheStartOnEveryNode(t *testing.T) {
	s := threeNodes(t)
	client := s.dial(s.list())
	s.fill(client, "ring", 0, 1000, weir.Capacity(300), weir.SegmentBytes(4<<10))
	s.fill(client, "purged", 0, 100, weir.Compression("zstd"), weir.SegmentBytes(4<<10))
	s.fill(client, "aged", 0, 100, weir.Retention(time.Second))
	_, err := client.AlterTopic(s.ctx, "ring", weir.Capacity(50))
	s.must(err)
	_, err = client.AlterTopic(s.ctx, "ring", weir.Capacity(500))
	s.must(err)
	_, err = client.PurgeTopic(s.ctx, "purged", weir.Purge{Before: weir.FromOffset(70)})
	s.must(err)
	s.eventually("the expiry", func() bool {
		_, partitions, err := client.DescribeTopic(s.ctx, "aged")
		return err == nil && partitions[0].Start == 100
	})

	for _, n := range s.nodes {
		s.eventually("node "+n.name+" to free the room", func() bool {
			return !strings.Contains(s.filesIn(n.dir), fmt.Sprintf("-aged.topic/0/%020d.log", 0))
		})
		s.kill(n)
	}
	for _, n := range s.nodes {
		s.start(n)
	}
	s.eachHolds("ring", 950, 1000)
	s.eachHolds("purged", 70, 100)
}

func TestTheLargestRecordReachesEveryNode(t *testing.T) {
	if testing.Short() {
		t.Skip("it copies 64 MiB many times")
	}
	s := threeNodes(t, "--max-record-bytes", "64MiB")
	client := s.dial(s.list())
	s.create(client, "large")
	_, err := client.Produce(s.ctx, "large", weir.Record{Value: make([]byte, 64<<20)})
	s.must(err)
	s.join(s.add("d")) // which pulls it
	s.awaitStatus("four whole nodes", func(got status) bool { return len(got.Nodes) == 4 && got.Nodes[3].Healthy })
	s.eventually("every node to verify it", func() bool {
		stdout, _, err := s.try(s.online("cluster", "verify", "--format", "json")...)
		return err == nil && strings.Count(strings.ReplaceAll(stdout, " ", ""), `"records":1`) == 4
	})
}
