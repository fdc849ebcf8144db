package operations

import (
	"context"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire/bare"
)

const anyPort = "127.0.0.1:0"

func (s *site) get(path string) (status int, body string) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, "http://"+s.whole.MetricsAddr()+path, nil)
	s.must(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { s.must(response.Body.Close()) }()
	text, err := io.ReadAll(response.Body)
	s.must(err)
	return response.StatusCode, string(text)
}

// metric is the value of one series, or NaN.
func (s *site) metric(series string) float64 {
	_, text := s.get("/metrics")
	for line := range strings.Lines(text) {
		if rest, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(rest), 64)
			s.must(err)
			return value
		}
	}
	return math.NaN()
}

// monitored is a broker with every metric, and a group whose name needs quoting.
func monitored(t *testing.T) *site {
	s := embed(t, embedded.Config{Metrics: anyPort})
	s.create("t", weir.Capacity(100))
	s.produce("t", 0, 100, 50)
	s.must(s.Consume(s.ctx, `a "b" \`, []string{"t"}, func(context.Context, weir.Message) error { return nil }, weir.Limit(10)))
	s.produce("t", 100, 30, 50)
	_, scheduleErr := s.Schedule(s.ctx, "t", weir.After(time.Hour), make([]weir.Record, 3)...)
	s.must(scheduleErr)
	s.must(s.AlterGroup(s.ctx, "workers", weir.GroupChanges{Topic: "t"}))
	if s.DeleteTopic(s.ctx, "missing") == nil {
		t.Fatal("deleted a missing topic")
	}
	return s
}

func TestMetricsSayWhatHappened(t *testing.T) {
	s := monitored(t)
	const partition, group = `{partition="0",topic="t"}`, `{group="a \"b\" \\"`
	const progress = group + `,partition="0",topic="t"}`
	for series, want := range map[string]float64{
		"weir_records_in_total" + partition:                                      130,
		"weir_bytes_in_total" + partition:                                        2*42 + 130*51,
		"weir_log_start_offset" + partition:                                      30,
		"weir_log_end_offset" + partition:                                        130,
		"weir_group_lag_records" + progress:                                      100,
		"weir_group_missed_records_total" + progress:                             20,
		`weir_scheduled_records{topic="t"}`:                                      3,
		"weir_produce_duration_seconds_count":                                    2,
		"weir_damaged_partitions":                                                0,
		"weir_healthy":                                                           1,
		`weir_request_errors_total{code="unknown_topic",request="delete_topic"}`: 1,
	} {
		if got := s.metric(series); got != want {
			t.Errorf("%s = %v, want %v", series, got, want)
		}
	}
	for series, least := range map[string]float64{
		"weir_records_out_total" + partition: 100, "weir_bytes_out_total" + partition: 5100, "weir_log_bytes" + partition: 5100,
		"weir_group_lag_seconds" + progress: 0.001, "weir_group_rebalances_total" + group + "}": 1,
		"weir_fsync_duration_seconds_count": 2, "weir_disk_free_bytes": 1, "weir_connections": 1, "go_goroutines": 1,
	} {
		s.eventually(series+" rose", func() bool { return s.metric(series) >= least })
	}
	s.eventually("the member left", func() bool { return s.metric("weir_group_members"+group+"}") == 0 })

	s.must(s.DeleteTopic(s.ctx, "t"))
	if _, text := s.get("/metrics"); strings.Contains(text, "topic=") || strings.Contains(text, "group=") {
		t.Errorf("a deleted topic left series behind:\n%s", text)
	}
}

func TestPromtoolAcceptsTheMetrics(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs promtool, from Debian's prometheus package")
	}
	s := monitored(t)
	_, text := s.get("/metrics")
	check := exec.CommandContext(s.ctx, "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(text)
	if out, err := check.CombinedOutput(); err != nil || !strings.Contains(text, "weir_") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestDocsAndAlertsNameRealMetrics(t *testing.T) {
	s := monitored(t)
	_, text := s.get("/metrics")
	docs, alerts := repositoryFile(t, "docs/operations.md"), repositoryFile(t, "deploy/alerts.yml")
	for _, m := range regexp.MustCompile(`# TYPE (weir_\w+)`).FindAllStringSubmatch(text, -1) {
		if !strings.Contains(docs, "`"+m[1]+"`") {
			t.Errorf("docs/operations.md lacks %s", m[1])
		}
	}
	for _, name := range regexp.MustCompile(`weir_[a-z]\w+`).FindAllString(docs+alerts, -1) {
		if strings.HasPrefix(name, "weir_cluster_") { // one machine has none, so package metrics checks them
			continue
		}
		if !strings.Contains(text, "\n"+name+" ") && !strings.Contains(text, "\n"+name+"{") && !strings.Contains(text, "TYPE "+name+" ") {
			t.Errorf("there is no metric %s", name)
		}
	}
	for _, m := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(alerts, -1) {
		if !strings.Contains(docs, "`"+m[1]+"`") {
			t.Errorf("docs/operations.md does not say what to do about %s", m[1])
		}
	}
}

func (s *site) unhealthy(cause string) {
	s.Helper()
	status, body := s.get("/healthz")
	problems, err := s.Health(s.ctx)
	s.must(err)
	if status != http.StatusServiceUnavailable || !strings.Contains(body, cause) || len(problems) == 0 || s.metric("weir_healthy") != 0 {
		s.Errorf("/healthz said %d %q, and the broker %q; want %q", status, body, problems, cause)
	}
}

func TestHealth(t *testing.T) {
	s := embed(t, embedded.Config{Metrics: anyPort})
	s.produce("t", 0, 10, 10)
	if status, body := s.get("/healthz"); status != http.StatusOK || body != "ok\n" {
		t.Errorf("/healthz said %d %q", status, body)
	}
	s.must(s.stop())

	s = embed(t, embedded.Config{Dir: s.dir, Metrics: anyPort, MinFree: 1 << 60})
	s.unhealthy("disk full")
	s.must(s.stop())

	segments, err := filepath.Glob(filepath.Join(s.dir, "topics", "*", "0", "*.log"))
	s.must(err)
	s.must(os.Truncate(segments[0], 50))
	s = embed(t, embedded.Config{Dir: s.dir, Metrics: anyPort})
	s.unhealthy("offsets 0 to 9")
	if s.metric("weir_damaged_partitions") != 1 {
		t.Error("the damaged partition is not counted")
	}
}

func TestMetricsAddressBoundsItsConnections(t *testing.T) {
	s := embed(t, embedded.Config{Metrics: anyPort})
	var conns []bare.Conn
	for range limits.MetricsConnections {
		c, err := bare.Dial(s.whole.MetricsAddr())
		s.must(err)
		s.write(c, []byte("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")) // and it is kept alive
		conns = append(conns, c)
	}
	over, err := bare.Dial(s.whole.MetricsAddr())
	s.must(err)
	conns = append(conns, over)
	if got, err := io.ReadAll(over); err != nil || !regexp.MustCompile(`(?s)^HTTP/1.1 503 .*limit of 64 connections`).Match(got) {
		t.Errorf("one over the limit got %q, %v", got, err)
	}
	for _, c := range conns {
		s.must(c.Close())
	}
	s.eventually("it answered again", func() bool {
		status, _ := s.get("/healthz")
		return status == http.StatusOK
	})
}
