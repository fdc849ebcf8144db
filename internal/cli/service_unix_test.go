//go:build unix

package cli

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/test/testport"
)

// serving is a site whose broker has these flags, and metrics.
func serving(t *testing.T, dir string, flags ...string) *site {
	b, err := startBroker(dir, testport.Next(), append(flags, "--metrics", "127.0.0.1:0")...)
	check(t, err)
	t.Cleanup(b.kill)
	return &site{t: t, dir: dir, broker: b}
}

func (s *site) get(path string) (status int, body string) {
	response, err := http.Get("http://" + s.broker.metrics + path)
	check(s.t, err)
	text, err := io.ReadAll(response.Body)
	check(s.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(text)
}

func (s *site) metric(name string) float64 {
	_, text := s.get("/metrics")
	_, rest, _ := strings.Cut(text, "\n"+name+" ")
	number, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(number, 64)
	check(s.t, err)
	return value
}

// brokerLoggingToAPipe starts a broker, and reads its log only as far as "ready".
func brokerLoggingToAPipe(t *testing.T) (*site, *bufio.Scanner) {
	r, w := pipe(t)
	cmd := exec.Command("weir", "serve", "--data", "data", "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0")
	cmd.Dir, cmd.Stderr = t.TempDir(), w
	p, err := startProcess(cmd)
	check(t, errors.Join(err, w.Close()))
	t.Cleanup(p.kill)
	log := bufio.NewScanner(r)
	for log.Scan() {
		if ready := readyLine.FindStringSubmatch(log.Text()); ready != nil {
			return &site{t: t, dir: cmd.Dir, broker: &brokerProcess{process: p, addr: ready[1], metrics: ready[2]}}, log
		}
	}
	t.Fatalf("the broker did not start: %v", log.Err())
	return nil, nil
}

// overflowLog has the broker refuse connections, each with a warning, until it drops lines.
func (s *site) overflowLog() {
	await(s.t, "lines to be dropped", func() bool {
		for range 200 {
			c, err := net.Dial("tcp", s.broker.addr)
			check(s.t, err)
			check(s.t, c.SetDeadline(time.Now().Add(patience)))
			_, err = io.WriteString(c, "not a hello")
			_, readErr := io.Copy(io.Discard, c)
			check(s.t, errors.Join(err, readErr, c.Close()))
		}
		return s.metric("weir_log_lines_dropped_total") > 0
	})
}

func TestNobodyReadsTheLog(t *testing.T) {
	t.Parallel()
	s, _ := brokerLoggingToAPipe(t)
	s.overflowLog()
	s.run("one\n", "produce", "new")
	if got := s.run("", "consume", "new", "-g", "g", "-e"); got != "one\n" {
		t.Errorf("consumed %q", got)
	}
	check(t, s.broker.stop())
}

func TestTheLogSaysHowManyLinesItDropped(t *testing.T) {
	t.Parallel()
	s, log := brokerLoggingToAPipe(t)
	s.overflowLog()
	want := "lines=" + strconv.Itoa(int(s.metric("weir_log_lines_dropped_total")))
	for log.Scan() && !strings.Contains(log.Text(), "dropped lines") {
	}
	if !strings.HasSuffix(log.Text(), want) {
		t.Errorf("the log says %q, want %s", log.Text(), want)
	}
}

// Go ends after SIGQUIT as it does after a panic or a fatal error, so the broker needs no switch to cause one.
func TestTheUnitRestartsAPanicButNotAWrongSetting(t *testing.T) {
	t.Parallel()
	unit := deployed(t, "deploy/weir.service")
	final := strings.Fields(regexp.MustCompile(`(?m)^RestartPreventExitStatus=(.*)$`).FindStringSubmatch(unit)[1])
	restarted := func(p *process) bool {
		return p.wait() != nil && strings.Contains(unit, "\nRestart=on-failure\n") && !slices.Contains(final, strconv.Itoa(p.cmd.ProcessState.ExitCode()))
	}
	s := newSite(t)
	check(t, s.broker.cmd.Process.Signal(syscall.SIGQUIT))
	if !restarted(s.broker.process) || !strings.Contains(s.broker.stderr.String(), "goroutine ") {
		t.Errorf("after a panic, %v", s.broker.cmd.ProcessState)
	}
	wrong, err := startProcess(exec.Command("weir", "serve", "--max-groups", "0"))
	check(t, err)
	if restarted(wrong) {
		t.Errorf("after a wrong setting, %v", wrong.cmd.ProcessState)
	}
}

func TestTheBrokerCarriesOnAfterSIGHUP(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	check(t, s.broker.cmd.Process.Signal(syscall.SIGHUP))
	await(t, "the signal to arrive", func() bool { return strings.Contains(s.broker.stderr.String(), "SIGHUP") || !s.broker.running() })
	s.run("", "health")
	check(t, s.broker.stop())
}

func TestAWorkerFollowsItsRotatedTokenFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	token := func(args ...string) []byte {
		cmd := exec.Command("weir", append(append([]string{"token"}, args...), "--tokens", "tokens")...)
		cmd.Dir = dir
		out, err := cmd.Output()
		check(t, err)
		return out
	}
	deploy := func(name string) {
		check(t, os.WriteFile(filepath.Join(dir, "token"), token("create", name, "--rights", "admin"), 0o600))
	}
	deploy("old")
	s := serving(t, dir, "--tokens", "tokens")
	s.run("one\n", "produce", "t", "--token-file", "token")
	worker := s.start(nil, nil, "consume", "t", "-g", "g", "--token-file", "token")
	await(t, "the first record", func() bool { return worker.stdout.String() != "" })

	const rebalances = `weir_group_rebalances_total{group="g"}`
	before := s.metric(rebalances)
	deploy("new")
	token("revoke", "old")
	await(t, "the worker to lose its connection", func() bool { return s.metric(rebalances) != before })
	s.run("two\n", "produce", "t", "--token-file", "token")
	await(t, "the second record", func() bool { return !worker.running() || strings.HasSuffix(worker.stdout.String(), "two\n") })
	check(t, worker.stop())
}

