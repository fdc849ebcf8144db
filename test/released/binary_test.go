package released

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

const releasedCommit = "f99a90487b43eff6c8a670ee804c42f33a947353"

// buildDir holds the release's source and binary until the last test has run.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	buildDir, err = os.MkdirTemp("", "weir-released-")
	if err != nil {
		panic(err)
	}
	m.Run()
	if err := os.RemoveAll(buildDir); err != nil {
		panic(err)
	}
}

// buildRelease builds the released `weir` from the repository's history, once for all the tests.
var buildRelease = sync.OnceValue(func() error {
	const script = `git archive "$1" | tar -x -C "$2"; cd "$2"; go build -trimpath -buildvcs=false -o weir ./cmd/weir`
	build := exec.Command("sh", "-ec", script, "sh", releasedCommit, buildDir)
	build.Dir = "../.."
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the release: %w\n%s", err, out)
	}
	return nil
})

// releasedBinary returns the path of the released `weir`.
func releasedBinary(t *testing.T) string {
	t.Helper()
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("builds the released binary, with a shell; left out by -short")
	}
	err := exec.CommandContext(t.Context(), "git", "cat-file", "-e", releasedCommit).Run()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs git, and a clone that has the release's commit: %v", err)
	}
	check(t, buildRelease())
	return filepath.Join(buildDir, "weir")
}
