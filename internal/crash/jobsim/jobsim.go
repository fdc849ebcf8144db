// Package jobsim runs a job queue on a simulated disk, and checks what the broker
// keeps when that disk crashes or fails. It is to shared groups and scheduled
// records what package sim is to topics and commits.
//
// A workload (workload.go, workers.go and operator.go) drives a real broker, and
// reports to package jobcheck. After each change to the disk, the disk and the
// checker's ledger are set aside together (world.go). Many such moments are then
// crashed, by a kill and by a power cut. A new broker is started on what is left,
// and is audited and drained of all its jobs (audit.go). Some of those brokers are
// crashed in the same way. Last, the workload is run again several times, each
// time with one of its file operations failing (fault.go).
package jobsim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/crash/explain"
	"github.com/weirmq/weir/internal/crash/jobcheck"
)

// Options says how much to simulate.
type Options struct {
	Seed     uint64  // of the first workload; the next has Seed+1
	States   int     // crash states to check, at least
	Modes    []int64 // the durabilities that the topic of jobs may have
	Parallel int     // workloads side by side
	Progress func(done, total int)
}

// Result is what a simulation found.
type Result struct {
	Workloads        int            `json:"workloads"`
	States           int            `json:"states"`            // crashed disks checked, not counting those after a failed operation
	PowerCuts        int            `json:"power_cuts"`        // of those; the rest are kills
	Repeated         int            `json:"repeated"`          // of those, crashes of a broker that was started on a crashed disk
	FailedOperations int            `json:"failed_operations"` // further runs, each with one operation failed
	Tally            jobcheck.Tally `json:"tally"`             // of the workloads, before any crash
	Steps            map[string]int `json:"steps"`             // how often each kind succeeded in them
	Seconds          float64        `json:"seconds"`
	Failures         []Failure      `json:"failures"`
}

// Failure is the first broken promise of one workload.
type Failure struct {
	Seed     uint64   `json:"seed"`  // as Options.Seed, it runs this workload first
	Crash    string   `json:"crash"` // the faults that led to it
	Problems []string `json:"problems"`
	Image    string   `json:"image"` // holds the data directory as the last broker found it
}

const (
	workloadSteps = 130
	maxFailures   = 5
	momentOneIn   = 4   // of the moments are crashed: neighbours differ little, and more workloads find more
	verifyOneIn   = 8   // of the crash states are also given to `weir verify`
	repeatOneIn   = 150 // of them are crashed again, throughout their recovery and their draining
	failedPerRun  = 6   // file operations that are failed for each workload
)

// A simulation is the state of one Run.
type simulation struct {
	Options
	ctx context.Context

	mu     sync.Mutex // guards the rest
	result Result
	err    error
}

// Run simulates until enough states are checked. A broken promise is in the
// result; an error means that the simulation itself could not go on.
func Run(ctx context.Context, o Options) (Result, error) {
	s := &simulation{Options: o, ctx: ctx, result: Result{Steps: map[string]int{}, Failures: []Failure{}}}
	began := time.Now()
	var running sync.WaitGroup
	for range o.Parallel {
		running.Go(func() {
			for t := s.nextTrial(); t != nil; t = s.nextTrial() {
				t.run()
			}
		})
	}
	running.Wait()
	s.result.Seconds = time.Since(began).Seconds()
	return s.result, cmp.Or(s.err, ctx.Err())
}

func (s *simulation) update(change func(*Result)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.result)
}

// nextTrial returns nil when there have been enough.
func (s *simulation) nextTrial() *trial {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.result.States >= s.States || len(s.result.Failures) >= maxFailures || s.err != nil || s.ctx.Err() != nil {
		return nil
	}
	seed := s.Seed + uint64(s.result.Workloads)
	s.result.Workloads++
	r := rand.New(rand.NewPCG(seed, 0))
	return &trial{simulation: s, seed: seed, rand: r, plan: randomPlan(r, s.Modes)}
}

// A trial is one workload and all its crashes. It runs in one goroutine.
type trial struct {
	*simulation
	seed   uint64
	rand   *rand.Rand
	plan   plan
	failed bool // a promise was broken, so all that follows from it is suspect
}

func (t *trial) stopped() bool { return t.failed || t.ctx.Err() != nil }

func (t *trial) run() {
	w := t.newWorld(t.plan.beginning(), t.seed)
	w.recording = true
	w.live(workloadSteps)
	t.update(func(r *Result) {
		r.Tally.Add(w.ledger.Tally())
		for name, count := range w.steps {
			r.Steps[name] += count
		}
	})
	t.crashEach(w.moments, false)
	for range failedPerRun {
		t.failOne(1 + t.rand.IntN(w.disk.Ops()))
	}
}

// crashEach checks a kill and a power cut at each of a sample of the moments.
func (t *trial) crashEach(moments []moment, repeated bool) {
	for _, m := range moments {
		if t.rand.IntN(momentOneIn) != 0 {
			continue
		}
		for _, power := range []bool{false, true} {
			if t.stopped() {
				return
			}
			t.count(power, repeated)
			w := t.newWorld(m.crash(power, t.rand), t.rand.Uint64())
			w.recording = !repeated && t.rand.IntN(repeatOneIn) == 0
			if t.rand.IntN(verifyOneIn) == 0 {
				w.verify()
			}
			w.live(0)
			t.crashEach(w.moments, true)
		}
	}
}

func (t *trial) count(power, repeated bool) {
	t.update(func(r *Result) {
		r.States++
		if power {
			r.PowerCuts++
		}
		if repeated {
			r.Repeated++
		}
		if t.Progress != nil {
			t.Progress(min(r.States, t.States), t.States)
		}
	})
}

// fail records a world's problems, and saves the trail that led to them and the disk that its broker started from.
func (t *trial) fail(w *world, trail explain.Trail) {
	t.failed = true
	image, err := os.MkdirTemp("", fmt.Sprintf("weir-sim-%d-", t.seed))
	if err == nil {
		err = w.image.Save(image)
	}
	if err == nil {
		err = explain.SaveFailure(image, t.seed, trail, w.ledger.Problems())
	}
	t.update(func(r *Result) {
		if err != nil {
			t.err = fmt.Errorf("save the disk of a failure: %w", err)
		}
		r.Failures = append(r.Failures, Failure{t.seed, cmp.Or(w.story, "no fault"), w.ledger.Problems(), image})
	})
}
