package sim

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	sweepSteps = 30
	aftermath  = 5 // steps that are run after the fault, all of which must work
)

// needRoom are the operations that a full disk can refuse.
var needRoom = []simfs.Kind{simfs.Create, simfs.Mkdir, simfs.Rename, simfs.Write, simfs.Sync}

// sweep runs a workload once for each of its file operations, with that one
// failing: with an I/O error, and if it needs room, again with a full disk.
// It then does the same with faults that last (shortage.go and harm.go).
func (s *simulation) sweep() {
	s.sweepFailures()
	s.sweepShortages()
	s.sweepHarms()
}

// runWith runs the sweep's workload with a fault, and returns the operation at which that struck, if any.
func (s *simulation) runWith(f *fault) simfs.Op {
	w := s.newWorld(moment{disk: simfs.New(), model: newModel()}, s.seed)
	w.fault = f
	w.live(sweepSteps)
	return f.struck()
}

func (s *simulation) sweepFailures() {
	try := func(n int, err error) simfs.Op {
		op := s.runWith(&fault{left: n, err: err})
		if op.Kind != "" {
			s.result.FailedOperations++
		}
		return op
	}
	for n := 1; !s.stopped(); n += 1 + s.skip {
		op := try(n, syscall.EIO)
		if op.Kind == "" {
			return
		}
		if slices.Contains(needRoom, op.Kind) && !s.stopped() {
			try(n, syscall.ENOSPC)
		}
	}
}

// A fault fails one operation, or begins a shortage just before it. A nil fault fails none.
type fault struct {
	err      error
	shortage *shortage // in place of err
	linger   func()    // if not nil, it holds up the goroutine whose operation has failed
	handled  bool
	since    int  // steps since then
	unseen   bool // it struck the present broker, and no step has had its error

	mu   sync.Mutex // guards the rest
	left int
	op   simfs.Op
}

func (f *fault) intercept(disk *simfs.FS, op simfs.Op) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left--
	if f.left != 0 {
		return nil
	}
	f.op = op
	if f.shortage != nil {
		f.shortage.begin(disk)
	}
	return f.err
}

func (f *fault) struck() simfs.Op {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.op
}

// pending reports whether the fault has struck and afterFault is yet to be called.
func (f *fault) pending() bool { return f != nil && !f.handled && f.struck().Kind != "" }

// showsLate reports whether err is the first sign of a fault that struck in an earlier step.
// No step waits for background work, so the broker may stop only during a later one. And a
// later request may have joined the batches that a segment's failure refuses.
func (f *fault) showsLate(err error) bool {
	if f == nil || !f.unseen {
		return false
	}
	inSegment := strings.Contains(f.struck().Path, commitlog.SegmentSuffix)
	return isStopping(err) || inSegment && f.explains(err)
}

// explains goes by the words, since an error for a client keeps only the text of its cause.
func (f *fault) explains(err error) bool {
	return err != nil && (isStopping(err) || strings.Contains(err.Error(), f.err.Error()))
}

// isStopping reports whether a broker has answered that it is about to stop.
func isStopping(err error) bool {
	return errcode.Is(err, errcode.SyncFailed) || errcode.Is(err, errcode.Unavailable)
}

// over is called before each step, and reports whether enough have followed the fault.
func (f *fault) over() bool {
	if f == nil || !f.handled {
		return false
	}
	f.since++
	return f.since > aftermath
}

// afterFault follows the step in which the fault struck or showed late, which returned
// err. The broker must either work on as before, or stop and say so; after a failed
// sync it must stop. A new one then starts, on the same page cache.
func (w *world) afterFault(err error) {
	if w.fault.shortage != nil {
		w.afterShortage(err)
		return
	}
	op := w.fault.struck()
	if !w.fault.handled {
		w.update(func() { w.story = tell(w.story, fmt.Sprintf("%v fails with %q", op, w.fault.err)) })
	}
	mustStop := op.Kind == simfs.Sync || op.Kind == simfs.SyncDir || isStopping(err)
	if w.broker != nil && mustStop {
		select {
		case <-w.broker.Done():
		case <-time.After(patience):
			w.complain("the broker has not stopped")
		}
	}
	w.checkCrashes(w.now("soon after"))
	// Settings that could not be read are rightly reported, until the next start.
	unreadable := func(t *broker.Topic) bool { return t.Damage != nil }
	if w.broker != nil && (w.broker.Err() != nil || slices.ContainsFunc(w.broker.Topics(), unreadable)) {
		w.stop()
	}
	w.fault.handled, w.fault.since = true, 0
	w.fault.unseen = w.broker != nil && !w.fault.explains(err)
	if w.broker == nil {
		w.start()
	} else if err != nil {
		w.judge("reading", w.checkLive())
	}
}

// checkCrashes checks a kill and a power cut, and lets the world go on without either.
func (w *world) checkCrashes(m moment) {
	for _, power := range []bool{false, true} {
		if w.sound() {
			w.sim.newWorld(m.crash(power, w.rand), 0).live(0)
		}
	}
}
