package metrics

import (
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/settings"
)

type fakeNode struct {
	limits  limits.Limits
	leading atomic.Pointer[broker.Broker]
}

func (*fakeNode) Connections() int               { return 0 }
func (*fakeNode) BufferBytes() int               { return 0 }
func (*fakeNode) Certificate() *x509.Certificate { return nil }
func (*fakeNode) Problems() []string             { return nil }
func (*fakeNode) Free() (int64, error)           { return 99, nil }
func (n *fakeNode) Limits() limits.Limits        { return n.limits }
func (n *fakeNode) Leading() *broker.Broker      { return n.leading.Load() }

func (n *fakeNode) View() roster.View {
	view := roster.View{Self: 1, LeaderChanges: 5, Mended: 2, Nodes: []roster.Node{
		{ID: 1, Name: "a", Role: roster.Leader, Reachable: true},
		{ID: 2, Name: `b"`, Role: roster.Follower, Reachable: true, Lag: 7},
		{ID: 3, Name: "c", Role: roster.Follower, Problems: []string{"it does not answer"}},
		{ID: 4, Name: "d", Role: roster.Learner, Reachable: true},
	}}
	if n.Leading() != nil {
		view.Leader = 1
	}
	return view
}

func scrapeNode(t *testing.T, addr string) string {
	check := checker(t)
	response, err := http.Get("http://" + addr + "/metrics")
	check(err)
	body, err := io.ReadAll(response.Body)
	check(err)
	check(response.Body.Close())
	return string(body)
}

func TestDocsAndAlertsNameRealClusterMetrics(t *testing.T) {
	check, b := checker(t), openBroker(t)
	node := &fakeNode{limits: b.Limits()}
	node.leading.Store(b)
	addr, stop, err := New().ServeNode("127.0.0.1:0", node, quiet)
	check(err)
	defer func() { check(stop()) }()
	docs, err := os.ReadFile("../../docs/operations.md")
	check(err)
	alerts, err := os.ReadFile("../../deploy/alerts.yml")
	check(err)

	names := func(text string) []string {
		all := regexp.MustCompile(`weir_cluster_\w+`).FindAllString(text, -1)
		slices.Sort(all)
		return slices.Compact(all)
	}
	served := names(scrapeNode(t, addr))
	if documented := names(string(docs)); !slices.Equal(documented, served) {
		t.Errorf("the docs have %v, and a leader has %v", documented, served)
	}
	for _, name := range names(string(alerts)) {
		if !slices.Contains(served, name) {
			t.Errorf("an alert uses %s, which does not exist", name)
		}
	}
}

func TestANodeHasTheLeadersSeriesOnlyWhileItLeads(t *testing.T) {
	check, b := checker(t), openBroker(t)
	_, err := b.CreateTopic("t", settings.Value{Name: settings.Partitions, Value: 1})
	check(err)
	node := &fakeNode{limits: b.Limits()}
	addr, stop, err := New().ServeNode("127.0.0.1:0", node, quiet)
	check(err)
	defer func() { check(stop()) }()

	always := []string{
		"weir_healthy 1", "weir_disk_free_bytes 99", "weir_cluster_voters 3",
		"weir_cluster_leader_changes_total 5", "weir_cluster_mended_segments_total 2",
	}
	onTheLeader := []string{
		"weir_cluster_is_leader 1", "weir_cluster_has_leader 1", "weir_cluster_reachable_voters 2",
		`weir_cluster_node_lag_entries{node="b\""} 7`,
		`weir_cluster_node_healthy{node="a"} 1`, `weir_cluster_node_healthy{node="c"} 0`,
		`weir_log_end_offset{partition="0",topic="t"} 0`,
	}
	for _, leading := range []*broker.Broker{nil, b, nil} {
		node.leading.Store(leading)
		body := scrapeNode(t, addr)
		has := func(series string) bool { return strings.Contains(body, "\n"+series+"\n") }
		for _, series := range always {
			if !has(series) {
				t.Errorf("leading is %v, and the scrape lacks %s", leading != nil, series)
			}
		}
		for _, series := range onTheLeader {
			if has(series) != (leading != nil) {
				t.Errorf("leading is %v, and the presence of %s is %v", leading != nil, series, has(series))
			}
		}
	}
}
