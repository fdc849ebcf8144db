package jobsim

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/crash/explain"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	dataDir  = "/data"
	patience = time.Minute // for what should take microseconds
	roomy    = 1 << 50
)

// A moment is a disk, and what had been promised before it next changed.
type moment struct {
	disk   *simfs.FS
	ledger *jobcheck.Ledger
	time   time.Duration
	story  string        // the faults so far
	trail  explain.Trail // every event so far
	when   string
}

// crash returns what the next broker finds, and what it must honour.
func (m moment) crash(power bool, r *rand.Rand) moment {
	after := moment{ledger: m.ledger.Fork(), time: m.time}
	after.ledger.Crashed(power)
	if !power {
		after.disk, after.story = m.disk.Kill(), tell(m.story, "kill "+m.when)
		after.trail = m.trail.WithKill(m.when)
		return after
	}
	seed := r.Uint64()
	if r.IntN(3) == 0 {
		seed = 0 // keeps nothing that was not synced
	}
	after.disk, after.story = m.disk.PowerCut(seed), tell(m.story, "power cut "+m.when)
	after.trail = m.trail.WithPowerCut(m.when, m.disk, seed)
	return after
}

func tell(story, next string) string {
	if story == "" {
		return next
	}
	return story + "; then " + next
}

// A world is a disk, the brokers that run on it one after another, and their clients.
type world struct {
	*trial
	rand      *rand.Rand
	recording bool   // moments
	fault     *fault // or nil
	fullFor   int    // steps for which the disk stays full
	steps     map[string]int
	recorder  explain.Recorder

	disk   *simfs.FS
	image  *simfs.FS // as the present broker found it
	broker *broker.Broker
	clock  clock
	ledger *jobcheck.Ledger
	crew

	mu      sync.Mutex // guards the rest against the broker's goroutines
	story   string
	doing   string // the present step
	latest  moment // its ledger is not yet final
	moments []moment
}

func (t *trial) newWorld(from moment, seed uint64) *world {
	w := &world{
		trial: t, rand: rand.New(rand.NewPCG(seed, 1)), steps: map[string]int{},
		disk: from.disk, image: from.disk.Kill(), ledger: from.ledger, story: from.story,
	}
	w.clock.Store(int64(from.time))
	w.recorder.Resume(from.trail)
	return w
}

func (w *world) sound() bool { return len(w.ledger.Problems()) == 0 && !w.stopped() }

func (w *world) narrate(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.story = tell(w.story, event)
}

// live starts a broker, runs some steps, drains the queue and stops the broker.
func (w *world) live(steps int) {
	w.insist(step{name: "start", do: (*world).start})
	for i := 0; i < steps && w.sound() && !w.fault.over(); i++ {
		w.attempt(w.chooseStep())
	}
	if w.fullFor > 0 { // the broker finds the room only at its next try
		w.mend()
	}
	w.insist(step{name: "drain", do: (*world).drain})
	trail := w.recorder.Trail()
	failedEarlier := !w.sound()
	w.stop()
	if !failedEarlier {
		trail = w.recorder.Trail()
	}
	w.record(nil, "")
	if len(w.ledger.Problems()) > 0 && !w.stopped() {
		w.fail(w, trail)
	}
}

// insist takes a step until it works, or a promise is broken.
func (w *world) insist(s step) {
	for w.sound() && !w.attempt(s) {
	}
}

