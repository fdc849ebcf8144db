package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/crash/jobsim"
	"github.com/weirmq/weir/internal/settings"
)

// JobCrashes sums up the runs of a job queue in one mode under one fault.
type JobCrashes struct {
	Fault          string `json:"fault"`
	Durability     string `json:"durability"`
	Runs           int    `json:"runs"`
	Crashes        int    `json:"crashes"`         // under load
	StartupCrashes int    `json:"startup_crashes"` // further ones, soon after a start
	jobcheck.Tally
	RunsWithSnapshot int `json:"runs_with_snapshot"` // of __queues
	RunsWithDrop     int `json:"runs_with_drop"`     // of finished records
	BrokenRuns       int `json:"broken_runs"`
}

// crashJobs makes randomised runs of a job queue, in one mode under one fault.
func (h *harness) crashJobs(ctx context.Context, fault, durability string, runs int) error {
	label, flags := "jobs, "+fault+", "+durability, ""
	if h.filesystem != defaultFilesystem && fault == faultPower {
		flags = " --filesystem " + h.filesystem
	}
	bar := h.startProgress(label, runs)
	defer bar.stop()
	outcomes := make([]jobOutcome, runs)
	workers, running := errgroup.WithContext(ctx)
	workers.SetLimit(h.parallel)
	for i := 0; i < runs && running.Err() == nil; i++ {
		workers.Go(func() (err error) {
			p := randomJobPlan(h.seed+uint64(i), fault, durability)
			if outcomes[i], err = executeJobs(running, h.weir, h.filesystem, p); err != nil {
				return fmt.Errorf("%s, seed %d: %w", label, p.seed, err)
			}
			bar.add(1)
			if o := outcomes[i]; len(o.problems) > 0 {
				again := fmt.Sprintf("weir-crash --workload jobs --fault %s --durability %s%s --seed %d --runs 1", fault, durability, flags, p.seed)
				return h.fail(Failure{Fault: fault, Durability: durability, Seed: p.seed, Problems: o.problems, Again: again, Data: o.kept})
			}
			return nil
		})
	}
	if err := errors.Join(workers.Wait(), ctx.Err()); err != nil {
		return err
	}
	sum := JobCrashes{Fault: fault, Durability: durability, Runs: runs}
	for _, o := range outcomes {
		sum.add(o)
	}
	h.report.Jobs = append(h.report.Jobs, sum)
	return nil
}

func (c *JobCrashes) add(o jobOutcome) {
	c.Add(o.tally)
	c.Crashes += o.crashes
	c.StartupCrashes += o.startupCrashes
	c.BrokenRuns += min(len(o.problems), 1)
	if o.snapshotted {
		c.RunsWithSnapshot++
	}
	if o.dropped {
		c.RunsWithDrop++
	}
}

func (h *harness) simulateJobs(ctx context.Context, states int) error {
	bar := h.startProgress("jobs, simulated disk", states)
	defer bar.stop()
	options, flags := jobsim.Options{Seed: h.seed, States: states, Parallel: h.parallel, Progress: bar.set}, ""
	for _, mode := range h.modes {
		options.Modes = append(options.Modes, int64(slices.Index(settings.DurabilityNames, mode)))
	}
	slices.Sort(options.Modes) // so that the flag's order does not change what a seed means
	if len(h.modes) == 1 {
		flags = " --durability " + h.modes[0]
	}
	result, err := jobsim.Run(ctx, options) // an interrupted simulation still reports what it found
	h.report.JobSim = &result
	if err == nil && len(result.Failures) == 0 && result.Tally.Confirmed == 0 {
		return errNothingConfirmed
	}
	return errors.Join(err, each(result.Failures, func(f jobsim.Failure) error {
		again := fmt.Sprintf("weir-crash --workload jobs --fault sim%s --seed %d --runs 1 --parallel 1", flags, f.Seed)
		return h.fail(Failure{Fault: faultSim, Seed: f.Seed, Problems: append([]string{f.Crash}, f.Problems...), Again: again, Explain: explainCommandFor(f.Image), Data: f.Image})
	}))
}

var errNothingConfirmed = errors.New("no acknowledgement was confirmed, so the run proves nothing")

func (t tables) jobs(rows []JobCrashes, sim *jobsim.Result) {
	if len(rows) > 0 {
		t.begin("A job queue under crashes of the broker",
			"FAULT", "MODE", "RUNS", "CRASHES", "JOBS", "SCHEDULED", "CONFIRMED", "LOST LEASES", "DEAD LETTERS", "BROKEN RUNS")
	}
	for _, c := range rows {
		t.row(c.Fault, c.Durability, c.Runs, c.Crashes, c.Stored, c.Scheduled, c.Confirmed, c.LostLeases, c.DeadLetters, c.BrokenRuns)
	}
	if s := sim; s != nil {
		t.begin("A job queue on a simulated disk",
			"WORKLOADS", "CRASH STATES", "FAILED OPERATIONS", "JOBS", "SCHEDULED", "CONFIRMED", "LOST LEASES", "DEAD LETTERS", "FAILURES")
		t.row(s.Workloads, s.States, s.FailedOperations, s.Tally.Stored, s.Tally.Scheduled, s.Tally.Confirmed, s.Tally.LostLeases, s.Tally.DeadLetters, len(s.Failures))
	}
}