func TestACertificateThatIsOutOfDate(t *testing.T) {
	t.Parallel()
	dir, now := t.TempDir(), time.Now().Truncate(time.Second)
	write := func(from, until time.Duration) {
		accesstest.WriteDatedCertificate(t, filepath.Join(dir, "cert"), filepath.Join(dir, "key"), now.Add(from), now.Add(until))
	}
	write(-2*time.Hour, -time.Hour)
	s := serving(t, dir, "--tls-cert", "cert", "--tls-key", "key")
	wantHealth := func(wantStatus int, words string) {
		t.Helper()
		if status, body := s.get("/healthz"); status != wantStatus || !strings.Contains(body, words) {
			t.Errorf("/healthz said %d %q, want %q", status, body, words)
		}
	}
	wantHealth(http.StatusServiceUnavailable, "certificate expired")
	if got := s.metric("weir_tls_certificate_expiry_timestamp_seconds"); int64(got) != now.Add(-time.Hour).Unix() {
		t.Errorf("the metric is %v", got)
	}
	if err := s.start(nil, nil, "health", "--tls-ca", "cert").wait(); err == nil || !strings.Contains(err.Error(), "Renew the broker's certificate") {
		t.Errorf("a client was told %v", err)
	}
	if log := s.broker.stderr.String(); strings.Count(log, `level=ERROR msg="the TLS certificate expired`) != 1 {
		t.Errorf("want the expiry logged once:\n%s", log)
	}
	write(time.Hour, 2*time.Hour)
	wantHealth(http.StatusServiceUnavailable, "not valid until")
	write(-time.Hour, time.Hour)
	wantHealth(http.StatusOK, "ok")
	s.run("", "health", "--tls-ca", "cert")
}
