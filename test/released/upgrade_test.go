package released

import (
	"testing"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs"
)

func TestOnlyWritingRaisesTheFormat(t *testing.T) {
	dir := copyOfData(t)
	hasFormat := func(when string, want int) {
		t.Helper()
		version, err := datadir.ReadFormat(vfs.OS, dir)
		check(t, err)
		if version != want {
			t.Fatalf("%s, the format is %d; want %d", when, version, want)
		}
	}
	_, err := offline.Repair(vfs.OS, dir, nil)
	check(t, err)
	hasFormat("after a repair that had nothing to mend", 1)
	open(t, dir)
	hasFormat("once a broker has opened the directory", envelope.Version)
}
