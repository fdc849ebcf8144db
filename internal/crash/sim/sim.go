// Package sim runs the real broker on a simulated disk, and checks what it
// keeps when that disk crashes or fails.
//
// A workload (workload.go) drives a broker and keeps a model of what it was
// told (model.go). After each change to the disk, the disk and the model are
// set aside together (world.go). Each such moment is then crashed, by a kill and
// by a power cut; a new broker is started on what is left, and what that serves
// is compared with the model (check.go). Some of those brokers are crashed in
// the same way, during their recovery and after it. Last, the workload is run
// again and again, with each of its file operations failing in turn (sweep.go),
// with the disk running out of room or of descriptors (shortage.go), and with a
// sector that cannot be read or a file that is removed (harm.go).
// size.go checks how much a cap may remove, and window.go how much fast mode may lose.
//
// A seed fixes the workload and the choices of each power cut. It cannot fix how
// the broker's goroutines interleave, so a failure also saves its disk and its story.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/crash/explain"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// Options says how much to simulate.
type Options struct {
	Seed       uint64 // of the first workload; the next has Seed+1
	States     int    // crash states to check, at least
	Durability string // of every topic; empty for a mixture of all three
	Dir        string // where the disks of failures are saved; empty for the temporary directory
	Progress   func(done, total int)

	skip int // how many runs of the sweep are left out after each that is made; for a short test
}

// Result is what a simulation found.
type Result struct {
	Seed             uint64     `json:"seed"`
	Workloads        int        `json:"workloads"`
	States           int        `json:"states"`            // crashed disks checked, not counting the sweep's
	PowerCuts        int        `json:"power_cuts"`        // of those; the rest are kills
	Repeated         int        `json:"repeated"`          // of those, crashes of a broker that was started on a crashed disk
	FailedOperations int        `json:"failed_operations"` // runs of the sweep, each with one operation failed
	Shortages        int        `json:"shortages"`         // more runs of the sweep, each out of room or of descriptors from one operation on
	Harms            int        `json:"harms"`             // and more, each with an unreadable sector or a removed file
	Acknowledged     int        `json:"acknowledged"`      // records, not counting the sweep's
	Seconds          float64    `json:"seconds"`
	Violations       Violations `json:"violations"`
	Failures         []Failure  `json:"failures"`
}

// OK reports whether anything was acknowledged, and every promise kept.
func (r Result) OK() bool { return r.Acknowledged > 0 && len(r.Failures) == 0 }

// Violations counts broken promises. The first six are in records.
type Violations struct {
	Lost           int `json:"lost"`
	Duplicated     int `json:"duplicated"`
	Reordered      int `json:"reordered"`
	Altered        int `json:"altered"`
	NeverSent      int `json:"never_sent"` // or refused, or cut off by an earlier recovery
	OffsetsChanged int `json:"offsets_changed"`
	CommitsBack    int `json:"commits_back"`
	FalseDamage    int `json:"false_damage"`
	FailedStarts   int `json:"failed_starts"`
	Other          int `json:"other"`
}

// Failure is the first broken promise of one workload.
type Failure struct {
	Seed     uint64   `json:"seed"`  // as Options.Seed, it runs this workload first
	Crash    string   `json:"crash"` // the faults that led to it
	Problems []string `json:"problems"`
	Image    string   `json:"image"` // holds the data directory as the last broker found it
}

const (
	workloadSteps = 60
	wideSteps     = 15
	maxFailures   = 5
	verifyOneIn   = 4  // of the crash states are also given to `weir verify`
	wideOneIn     = 16 // of the workloads has dozens of partitions, and fewer steps
	statesPerFail = 8  // keeps the sweep in proportion to the crashes
)

// Run simulates until enough states are checked. A broken promise is in the
// result; an error means that the simulation itself could not go on.
func Run(ctx context.Context, o Options) (Result, error) {
	return run(ctx, o, func(disk *simfs.FS) vfs.FS { return disk })
}

