package broker

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/access/accesstest"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestAStartSaysIfTheLastStopWasUnclean(t *testing.T) {
	warns := func(disk *simfs.FS) bool {
		var log accesstest.Log
		cfg := benchConfig(disk)
		cfg.Logger = log.Logger()
		succeeds(t, openBench(t, cfg, disk).Close())
		return strings.Contains(log.String(), "level="+slog.LevelWarn.String()+` msg="the last stop was unclean`)
	}
	b := newBench(t, simfs.New())
	killed, cut := b.disk.Kill(), b.disk.PowerCut(0)
	succeeds(t, b.Close())
	for _, c := range []struct {
		after string
		disk  *simfs.FS
		want  bool
	}{
		{"nothing", simfs.New(), false},
		{"a kill", killed, true},
		{"a kill and then a clean stop", killed, false},
		{"a power cut", cut, true},
		{"a clean stop and then a power cut", b.disk.PowerCut(0), false},
	} {
		if warns(c.disk) != c.want {
			t.Errorf("after %s, want a warning: %v", c.after, c.want)
		}
	}
}
