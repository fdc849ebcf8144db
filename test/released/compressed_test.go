//go:build unix

package released

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

func releasedClientReadsACompressedTopic(t *testing.T, released string) {
	dir := t.TempDir()
	b, err := embedded.Start(embedded.Config{Dir: dir, Logger: quiet})
	check(t, err)
	defer func() { check(t, b.Close()) }()
	c, err := weir.Dial(t.Context(), b.Addr())
	check(t, err)
	defer func() { check(t, c.Close()) }()

	_, err = c.CreateTopic(t.Context(), "readings", weir.Compression("zstd"), weir.SegmentBytes(4<<10))
	check(t, err)
	var want strings.Builder
	for i := range 50 {
		value := fmt.Sprintf("%0200d", i)
		_, err = c.Produce(t.Context(), "readings", weir.Record{Value: []byte(value)})
		check(t, err)
		want.WriteString(value + "\n")
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		plain, err := filepath.Glob(filepath.Join(dir, "topics", "*", "0", "*.log"))
		check(t, err)
		if len(plain) == 1 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("these segments are still plain: %v", plain)
		}
	}

	out, err := exec.CommandContext(t.Context(), released, "consume", "readings", "--broker", b.Addr(), "-g", "old", "-e").Output()
	check(t, err)
	if string(out) != want.String() {
		t.Fatalf("the released client printed %d bytes, want %d", len(out), want.Len())
	}
	check(t, exec.CommandContext(t.Context(), released, "topic", "describe", "readings", "--broker", b.Addr()).Run())
}
