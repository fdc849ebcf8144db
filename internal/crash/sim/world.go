package sim

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/explain"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

const (
	dataDir     = "/data"
	patience    = time.Minute // for what should take microseconds
	maxProblems = 10
	roomy       = 1 << 50
)

// A moment is a disk, and what had been promised before it next changed.
type moment struct {
	disk    *simfs.FS
	model   *model
	story   string        // the faults so far
	trail   explain.Trail // every event so far
	when    string
	full    bool
	archive []byte // if the disk is being restored from one
}

// crash returns what the next broker finds, and what it must honour.
func (m moment) crash(power bool, r *rand.Rand) moment {
	after := moment{model: m.model.clone(), full: m.full, archive: m.archive}
	if power {
		seed := r.Uint64()
		if r.IntN(5) == 0 {
			seed = 0 // keeps nothing that was not synced
		}
		after.disk, after.story = m.disk.PowerCut(seed), tell(m.story, "power cut "+m.when)
		after.trail = m.trail.WithPowerCut(m.when, m.disk, seed)
		after.model.eachPartition((*partition).powerCut)
	} else {
		after.disk, after.story = m.disk.Kill(), tell(m.story, "kill "+m.when)
		after.trail = m.trail.WithKill(m.when)
	}
	return after
}

func tell(story, next string) string {
	if story == "" {
		return next
	}
	return story + "; then " + next
}

// narrate adds a fault that lasts to the story.
func (w *world) narrate(fault string) {
	w.update(func() { w.story = tell(w.story, fault) })
	w.recorder.Fault("%s", fault)
}

// A world is a disk, the brokers that run on it one after another, and their clients.
type world struct {
	sim       *simulation
	counts    *Violations
	rand      *rand.Rand
	recording bool   // moments
	fault     *fault // or nil
	retries   bool   // what recovery has cut off
	gate      atomic.Pointer[gate]
	recorder  explain.Recorder

	disk    *simfs.FS
	archive []byte    // to finish restoring from, before the first broker starts
	image   *simfs.FS // as the present broker found it
	broker  *broker.Broker
	clock   clock

	mu           sync.Mutex // guards the rest against the broker's goroutines; never held while calling the broker
	model        *model
	story        string
	full         bool   // the disk has been given a capacity
	latest       moment // its model is not yet final
	moments      []moment
	acknowledged int
	problems     []string
	toProblem    explain.Trail // what led to the first of them
}

func (s *simulation) newWorld(from moment, seed uint64) *world {
	w := &world{
		sim: s, counts: &s.result.Violations, rand: rand.New(rand.NewPCG(seed, 1)),
		disk: from.disk, model: from.model, story: from.story, full: from.full, archive: from.archive,
	}
	w.recorder.Resume(from.trail)
	return w
}

func (w *world) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// problem needs mu.
func (w *world) problem(counter *int, n int, format string, args ...any) {
	*counter += n
	if len(w.problems) == 0 {
		w.toProblem = w.recorder.Trail()
	}
	if len(w.problems) < maxProblems {
		w.problems = append(w.problems, fmt.Sprintf("promise %d: ", w.counts.promise(counter))+fmt.Sprintf(format, args...))
	}
}

// promise gives the number, in docs/durability.md, of the promise whose breaches one of v's fields counts.
func (v *Violations) promise(counter *int) int {
	switch counter {
	case &v.Lost, &v.Altered, &v.NeverSent:
		return 1
	case &v.OffsetsChanged:
		return 2
	case &v.Reordered, &v.Duplicated, &v.CommitsBack:
		return 3
	}
	return 4
}

func (w *world) complain(format string, args ...any) {
	w.update(func() { w.problem(&w.counts.Other, 1, format, args...) })
}

func (w *world) sound() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.problems) == 0 && !w.sim.stopped()
}

// live starts a broker, checks it, runs some steps and stops it.
func (w *world) live(steps int) {
	w.start()
	if w.retries && w.sound() {
		w.retryLost()
	}
	for i := 0; i < steps && w.sound() && !w.fault.over(); i++ {
		w.step()
	}
	if w.fault != nil && w.sound() {
		w.checkCrashes(w.now("soon after"))
	}
	w.finish()
}

// finish stops the broker, and hands any problems to the simulation.
func (w *world) finish() {
	w.stop()
	if len(w.problems) > 0 && !w.sim.failed {
		w.sim.fail(w)
	}
}

// config makes everything small, so that a short workload rolls, snapshots, expires
// and turns the journal over.
func config(fsys vfs.FS, c *clock) broker.Config {
	return broker.Config{
		Dir: dataDir, FS: fsys, Clock: c, Logger: slog.New(slog.DiscardHandler),
		Limits: limits.Limits{JournalBytes: 1500, SnapshotBytes: 400, ReserveBytes: 2048, MinFree: 1},
	}
}

