package crash

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/internal/crash/forwardcheck"
)

// ForwardCrashes sums up the runs of forwarding with one fault, one victim and one mode at the destination.
type ForwardCrashes struct {
	Fault      string `json:"fault"`
	Victim     string `json:"victim"`
	Durability string `json:"durability"`
	Runs       int    `json:"runs"`
	Crashes    int    `json:"crashes"`
	forwardcheck.Tally
	BrokenRuns int `json:"broken_runs"`
}

// crashForwarding makes the runs of every fault, victim and mode.
func (h *harness) crashForwarding(ctx context.Context, victims []string, report *ForwardReport) error {
	for _, fault := range h.faults {
		for _, victim := range victims {
			for _, mode := range h.modes {
				sum, err := h.forwardSeries(ctx, fault, victim, mode)
				if err != nil {
					return err
				}
				report.Forwarding = append(report.Forwarding, sum)
			}
		}
	}
	return nil
}

func (h *harness) forwardSeries(ctx context.Context, fault, victim, durability string) (ForwardCrashes, error) {
	label := fmt.Sprintf("forwarding, %s of the %s, %s", fault, victim, durability)
	flags := fmt.Sprintf("--fault %s --victim %s --durability %s", fault, victim, durability)
	if h.filesystem != defaultFilesystem && fault == faultPower {
		flags += " --filesystem " + h.filesystem
	}
	bar := h.startProgress(label, h.runs)
	defer bar.stop()
	outcomes := make([]forwardOutcome, h.runs)
	workers, running := errgroup.WithContext(ctx)
	workers.SetLimit(h.parallel)
	for i := 0; i < h.runs && running.Err() == nil; i++ {
		workers.Go(func() error {
			p := randomForwardPlan(h.seed+uint64(i), fault, victim, durability)
			o, err := executeForwarding(running, h.weir, h.filesystem, p, crashVictim)
			if err != nil {
				return fmt.Errorf("%s, seed %d: %w", label, p.seed, err)
			}
			outcomes[i] = o
			bar.add(1)
			if len(o.problems) == 0 {
				return nil
			}
			again := fmt.Sprintf("weir-crash forward %s --seed %d --runs 1", flags, p.seed)
			return h.fail(Failure{Fault: fault, Durability: durability, Seed: p.seed, Problems: o.problems, Again: again, Data: o.kept})
		})
	}
	err := errors.Join(workers.Wait(), ctx.Err())
	sum := ForwardCrashes{Fault: fault, Victim: victim, Durability: durability, Runs: h.runs}
	for _, o := range outcomes {
		sum.Add(o.tally)
		sum.Crashes += o.crashes
		sum.BrokenRuns += min(len(o.problems), 1)
	}
	return sum, err
}

// crashVictim is the disturbance of a crash run. Each crash waits until the forwarder has committed more.
func crashVictim(ctx context.Context, r *forwardRun) error {
	for _, life := range r.plan.lives {
		before, err := r.progress(ctx)
		if err != nil {
			return err
		}
		enough := func(now uplinkProgress) bool { return now.committed >= before.committed+life.committed }
		if err := r.awaitProgress(ctx, "the forwarder to commit", enough); err != nil {
			return err
		}
		if err := sleep(ctx, life.jitter); err != nil {
			return err
		}
		if err := r.crashOnce(ctx); err != nil {
			return err
		}
		r.result.crashes++
	}
	return nil
}

// crashOnce crashes the victim, and starts it again. A machine without power
// sends nothing more, so a power cut first breaks the victim's links.
func (r *forwardRun) crashOnce(ctx context.Context) error {
	if r.plan.cutsSource() {
		r.source.link.Break()
		defer r.source.link.Restore()
	}
	if r.plan.fault == faultPower && r.plan.victim != victimSource {
		r.destination.link.Break()
		defer r.destination.link.Restore()
	}
	switch r.plan.victim {
	case victimSource:
		return r.source.crash(ctx)
	case victimDestination:
		return r.destination.crash(ctx)
	default:
		return r.crashForwarder(ctx)
	}
}

func (r *forwardRun) crashForwarder(ctx context.Context) error {
	if err := r.forwarder.Kill(); err != nil {
		return fmt.Errorf("kill the forwarder: %w", err)
	}
	_, _ = fmt.Fprintln(r.source.log, "harness: killed the forwarder")
	if r.plan.cutsSource() {
		if err := r.source.crash(ctx); err != nil {
			return err
		}
	}
	return r.startForwarder()
}
