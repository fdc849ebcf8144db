package crash

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/internal/crash/check"
)

// series carries out the plans of consecutive seeds, several at once, and notes the broken ones.
func (h *harness) series(ctx context.Context, label string, runs int, flags string, planOf func(seed uint64) plan) ([]outcome, error) {
	bar := h.startProgress(label, runs)
	defer bar.stop()
	if h.filesystem != defaultFilesystem {
		flags += " --filesystem " + h.filesystem
	}
	outcomes := make([]outcome, runs)
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(h.parallel)
	for i := 0; i < runs && ctx.Err() == nil; i++ {
		workers.Go(func() (err error) {
			p := planOf(h.seed + uint64(i))
			p.filesystem = h.filesystem
			if outcomes[i], err = execute(ctx, h.weir, p); err != nil {
				return fmt.Errorf("%s, seed %d: %w", label, p.seed, err)
			}
			bar.add(1)
			if o := outcomes[i]; len(o.Problems) > 0 {
				again := fmt.Sprintf("weir-crash --fault %s --durability %s%s --seed %d --runs 1", p.fault, p.durability, flags, p.seed)
				return h.fail(Failure{Fault: p.fault, Durability: p.durability, Seed: p.seed, Problems: o.Problems, Again: again, Data: o.kept})
			}
			return nil
		})
	}
	err := ctx.Err()
	if first := workers.Wait(); first != nil {
		err = first
	}
	return outcomes, err
}

// crashes makes randomised runs of one mode under one fault.
func (h *harness) crashes(ctx context.Context, fault, durability string, runs int) error {
	outcomes, err := h.series(ctx, fault+", "+durability, runs, "", func(seed uint64) plan { return randomPlan(seed, fault, durability) })
	if err != nil {
		return err
	}
	sum := Crashes{Fault: fault, Durability: durability, Runs: runs, Violations: map[check.Kind]int{}}
	var recoveries []float64
	for _, o := range outcomes {
		sum.Crashes += o.crashes
		sum.PowerCuts += o.cuts
		sum.StartupCrashes += o.startupCrashes
		if o.turnedOver {
			sum.JournalTurnovers++
		}
		sum.ConsumerKills += o.memberKills
		sum.Acknowledged += o.Acknowledged
		sum.Lost += o.Lost
		sum.Duplicated += o.Duplicated
		sum.Redelivered += o.Redelivered
		sum.RunsWithLoss += min(o.Lost, 1)
		sum.BrokenRuns += min(len(o.Problems), 1)
		for kind, n := range o.Violations {
			sum.Violations[kind] += n
		}
		for _, d := range o.recoveries {
			recoveries = append(recoveries, ms(d))
		}
		sum.Each = append(sum.Each, Run{Seed: o.seed, Crashes: o.crashes, Acknowledged: o.Acknowledged, Lost: o.Lost})
	}
	sum.RecoveryMs = spreadOf(recoveries)
	h.report.Crashes = append(h.report.Crashes, sum)
	return nil
}

// loss measures what a power cut takes in fast mode at one sync interval.
func (h *harness) loss(ctx context.Context, interval time.Duration, runs int) error {
	outcomes, err := h.series(ctx, fmt.Sprintf("power, fast every %v", interval), runs, " --sync-interval "+interval.String(),
		func(seed uint64) plan { return steadyPlan(seed, interval) })
	if err != nil {
		return err
	}
	sum := Loss{SyncIntervalMs: ms(interval), Runs: runs, RecordsPerSecond: steadyBatch * int(time.Second/steadyPace)}
	var records, windows []float64
	for _, o := range outcomes {
		records, windows = append(records, float64(o.Lost)), append(windows, ms(o.LossWindow))
		sum.Each = append(sum.Each, Run{Seed: o.seed, Crashes: o.crashes, Acknowledged: o.Acknowledged, Lost: o.Lost, LossMs: ms(o.LossWindow)})
	}
	sum.Records, sum.Ms = spreadOf(records), spreadOf(windows)
	h.report.Loss = append(h.report.Loss, sum)
	return nil
}
