//go:build unix

package released

import (
	"os/exec"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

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
