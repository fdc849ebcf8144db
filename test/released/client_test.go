//go:build unix

package released

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

const releasedCommit = "f99a90487b43eff6c8a670ee804c42f33a947353"

// releasedBinary builds the released `weir` from the repository's history.
func releasedBinary(t *testing.T) string {
	if testing.Short() {
		t.Skip("builds the released program; left out by -short")
	}
	dir := t.TempDir()
	archive := exec.Command("git", "archive", "--output", filepath.Join(dir, "source.tar"), releasedCommit)
	archive.Dir = "../.."
	if out, err := archive.CombinedOutput(); err != nil {
		if os.Getenv("CI") != "true" {
			t.Skipf("needs git and the repository's history: %v: %s", err, out)
		}
		t.Fatalf("%v: %s", err, out)
	}
	build := exec.Command("sh", "-ec", "tar -xf source.tar; go build -trimpath -buildvcs=false -o weir ./cmd/weir")
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return filepath.Join(dir, "weir")
}

func TestAScheduledRecordReachesTheReleasedClient(t *testing.T) {
	released := releasedBinary(t)
	b, err := embedded.Start(embedded.Config{Dir: t.TempDir(), Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()
	c, err := weir.Dial(t.Context(), b.Addr())
	check(t, err)
	defer func() { check(t, c.Close()) }()

	_, err = c.Schedule(t.Context(), "jobs", weir.After(time.Hour), weir.Record{Value: []byte("not yet")})
	check(t, err)
	_, err = c.Schedule(t.Context(), "jobs", weir.After(100*time.Millisecond), weir.Record{Key: []byte("k"), Value: []byte("due")})
	check(t, err)
	out, err := exec.CommandContext(t.Context(), released, "consume", "jobs", "--broker", b.Addr(), "-g", "old", "-K:", "-n", "1").Output()
	check(t, err)
	if string(out) != "k:due\n" {
		t.Fatalf("the released client printed %q", out)
	}
}
