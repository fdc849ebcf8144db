package commitlog

import (
	"fmt"
	"testing"

	"github.com/weirmq/weir/internal/errcode"
)

// A purge first writes out the batches that are only in the journal, and passes on that step's refusal.
func TestARefusalForAFullDiskKeepsItsCode(t *testing.T) {
	cause := fmt.Errorf("writing out: %w", errcode.New(errcode.DiskFull, "disk full"))
	if err := WriteError(cause); !errcode.Is(err, errcode.DiskFull) {
		t.Fatalf("got %v, with the code %v", err, errcode.From(err).Code)
	}
}
