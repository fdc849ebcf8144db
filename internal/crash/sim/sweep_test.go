package sim

import (
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// On a busy machine, the background work that has met a failure may get no further until
// later steps have begun. That breaks no promise.
func TestSweepAllowsAFailureToShowLate(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs a workload several hundred times")
	}
	const lanes = 32 // so that the runs wait side by side
	var running sync.WaitGroup
	for lane := range lanes {
		running.Go(func() {
			s := &simulation{ctx: t.Context(), seed: 1, modes: []int64{settings.Fast}, mount: func(disk *simfs.FS) vfs.FS { return disk }}
			for n := 1 + lane; !s.stopped(); n += lanes {
				if op := s.runStarved(n); op.Kind == "" {
					break
				}
			}
			if s.err != nil || len(s.result.Failures) > 0 {
				t.Errorf("%+v, %v", s.result.Failures, s.err)
			}
		})
	}
	running.Wait()
}

// runStarved is runWith, except that background work begins within the step that asked
// for it, and is held up once its operation has failed.
func (s *simulation) runStarved(n int) simfs.Op {
	w := s.newWorld(moment{disk: simfs.New(), model: newModel()}, s.seed)
	w.fault = &fault{left: n, err: syscall.EIO, linger: func() { time.Sleep(100 * time.Millisecond) }}
	w.start()
	for i := 0; i < sweepSteps && w.sound() && !w.fault.over(); i++ {
		doing, err := w.act()
		time.Sleep(time.Millisecond)
		w.judge(doing, err)
	}
	w.finish()
	return w.fault.struck()
}
