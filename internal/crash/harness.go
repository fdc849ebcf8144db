// Package crash is weir-crash: it crashes real brokers and consumers on
// purpose, and checks what is left against what was promised.
//
// plan.go draws a run from its seed, run.go carries it out, and package check
// judges it. Package sim does the same on a simulated disk. duplicates.go,
// rebalance.go and crowd.go measure what the death of a consumer costs.
//
// The workload of a job queue has the same parts: jobs_plan.go, jobs_run.go, and
// packages jobcheck and jobsim. So has a cluster: cluster_plan.go, cluster_run.go and
// package clustercheck. Package explain tells the story of a simulated crash.
package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/crash/proc"
	"github.com/weirmq/weir/internal/crash/sim"
)

const (
	faultKill     = "kill"
	faultPower    = "power"
	faultSim      = "sim"
	faultConsumer = "consumer"

	modeInterval = "interval"
	modeFast     = "fast"

	workloadRecords = "records"
	workloadJobs    = "jobs"

	defaultFilesystem = "ext4"
)

// What a run without --runs does.
const (
	briefRuns    = 10
	briefStates  = 2000
	briefKills   = 4
	briefJobRuns = 2
)

// maxFailures ends a test that would otherwise fill the disk with kept directories.
const maxFailures = 10

var errEnough = fmt.Errorf("stopped after %d failures", maxFailures)

// canCutPower is a variable so that a test with root can see what other users do.
var canCutPower = powercut.FileSystem.Available

// options are the command's flags.
type options struct {
	faults, modes, experiments []string
	intervals                  []time.Duration
	runs, parallel             int
	seed                       uint64
	weir, filesystem, workload string
}

type harness struct {
	options
	stderr io.Writer
	mu     sync.Mutex // guards report.Failures, to which runs add side by side
	report Report
}

// test injects each fault in turn. The report holds what was finished, even after an error.
func (h *harness) test(ctx context.Context) (err error) {
	h.report = Report{Seed: h.seed, Parallel: h.parallel, Failures: []Failure{}}
	defer func(began time.Time) { h.report.Seconds = time.Since(began).Round(100 * time.Millisecond).Seconds() }(time.Now())
	if slices.Contains(h.faults, faultPower) {
		h.report.Filesystem = h.filesystem
		if err := canCutPower(powercut.FileSystems[h.filesystem]); err != nil && len(h.faults) == 1 {
			return fmt.Errorf("%w; --fault sim simulates them anywhere", err)
		} else if err != nil {
			h.skip(err.Error())
			h.faults = slices.DeleteFunc(slices.Clone(h.faults), func(f string) bool { return f == faultPower })
		}
	}
	if h.weir == "" && !slices.Equal(h.faults, []string{faultSim}) {
		dir, err := os.MkdirTemp("", "weir-build-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		if h.weir, err = proc.FindWeir(ctx, dir); err != nil {
			return err
		}
	}
	for _, fault := range h.faults {
		if err := h.inject(ctx, fault); err != nil {
			return err
		}
	}
	return nil
}

func (h *harness) inject(ctx context.Context, fault string) error {
	switch {
	case h.workload == workloadJobs && fault == faultSim:
		return h.simulateJobs(ctx, cmp.Or(h.runs, briefStates))
	case h.workload == workloadJobs:
		return each(h.modes, func(mode string) error { return h.crashJobs(ctx, fault, mode, cmp.Or(h.runs, briefJobRuns)) })
	case fault == faultSim:
		return h.simulate(ctx, cmp.Or(h.runs, briefStates))
	case fault == faultConsumer:
		return each(h.experiments, func(name string) error { return h.experiment(ctx, name, cmp.Or(h.runs, briefKills)) })
	case len(h.intervals) > 0:
		return each(h.intervals, func(d time.Duration) error { return h.loss(ctx, d, cmp.Or(h.runs, briefRuns)) })
	default:
		return each(h.modes, func(mode string) error { return h.crashes(ctx, fault, mode, cmp.Or(h.runs, briefRuns)) })
	}
}

func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

func (h *harness) simulate(ctx context.Context, states int) error {
	bar := h.startProgress("simulated disk", states)
	defer bar.stop()
	options, flags := sim.Options{Seed: h.seed, States: states, Progress: bar.set}, ""
	if len(h.modes) == 1 {
		options.Durability, flags = h.modes[0], " --durability "+h.modes[0]
	}
	result, err := sim.Run(ctx, options)
	if err != nil {
		return err
	}
	h.report.Sim = &result
	return each(result.Failures, func(f sim.Failure) error {
		again := fmt.Sprintf("weir-crash --fault sim%s --seed %d --runs %d", flags, f.Seed, states)
		return h.fail(Failure{Fault: faultSim, Durability: options.Durability, Seed: f.Seed, Problems: append([]string{f.Crash}, f.Problems...), Again: again, Explain: explainCommandFor(f.Image), Data: f.Image})
	})
}

func (h *harness) skip(reason string) {
	h.report.Skipped = append(h.report.Skipped, reason)
	_, _ = fmt.Fprintln(h.stderr, "skipped:", reason)
}

// fail notes a failure and tells of it at once. It returns an error when there have been enough.
func (h *harness) fail(f Failure) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.report.Failures = append(h.report.Failures, f)
	_, _ = fmt.Fprintf(h.stderr, "\nFAILED: %s\n  again: %s\n  kept:  %s\n", strings.Join(f.Problems, "\n        "), f.Again, f.Data)
	if f.Explain != "" {
		_, _ = fmt.Fprintf(h.stderr, "  story: %s\n", f.Explain)
	}
	if len(h.report.Failures) >= maxFailures {
		return errEnough
	}
	return nil
}

// verdict turns the failures into the command's error.
func (h *harness) verdict(err error) error {
	if len(h.report.Failures) > 0 || h.report.Sim != nil && !h.report.Sim.OK() {
		return errors.Join(errBroken, err)
	}
	return err
}

func lines(err error) []string { return strings.Split(err.Error(), "\n") }
