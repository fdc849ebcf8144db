package broker

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestMakingATopicCountsAgainstTheBoundOnFsyncs(t *testing.T) {
	const stated, stalled = 16, 13 // the manual's bound, and how much of it busy partitions take
	cfg := benchConfig(simfs.New())
	cfg.Limits.Partitions = 100
	b := openBench(t, cfg, cfg.FS.(*simfs.FS))
	busy := b.topic("busy", stalled)

	var mu sync.Mutex
	var syncing, most int
	note := func(change int) int {
		mu.Lock()
		defer mu.Unlock()
		syncing += change
		most = max(most, syncing)
		return syncing
	}
	release := make(chan struct{})
	b.disk.Intercept(func(op simfs.Op) error {
		if op.Kind != simfs.Sync && op.Kind != simfs.SyncDir {
			return nil
		}
		note(1)
		defer note(-1)
		if strings.Contains(op.Path, "-busy.") && strings.HasSuffix(op.Path, ".log") {
			<-release
		}
		for range 200 { // so that as many overlap as the broker allows
			runtime.Gosched()
		}
		return nil
	})
	var producers sync.WaitGroup
	defer producers.Wait()
	defer close(release)
	for _, p := range busy {
		producers.Go(func() {
			if err := b.send(p, 1000); err != nil { // enough for an fsync of its own
				t.Error(err)
			}
		})
	}
	b.until("every busy partition is syncing", func() bool { return note(0) >= stalled })
	_, err := b.CreateTopic("new", setting(settings.Partitions, 40))
	succeeds(t, err)
	mu.Lock()
	defer mu.Unlock()
	if most > stated {
		t.Errorf("%d fsyncs were under way at once", most)
	}
}

func TestAChangeWaitsWhileThePartitionsHaveEverySlot(t *testing.T) {
	const slots = 15 // the manual's bound, less the journal's
	b := newBench(t, simfs.New())
	busy := b.topic("busy", slots)
	var stalled, ofTheChange atomic.Int64
	release := make(chan struct{})
	b.disk.Intercept(func(op simfs.Op) error {
		switch {
		case op.Kind != simfs.Sync:
		case strings.Contains(op.Path, "-new."):
			ofTheChange.Add(1)
		case strings.HasSuffix(op.Path, ".log"):
			stalled.Add(1)
			<-release
		}
		return nil
	})
	var clients sync.WaitGroup
	defer clients.Wait()
	defer close(release)
	for _, p := range busy {
		clients.Go(func() {
			if err := b.send(p, 1000); err != nil { // enough for an fsync of its own
				t.Error(err)
			}
		})
	}
	b.until("every busy partition is syncing", func() bool { return stalled.Load() >= slots })
	clients.Go(func() {
		if _, err := b.CreateTopic("new"); err != nil {
			t.Error(err)
		}
	})
	time.Sleep(50 * time.Millisecond) // nothing shows that the change is waiting
	if n := ofTheChange.Load(); n > 0 {
		t.Errorf("the change made %d fsyncs beyond the bound", n)
	}
}