// A simulation is the state of one Run.
type simulation struct {
	Options
	ctx    context.Context
	mount  func(*simfs.FS) vfs.FS // lets a test put a lying disk under the broker
	modes  []int64
	result Result

	seed   uint64 // of the present workload
	failed bool   // it has broken a promise, so all that follows from it is suspect
	err    error
}

func run(ctx context.Context, o Options, mount func(*simfs.FS) vfs.FS) (Result, error) {
	s := &simulation{Options: o, ctx: ctx, mount: mount, modes: []int64{settings.Sync, settings.Interval, settings.Fast}}
	s.result = Result{Seed: o.Seed, Failures: []Failure{}}
	if o.Durability != "" {
		mode := slices.Index(settings.DurabilityNames, o.Durability)
		if mode < 0 {
			return s.result, fmt.Errorf("durability is %q; it must be sync, interval or fast", o.Durability)
		}
		s.modes = []int64{int64(mode)}
	}
	if o.States < 1 {
		return s.result, fmt.Errorf("the number of crash states is %d; it must be at least 1", o.States)
	}
	began := time.Now()
	for s.seed = o.Seed; s.result.States < o.States && len(s.result.Failures) < maxFailures && !s.stopped(); s.seed++ {
		s.result.Workloads++
		s.tryWorkload()
		s.failed = false
	}
	s.result.Seconds = time.Since(began).Seconds()
	return s.result, cmp.Or(s.err, ctx.Err())
}

// tryWorkload does all that follows from the present seed, the quickest parts first.
func (s *simulation) tryWorkload() {
	s.pressOnCap()
	if slices.Contains(s.modes, settings.Fast) && !s.stopped() {
		s.checkWindow()
	}
	if s.stopped() {
		return
	}
	steps := workloadSteps
	if s.isWide() {
		steps = wideSteps
	}
	s.crashEverywhere(moment{disk: simfs.New(), model: newModel()}, rand.New(rand.NewPCG(s.seed, 0)), steps, 0)
	if !s.isWide() && s.result.FailedOperations <= s.result.States/statesPerFail {
		s.sweep()
	}
}

// isWide reports whether the present workload spreads its load over dozens of partitions.
func (s *simulation) isWide() bool { return s.seed%wideOneIn == 0 }

func (s *simulation) stopped() bool { return s.failed || s.err != nil || s.ctx.Err() != nil }

// crashEverywhere starts a broker, runs some steps, and then checks a kill and a
// power cut after each change that it made to the disk.
func (s *simulation) crashEverywhere(from moment, r *rand.Rand, steps, depth int) {
	w := s.newWorld(from, r.Uint64())
	w.recording = true
	w.live(steps)
	s.result.Acknowledged += w.acknowledged
	for _, m := range w.moments {
		for _, power := range []bool{false, true} {
			if s.stopped() {
				return
			}
			s.count(power, depth)
			crashed := m.crash(power, r)
			if odds := []int{150, 300}; depth < len(odds) && r.IntN(odds[depth]) == 0 {
				s.crashEverywhere(crashed, r, 2-depth, depth+1)
			} else {
				next := s.newWorld(crashed, r.Uint64())
				next.retries = power
				if r.IntN(verifyOneIn) == 0 {
					next.verify()
				}
				next.live(0)
			}
		}
	}
}

func (s *simulation) count(power bool, depth int) {
	s.result.States++
	if power {
		s.result.PowerCuts++
	}
	if depth > 0 {
		s.result.Repeated++
	}
	if s.Progress != nil {
		s.Progress(min(s.result.States, s.States), s.States)
	}
}

// fail records a world's problems, and saves their story and the disk that its broker started from.
func (s *simulation) fail(w *world) {
	s.failed = true
	image, err := os.MkdirTemp(s.Dir, fmt.Sprintf("weir-sim-%d-", s.seed))
	if err == nil {
		err = w.image.Save(image)
	}
	if err == nil {
		err = explain.SaveFailure(image, s.seed, w.toProblem, w.problems)
	}
	if err != nil {
		s.err = fmt.Errorf("save the disk of a failure: %w", err)
	}
	s.result.Failures = append(s.result.Failures, Failure{s.seed, cmp.Or(w.story, "no fault"), w.problems, image})
}
