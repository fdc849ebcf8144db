package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/test/testport"
)

var groupRecords = flag.Int("records", 100_000, "records in TestGroupsSurviveKills")

// site is a broker that a test can restart, and the commands it runs against it.
type site struct {
	t      *testing.T
	dir    string
	broker *brokerProcess
}

func newSite(t *testing.T) *site {
	t.Helper()
	needUnix(t)
	s := &site{t: t, dir: t.TempDir()}
	s.serve(testport.Next())
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !eventually(condition) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func (s *site) serve(listen string) {
	s.t.Helper()
	b, err := startBroker(s.dir, listen)
	check(s.t, err)
	s.t.Cleanup(b.kill)
	s.broker = b
}

func (s *site) killAndRestart() {
	s.t.Helper()
	s.broker.kill()
	s.serve(s.broker.addr)
}

// start runs weir in the background. With a nil stdout, the process captures it.
func (s *site) start(stdin io.Reader, stdout io.Writer, args ...string) *process {
	s.t.Helper()
	cmd := exec.Command("weir", append(args, "--broker", s.broker.addr)...)
	cmd.Dir, cmd.Stdin, cmd.Stdout = s.dir, stdin, stdout
	p, err := startProcess(cmd)
	check(s.t, err)
	s.t.Cleanup(p.kill)
	return p
}

// run wants exit code 0, and returns stdout.
func (s *site) run(stdin string, args ...string) string {
	s.t.Helper()
	p := s.start(strings.NewReader(stdin), nil, args...)
	check(s.t, p.wait())
	return p.stdout.String()
}

// progress returns how many of a group's partitions each member owns, and its commits' sum.
func (s *site) progress(group string) (owned map[string]int, committed int64) {
	s.t.Helper()
	var g groupJSON
	check(s.t, json.Unmarshal([]byte(s.run("", "group", "describe", group, "--format", "json")), &g))
	owned = map[string]int{}
	for _, p := range g.Partitions {
		if p.Owner != "" {
			owned[p.Owner]++
		}
		if p.Committed != nil {
			committed += *p.Committed
		}
	}
	return owned, committed
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	check(t, r.SetReadDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func TestRealTextComesBackAfterAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	root, err := exec.Command("go", "env", "GOROOT").Output()
	check(t, err)
	// A toolchain that the go command downloaded has no api directory.
	var files []string
	for _, pattern := range []string{"api/*.txt", "src/net/http/*.go"} {
		if len(files) == 0 {
			files, err = filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), pattern))
			check(t, err)
		}
	}
	var want bytes.Buffer
	for _, name := range files {
		text, err := os.ReadFile(name)
		check(t, err)
		for line := range bytes.SplitSeq(text, []byte("\n")) {
			if len(line) > 0 {
				fmt.Fprintf(&want, "%s\n", line)
			}
		}
	}
	if want.Len() < 1<<20 {
		t.Fatalf("only %d bytes of text in %s", want.Len(), root)
	}

	s.run("", append([]string{"produce", "text"}, files...)...)
	for _, when := range []string{"before", "after"} {
		if got := s.run("", "consume", "text", "-e"); got != want.String() {
			t.Errorf("%s the kill: got %d bytes that differ from the %d sent", when, len(got), want.Len())
		}
		s.killAndRestart()
	}
}

