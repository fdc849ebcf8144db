//go:build unix

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
)

func TestRepairAsRootRefusesAnotherUsersFiles(t *testing.T) {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") == "true" {
			t.Fatal("needs root")
		}
		t.Skip("needs root")
	}
	dir := t.TempDir()
	b, err := broker.Open(broker.Config{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	format := filepath.Join(dir, datadir.FormatName)
	for _, err := range []error{b.Close(), os.Remove(format), os.Chown(filepath.Join(dir, datadir.TopicsName), 1234, 1234)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	cmd := newRootCommand()
	cmd.SetArgs([]string{"repair", "--data", dir, "--yes"})
	cmd.SetOut(new(strings.Builder))
	if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), "sudo -u '#1234'") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(format); err == nil {
		t.Error("root has written a file")
	}
}
