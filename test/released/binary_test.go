package released

import (
	"os"
	"runtime"
	"sync"
	"testing"
)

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

// buildRelease builds the released `weir` once for all the tests.
var buildRelease = sync.OnceValues(func() (string, error) { return Build(buildDir) })

// releasedBinary returns the path of the released `weir`.
func releasedBinary(t *testing.T) string {
	t.Helper()
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("builds the released binary, with a shell; left out by -short")
	}
	if err := CanBuild(t.Context()); err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	path, err := buildRelease()
	check(t, err)
	return path
}
