//go:build linux

package edge

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/test/testport"
)

// patience bounds each wait for something that should take a moment.
const patience = 2 * time.Minute

// standIns replace the commands that need root or a second machine. systemctl
// asks the test on descriptor 3, and reads the answer on 4.
const standIns = `
sudo() { if [[ $1 == -u ]]; then shift 2; fi; "$@"; }
useradd() { :; }
chown() { ls "${@:2}" >/dev/null; }
chgrp() { chown "$@"; }
scp() { cp "${@:1:$#-1}" "$PEER_HOME"; }
systemctl() {
	local problem
	echo "$*" >&3
	read -r problem <&4
	[[ -z $problem ]] || { echo "systemctl: $problem"; return 1; }
}
`

// A machine is a scratch directory that stands for a root file system, with loopback ports of its own.
type machine struct {
	t             *testing.T
	root          string
	addr, metrics string
	peer          *machine
	centre        *machine // which may be this one
	services      map[string]*service
	timers        []string // that are enabled
}

// newMachine makes a machine on which a release archive has been unpacked.
func newMachine(t *testing.T, binary string) *machine {
	m := &machine{t: t, root: t.TempDir(), addr: testport.Next(), metrics: testport.Next(), services: map[string]*service{}}
	for _, dir := range []string{"usr/local/bin", "etc/systemd/system", "var/lib", "home/release"} {
		must(t, os.MkdirAll(m.path(dir), 0o755))
	}
	must(t, os.Symlink(binary, m.path("home/release/weir")))
	must(t, os.CopyFS(m.path("home/release/deploy"), os.DirFS("../../deploy")))
	must(t, os.WriteFile(m.path("exported"), nil, 0o600))
	t.Cleanup(m.stopServices)
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

// environment moves Weir's default addresses to the machine's own.
func (m *machine) environment() []string {
	return []string{
		"PATH=" + m.path("usr/local/bin") + ":" + os.Getenv("PATH"), "HOME=" + m.path("home"), "PEER_HOME=" + m.peer.path("home"),
		"WEIR_LISTEN=" + m.addr, "WEIR_BROKER=" + m.addr, "WEIR_METRICS=" + m.metrics,
	}
}

var (
	absolutePath = regexp.MustCompile(`(^|[\s=<>"':])(/[a-z])`)
	realAddress  = regexp.MustCompile(`example\.com|0\.0\.0\.0|:74\d\d\b`)
)

// localize moves every absolute path under the machine's root, and every address to loopback.
func (m *machine) localize(text string) (string, error) {
	_, centrePort, _ := strings.Cut(m.centre.addr, ":")
	text = strings.NewReplacer(
		"centre.example.com:7420", "localhost:"+centrePort,
		"centre.example.com", "localhost",
		"box.example.com", "box",
		"0.0.0.0:7420", m.addr,
		"127.0.0.1:7421", m.metrics,
	).Replace(text)
	if left := realAddress.FindString(text); left != "" {
		return "", fmt.Errorf("the test cannot move the address with %q to loopback", left)
	}
	return absolutePath.ReplaceAllString(text, "${1}"+m.root+"${2}"), nil
}

// run runs a script in a shell that has the variables that earlier ones exported. It returns all that was printed.
func (m *machine) run(script string) string {
	m.t.Helper()
	local, err := m.localize(script)
	must(m.t, err)
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	whole := fmt.Sprintf("%s\nsource %q\n%s\nexport -p >%[2]q", standIns, m.path("exported"), local)
	shell := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", whole)
	shell.Dir = m.path("home/release")
	shell.Env = m.environment()
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	hangUp := m.serveSystemctl(shell)
	out, err := shell.CombinedOutput()
	if err := errors.Join(err, hangUp()); err != nil {
		m.t.Fatalf("%s\n%v:\n%s", script, err, out)
	}
	return string(out)
}

// serveSystemctl answers a shell's calls of systemctl, until hangUp is called.
func (m *machine) serveSystemctl(shell *exec.Cmd) (hangUp func() error) {
	requests, shellWrites, err := os.Pipe()
	must(m.t, err)
	shellReads, answers, err := os.Pipe()
	must(m.t, err)
	shell.ExtraFiles = []*os.File{shellWrites, shellReads}
	var serving sync.WaitGroup
	var failure error
	serving.Go(func() {
		for lines := bufio.NewScanner(requests); lines.Scan() && failure == nil; {
			problem := ""
			if err := m.systemctl(strings.Fields(lines.Text())); err != nil {
				problem = strings.ReplaceAll(err.Error(), "\n", "; ")
			}
			_, failure = fmt.Fprintln(answers, problem)
		}
	})
	return func() error {
		err := shellWrites.Close()
		serving.Wait()
		return errors.Join(err, failure, requests.Close(), shellReads.Close(), answers.Close())
	}
}

// await runs a script again and again, until it prints want.
func (m *machine) await(script, want string) {
	m.t.Helper()
	deadline := time.Now().Add(patience)
	for {
		got := m.run(script)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("%s\nstill prints %q, want %q", script, got, want)
		}
	}
}

// sortedLines is for records of several partitions, which come in no fixed order.
func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }
