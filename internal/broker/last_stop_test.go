package broker

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"syscall"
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

func TestADiskThatFailsDuringAStopIsNamed(t *testing.T) {
	var log accesstest.Log
	disk := simfs.New()
	cfg := benchConfig(disk)
	cfg.Logger = log.Logger()
	opened, err := Open(cfg)
	succeeds(t, err)
	b := &bench{opened, t, disk}
	p := b.topic("orders", 1)[0]

	syncing := make(chan struct{})
	var once sync.Once
	disk.Intercept(func(op simfs.Op) (err error) {
		if op.Kind == simfs.Sync {
			once.Do(func() { close(syncing); <-b.Done(); err = syscall.EIO })
		}
		return err
	})
	answer := make(chan error, 1)
	go func() { answer <- b.send(p, 1) }()
	<-syncing
	if b.Close() == nil || <-answer == nil {
		t.Error("the stop or the produce succeeded")
	}
	if !errors.Is(b.Err(), syscall.EIO) || !strings.Contains(log.String(), "the disk failed") {
		t.Errorf("the cause is %v, and the log says %q", b.Err(), log.String())
	}
}