// start opens a broker and checks it. If the sweep's fault strikes meanwhile, it
// may take a second try.
func (w *world) start() {
	w.image = w.disk.Kill()
	w.clock.Store(int64(w.model.now))
	if w.archive != nil {
		w.expectNoError("restoring again", w.finishRestore())
	}
	w.update(func() { w.model.starts++ })
	if w.recording {
		w.disk.Observe(func(op simfs.Op, after *simfs.FS) {
			w.record(after, "after "+op.String())
			w.recorder.Op(op)
		})
	}
	disk := w.disk
	disk.Intercept(func(op simfs.Op) error { return w.intercept(disk, op) })
	w.update(func() { w.model.writesFailed = w.model.writesFailed || w.fault != nil })
	cfg := config(w.sim.mount(w.disk), &w.clock)
	cfg.Logger = w.recorder.Start()
	var err error
	if w.broker, err = broker.Open(cfg); err == nil {
		err = w.checkAll()
	}
	switch {
	case w.fault.pending():
		w.afterFault(err)
	case w.broker == nil:
		w.update(func() { w.problem(&w.counts.FailedStarts, 1, "%v", err) })
	case err != nil && !errcode.Is(err, errcode.Damaged):
		w.complain("reading: %v", err)
	}
	if w.broker != nil {
		w.checkHealth()
	}
}

// intercept comes before each of the broker's file operations.
func (w *world) intercept(disk *simfs.FS, op simfs.Op) error {
	g := w.gate.Load()
	switch {
	case g != nil && op.Kind == simfs.Sync && holdsBatches(op.Path):
		g.hold()
	case g != nil && op.Kind == simfs.Truncate: // a roll or an undo, which will wait for that sync
		g.open()
	case w.recording && op.Kind == simfs.Sync:
		runtime.Gosched() // so that other goroutines' operations fall within it
	}
	if !w.recording { // or else the observer does, once the last moment has ended
		w.recorder.Op(op)
	}
	if w.fault == nil {
		return nil
	}
	err := w.fault.intercept(disk, op)
	if err != nil {
		w.recorder.Fault("%v fails with %q", op, err)
		if w.fault.linger != nil {
			w.fault.linger()
		}
	}
	return err
}

// holdsBatches reports whether a file was opened as a segment, or as the journal's next file.
func holdsBatches(path string) bool {
	inJournal := filepath.Dir(path) == datadir.JournalPath(dataDir)
	return strings.Contains(path, commitlog.SegmentSuffix) || inJournal && strings.HasSuffix(path, vfs.TempSuffix)
}

// A gate holds up the syncs of batches until it is opened.
type gate struct {
	held       chan struct{} // closed once one is waiting
	hold, open func()
}

func (w *world) holdNextSync() *gate {
	held, opened := make(chan struct{}), make(chan struct{})
	g := &gate{held: held, hold: sync.OnceFunc(func() { close(held); <-opened })}
	g.open = sync.OnceFunc(func() { w.gate.Store(nil); close(opened) })
	w.gate.Store(g)
	return g
}

// record ends the latest moment and begins one with this disk, if there is one.
// An answer that arrives between two changes binds the first of them, since the
// crash could come just before the second.
func (w *world) record(disk *simfs.FS, when string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest.disk != nil {
		w.latest.model = w.model.clone()
		w.latest.trail = w.recorder.Trail()
		w.moments = append(w.moments, w.latest)
	}
	w.latest = moment{disk: disk, story: w.story, when: when, full: w.full}
}

// stop closes the broker cleanly, which syncs all that it has acknowledged.
func (w *world) stop() {
	if w.broker == nil {
		return
	}
	mayFail := w.broker.Err() != nil || w.fault != nil && w.fault.unseen
	err := w.broker.Close()
	switch {
	case w.fault.pending() || mayFail && w.broker.Err() != nil:
	case err != nil:
		w.complain("stopping: %v", err)
	default:
		w.update(func() { w.model.eachPartition((*partition).settle) })
	}
	if open := w.disk.OpenFiles(); open > 0 {
		w.complain("%d files are still open after the broker has stopped", open)
	}
	if w.fault != nil {
		w.fault.unseen = false // the next broker has no such excuse
	}
	w.broker = nil
	w.record(nil, "")
}

// now is the present moment. Nothing that was promised after the disk was copied is in its model.
func (w *world) now(when string) moment {
	w.mu.Lock()
	m := moment{model: w.model.clone(), story: w.story, trail: w.recorder.Trail(), when: when, full: w.full}
	w.mu.Unlock()
	m.disk = w.disk.Kill()
	if w.fault.pending() && w.fault.shortage != nil {
		endShortage(m.disk)
	}
	return m
}

// clock is simulated time, which moves only between steps.
type clock struct{ atomic.Int64 }

func (c *clock) Mono() time.Duration { return time.Duration(c.Load()) }

func (c *clock) Wall() int64 {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(c.Mono()).UnixMilli()
}
