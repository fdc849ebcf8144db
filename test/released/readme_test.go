//go:build unix

package released

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/test/testport"
)

// TestReadmeCommands runs the README's shell blocks as they are written. The
// environment moves the broker to a free port and a scratch directory.
func TestReadmeCommands(t *testing.T) {
	if testing.Short() {
		t.Skip("builds and runs three programs; left out by -short")
	}
	readme, err := os.ReadFile("../../README.md")
	check(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(readme), -1)
	if len(blocks) != 3 {
		t.Fatalf("the README has %d blocks of commands, and this test knows 3", len(blocks))
	}
	serve, test, _ := strings.Cut(blocks[0][1], "\n")
	if !strings.HasPrefix(test, "go test ./... ") { // which is what is running now
		t.Errorf("the test command is %q", test)
	}
	serve, _, _ = strings.Cut(serve, "#")
	for script, wants := range map[string][]string{
		serve + "&\n until go run ./cmd/weir health; do kill -0 $!; done": {"msg=ready"},
		blocks[1][1] + "wait $!": {"produced 3 records", "jam\n", "ship tea to ann\n", "ship milk to ann\n", "job 8 is done\n"},
		blocks[2][1]:             nil, // each of these checks itself, and exits 1 if it must
	} {
		out := shell(t, script)
		for _, want := range wants {
			if !strings.Contains(out, want) {
				t.Errorf("%s\nprinted no %q:\n%s", script, want, out)
			}
		}
	}
}

func shell(t *testing.T, script string) string {
	scratch, addr := t.TempDir(), testport.Next()
	out, err := os.Create(filepath.Join(scratch, "out"))
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()

	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "../..", out, out
	cmd.Env = append(os.Environ(), "GOBIN="+scratch, "PATH="+scratch+":"+os.Getenv("PATH"), "WEIR_METRICS=off",
		"WEIR_DATA="+filepath.Join(scratch, "data"), "WEIR_LISTEN="+addr, "WEIR_BROKER="+addr)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	ran := cmd.Wait()
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // whatever it left in the background; often nothing
	check(t, out.Close())
	printed, err := os.ReadFile(out.Name())
	check(t, err)
	if ran != nil {
		t.Errorf("%s\n%v:\n%s", script, ran, printed)
	}
	return string(printed)
}
