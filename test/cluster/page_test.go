//go:build unix

package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/test/testport"
)

// The script of docs/cluster.md runs as it stands, but for its ports.
func TestThePagesTrialOnOneMachine(t *testing.T) {
	s := newSite(t)
	page, err := os.ReadFile("../../docs/cluster.md")
	s.must(err)
	_, script, _ := strings.Cut(string(page), "give each node its own ports:\n\n```sh\n")
	script, _, _ = strings.Cut(script, "```")
	ports := map[string]string{"127.0.0.1:7420": testport.Next()}
	script = regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(script, func(addr string) string {
		if ports[addr] == "" {
			ports[addr] = testport.Next()
		}
		return ports[addr]
	})

	shell := exec.CommandContext(s.ctx, "bash", "-ec", script+"wait")
	shell.Dir = s.root
	shell.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "WEIR_LISTEN="+ports["127.0.0.1:7420"], "WEIR_METRICS=off")
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	var notes strings.Builder
	shell.Stderr = &notes
	if out, err := shell.Output(); err != nil || string(out) != "hello\n" {
		t.Fatalf("the script printed %q: %v\n%s", out, err, &notes)
	}
}