// TestGroupsSurviveKills runs at full size with -records 1000000.
func TestGroupsSurviveKills(t *testing.T) {
	t.Parallel()
	const keys = 1000
	s := newSite(t)
	s.run("", "topic", "create", "orders", "-p", "8")

	// A group's members append to one file, which so holds its records in order
	// of arrival. Those of billing, and the one of audit, follow the topic.
	var members []*process
	for _, group := range []string{"billing", "billing", "billing", "audit"} {
		out, err := os.OpenFile(filepath.Join(s.dir, group), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		check(t, err)
		s.run("", "group", "seek", group, "--topic", "orders", "--to", "start")
		members = append(members, s.start(nil, out, "consume", "orders", "-g", group, "-K", "="))
		check(t, out.Close())
	}
	await(t, "three members to share the partitions", func() bool {
		owned, _ := s.progress("billing")
		return len(owned) == 3
	})

	// The input is fed by hand, so that each fault falls while records flow.
	stdin, feed := pipe(t)
	producer := s.start(stdin, nil, "produce", "orders", "-K", "=")
	check(t, stdin.Close())
	w := bufio.NewWriter(feed)
	for i := range *groupRecords {
		_, err := fmt.Fprintf(w, "<k%d=%d>\n", i%keys, i)
		check(t, err)
		switch i {
		case *groupRecords / 3:
			await(t, "a first commit", func() bool {
				_, committed := s.progress("billing")
				return committed > 0
			})
		case *groupRecords / 2:
			members[0].kill()
		case *groupRecords * 3 / 4:
			s.killAndRestart()
		}
	}
	check(t, w.Flush())
	check(t, feed.Close())
	check(t, producer.wait())

	lagging := regexp.MustCompile(`"lag": [1-9]`)
	for _, group := range []string{"billing", "audit"} {
		await(t, group+" to catch up", func() bool {
			return !lagging.MatchString(s.run("", "group", "describe", group, "--format", "json"))
		})
	}
	for _, m := range members[1:] {
		check(t, m.stop())
	}
	for _, group := range []string{"billing", "audit"} {
		out, err := os.ReadFile(filepath.Join(s.dir, group))
		check(t, err)
		checkFirstArrivals(t, group, string(out), keys)
	}
}

// checkFirstArrivals wants every number, and those of each key in order but for repeats.
func checkFirstArrivals(t *testing.T, group, out string, keys int) {
	t.Helper()
	arrived, distinct, repeats := make([]int, keys), 0, 0
	for line := range strings.Lines(out) {
		// A kill can cut a write short, and the next line then follows the stump.
		key, value, _ := strings.Cut(line[strings.LastIndex(line, "<")+1:], "=")
		n, err := strconv.Atoi(strings.TrimSuffix(value, ">\n"))
		switch {
		case err != nil || key != fmt.Sprint("k", n%keys):
			t.Fatalf("%s: %q was never sent", group, line)
		case n/keys > arrived[n%keys]:
			t.Fatalf("%s: record %d came before record %d of the same key", group, n, n-keys)
		case n/keys < arrived[n%keys]:
			repeats++
		default:
			arrived[n%keys]++
			distinct++
		}
	}
	t.Logf("%s: %d records, %d repeats", group, distinct, repeats)
	if distinct != *groupRecords {
		t.Errorf("%s got %d of %d records", group, distinct, *groupRecords)
	}
}

func TestTypedLineIsSentAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	stdin, keyboard := pipe(t)
	p := s.start(stdin, nil, "produce", "chat", "--acks")
	for i, want := range []string{"0 0\n", "0 0\n0 1\n"} {
		_, err := fmt.Fprintln(keyboard, i)
		check(t, err)
		await(t, "an acknowledgement", func() bool { return p.stdout.String() == want })
	}
	if err := p.stop(); err == nil || !strings.Contains(err.Error(), "interrupted before the end of the input; 2 records acknowledged") {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestOnlyWhatWasWrittenIsCommitted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const records, line = 20_000, "a line of which a pipe holds only a few thousand\n"
	s.run(strings.Repeat(line, records), "produce", "t")

	t.Run("nobody reads the pipe", func(t *testing.T) {
		r, w := pipe(t)
		p := s.start(nil, w, "consume", "t", "-g", "stalled")
		check(t, w.Close())
		_, err := io.ReadFull(r, make([]byte, 3000*len(line)))
		check(t, err)
		check(t, p.stop())
		rest, err := io.ReadAll(r)
		check(t, err)
		written := int64(3000 + len(rest)/len(line))
		if _, committed := s.progress("stalled"); committed == 0 || committed > written || written == records {
			t.Errorf("committed %d, having written %d of %d", committed, written, records)
		}
	})
	t.Run("the pipe is closed", func(t *testing.T) {
		r, w := pipe(t)
		check(t, r.Close())
		check(t, s.start(nil, w, "consume", "t", "-g", "closed").wait())
		if _, committed := s.progress("closed"); committed != 0 {
			t.Errorf("committed %d", committed)
		}
	})
	t.Run("the pipe is closed under --exec", func(t *testing.T) {
		r, w := pipe(t)
		check(t, r.Close())
		check(t, s.start(nil, w, "consume", "t", "-g", "exec", "-n", "1", "--exec", "echo", "--attempts", "1", "--dead-letter", "dead").wait())
		if _, committed := s.progress("exec"); committed != 0 {
			t.Errorf("committed %d, so a good record became a dead letter", committed)
		}
		check(t, s.start(nil, w, "consume", "t", "--exec", "echo", "--attempts", "1").wait())
	})
}

func TestServeTellsSystemd(t *testing.T) {
	needUnix(t)
	t.Chdir(t.TempDir()) // a socket's path must be short
	systemd, err := net.ListenPacket("unixgram", "notify")
	check(t, err)
	defer func() { check(t, systemd.Close()) }()
	check(t, systemd.SetDeadline(time.Now().Add(patience)))
	t.Setenv("NOTIFY_SOCKET", "notify")

	b, err := startBroker(".", "127.0.0.1:0")
	check(t, err)
	check(t, b.stop())
	for _, want := range []string{"READY=1", "STOPPING=1"} {
		buf := make([]byte, 100)
		if n, _, err := systemd.ReadFrom(buf); err != nil || string(buf[:n]) != want {
			t.Errorf("got %q, %v; want %s", buf[:n], err, want)
		}
	}
}
