//go:build unix

package httpapi

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// varying is what differs from one run of the page's commands to the next.
var varying = regexp.MustCompile(`"(time|append_time|lease)":"[^"]+"`)

func TestThePagesCommandsPrintWhatItShows(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("it needs curl")
	}
	s := start(t, setup{})
	page, err := os.ReadFile("../../docs/http.md")
	s.must(err)
	var script, want strings.Builder
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		for line := range strings.Lines(block[1]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script.WriteString(strings.ReplaceAll(command, "127.0.0.1:7480", s.addr))
			} else {
				want.WriteString(line)
			}
		}
	}
	if !strings.Contains(script.String(), s.addr) {
		t.Fatal("the page's commands would not reach this test's broker")
	}
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script.String())
	shell.Dir, shell.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")} // with no proxy
	got, err := shell.CombinedOutput()
	if err != nil || varying.ReplaceAllString(string(got), "$1") != varying.ReplaceAllString(want.String(), "$1") {
		t.Errorf("%v; got\n%swant\n%s", err, got, want.String())
	}
}
