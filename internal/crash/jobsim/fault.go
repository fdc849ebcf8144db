package jobsim

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// aftermath is how many steps are run after a fault.
const aftermath = 5

// needRoom are the operations that a full disk can refuse.
var needRoom = []simfs.Kind{simfs.Create, simfs.Mkdir, simfs.Rename, simfs.Write, simfs.Sync}

// failOne runs the workload again, with its nth file operation failing.
func (t *trial) failOne(n int) {
	if t.stopped() {
		return
	}
	w := t.newWorld(t.plan.beginning(), t.seed)
	w.fault = &fault{left: n, full: t.rand.IntN(2) == 0}
	w.live(workloadSteps)
	if w.fault.handled {
		t.update(func(r *Result) { r.FailedOperations++ })
	}
}

// A fault fails one operation. A nil fault fails none.
type fault struct {
	full    bool // it fails for lack of room, if it needs any
	handled bool
	victim  *broker.Broker // the one that it struck, once it is handled
	since   int            // steps since then

	mu   sync.Mutex // guards the rest
	left int
	op   simfs.Op
	err  error
}

func (f *fault) intercept(op simfs.Op) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left--
	if f.left != 0 {
		return nil
	}
	f.op, f.err = op, syscall.EIO
	if f.full && slices.Contains(needRoom, op.Kind) {
		f.err = syscall.ENOSPC
	}
	return f.err
}

// struck returns the operation that failed and its error, which is nil until then.
func (f *fault) struck() (simfs.Op, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.op, f.err
}

// pending reports whether the fault has struck and afterFault is yet to be called.
func (f *fault) pending() bool {
	if f == nil || f.handled {
		return false
	}
	_, err := f.struck()
	return err != nil
}

// faultExcuses reports whether err came from a broker that the fault has stopped. The fault may do
// so in the background, some steps later, and a request may hear of it just before the broker stops.
func (w *world) faultExcuses(err error) bool {
	if w.fault == nil || w.broker == nil || w.broker != w.fault.victim {
		return false
	}
	if errcode.Is(err, errcode.SyncFailed) || errcode.Is(err, errcode.Unavailable) {
		w.awaitStop()
	}
	return w.broker.Err() != nil
}

// over is called before each step, and reports whether enough have followed the fault.
func (f *fault) over() bool {
	if f == nil || !f.handled {
		return false
	}
	f.since++
	return f.since > aftermath
}

// afterFault follows the step in which the fault struck. The broker must either
// work on, or stop and say so. After a failed sync it must stop.
func (w *world) afterFault() {
	op, err := w.fault.struck()
	w.narrate(fmt.Sprintf("%v fails with %q in step %s", op, err, w.doing))
	if w.broker != nil && (op.Kind == simfs.Sync || op.Kind == simfs.SyncDir) {
		w.awaitStop()
	}
	w.fault.handled, w.fault.victim = true, w.broker
	w.checkCrashes(w.now("soon after"))
	w.mend()
}

func (w *world) awaitStop() {
	select {
	case <-w.broker.Done():
	case <-w.ctx.Done():
	case <-time.After(patience):
		w.ledger.Violate(jobcheck.BrokerWorks, "the broker has not stopped")
	}
}

// fill leaves the disk little or no room, for the next steps.
func (w *world) fill(context.Context) error {
	if w.fullFor == 0 {
		w.disk.SetCapacity(w.disk.Used() + pick[int64](w.rand, 0, 100, 3000))
		w.fullFor = 2 + w.rand.IntN(12)
	}
	return nil
}

func (w *world) makeRoom() {
	w.disk.SetCapacity(roomy)
	w.fullFor = 0
}

// mend does what an operator would after an error: it makes room, starts the broker
// again if that has stopped, and finishes the request that failed.
func (w *world) mend() {
	w.makeRoom()
	ctx, cancel := context.WithTimeout(w.ctx, patience)
	defer cancel()
	// Settings that could not be read are rightly reported, until the next start.
	unreadable := func(t *broker.Topic) bool { return t.Damage != nil }
	for w.sound() {
		if w.broker != nil && (w.broker.Err() != nil || slices.ContainsFunc(w.broker.Topics(), unreadable)) {
			w.stop()
		}
		err := w.start(ctx)
		switch {
		case w.fault.pending():
			w.afterFault()
			return
		case err == nil:
			return
		case !w.faultExcuses(err):
			w.ledger.Violate(jobcheck.BrokerWorks, "after the disk's trouble: %v", err)
		}
	}
}

// awaitQueues waits until all that the group has decided is on the disk. After a
// failed write, that takes until the broker's next try.
func (w *world) awaitQueues(ctx context.Context) error {
	for {
		err := w.broker.SyncQueues(ctx)
		if err == nil || ctx.Err() != nil || w.broker.Err() != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