// attempt takes a step, and reports whether it worked. Only a fault or a full disk excuses an error.
func (w *world) attempt(s step) bool {
	w.mu.Lock()
	w.doing = s.name
	w.mu.Unlock()
	full, limit := w.fullFor > 0, patience
	if full { // a confirmation waits until there is room
		limit = 20 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(w.ctx, limit)
	defer cancel()
	if w.broker != nil { // or else the step starts one, which open records
		w.recorder.Client("step %s", s.name)
	}
	err := s.do(w, ctx)
	w.recorder.Outcome(s.name, err)
	switch {
	case w.fault.pending():
		w.afterFault()
	case err != nil && !full && !w.faultExcuses(err):
		w.ledger.Violate(jobcheck.BrokerWorks, "%s: %v", s.name, err)
	case err != nil || w.fullFor == 1:
		w.mend()
	case full:
		w.fullFor--
	}
	if err == nil {
		w.steps[s.name]++
	}
	return err == nil
}

// open opens a broker in which everything is small, so that a short workload rolls, snapshots and turns the journal over.
func (w *world) open() (err error) {
	w.image = w.disk.Kill()
	if w.recording {
		w.disk.Observe(func(op simfs.Op, after *simfs.FS) {
			w.record(after, "after "+op.String())
			w.recorder.Op(op)
		})
	}
	w.disk.Intercept(w.intercept)
	w.broker, err = broker.Open(broker.Config{
		Dir: dataDir, FS: w.disk, Clock: &w.clock, Logger: w.recorder.Start(),
		Limits: limits.Limits{JournalBytes: 6000, SnapshotBytes: 48, ReserveBytes: 2048, MinFree: 1, Pending: w.plan.rules.MaxPending},
	})
	return err
}

// start opens a broker, on a disk that may be full, and audits it.
func (w *world) start(ctx context.Context) error {
	if w.broker == nil {
		if err := w.open(); err != nil {
			return err
		}
	}
	w.makeRoom()
	if err := w.arrange(ctx); err != nil {
		return err
	}
	_, err := w.audit()
	return err
}

// intercept comes before each of the broker's file operations.
func (w *world) intercept(op simfs.Op) error {
	if w.recording && op.Kind == simfs.Sync {
		runtime.Gosched() // so that other goroutines' operations fall within it
	}
	if !w.recording { // or else the observer does, once the last moment has ended
		w.recorder.Op(op)
	}
	if w.fault == nil {
		return nil
	}
	err := w.fault.intercept(op)
	if err != nil {
		w.recorder.Fault("%v fails with %q", op, err)
	}
	return err
}

// record ends the latest moment and begins one with this disk, if there is one.
// An answer that arrives between two changes binds the first of them, since the
// crash could come just before the second.
func (w *world) record(disk *simfs.FS, when string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest.disk != nil {
		w.latest.ledger, w.latest.time = w.ledger.Fork(), w.clock.Mono()
		w.latest.trail = w.recorder.Trail()
		w.moments = append(w.moments, w.latest)
	}
	w.latest = moment{disk: disk, story: w.story, when: when + " in step " + w.doing}
}

// stop closes the broker cleanly.
func (w *world) stop() {
	if w.broker == nil {
		return
	}
	w.ledger.Stopping()
	err := w.broker.Close()
	if err != nil && w.fullFor == 0 && !w.fault.pending() && !w.faultExcuses(err) {
		w.ledger.Violate(jobcheck.BrokerWorks, "stopping: %v", err)
	}
	if open := w.disk.OpenFiles(); open > 0 {
		w.ledger.Violate(jobcheck.BrokerWorks, "%d files are still open after the broker has stopped", open)
	}
	w.broker = nil
	w.forgetWorkers()
}

// now is the present moment. Nothing that was promised after the disk was copied is in its ledger.
func (w *world) now(when string) moment {
	m := moment{ledger: w.ledger.Fork(), time: w.clock.Mono(), story: w.story, trail: w.recorder.Trail(), when: when}
	m.disk = w.disk.Kill()
	return m
}

// checkCrashes checks a kill and a power cut, and lets the world go on without either.
func (w *world) checkCrashes(m moment) {
	for _, power := range []bool{false, true} {
		if w.sound() {
			w.newWorld(m.crash(power, w.rand), 0).live(0)
		}
	}
}

// clock is simulated time, which moves only when a step moves it.
type clock struct{ atomic.Int64 }

func (c *clock) Mono() time.Duration { return time.Duration(c.Load()) }

func (c *clock) Wall() int64 {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(c.Mono()).UnixMilli()
}
