package compare

import (
	"context"
	"errors"
	"sync"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/evaluation/internal/workload"
	"github.com/weirmq/weir/internal/crash/powercut"
)

// cutPower makes one cut a round. A system with several ways of batching uses them in turn.
func (r *runner) cutPower(ctx context.Context, systems []system.System) error {
	if err := powercut.Available(); err != nil {
		return err
	}
	r.env.Restarts = true
	defer func() { r.env.Restarts = false }()
	for _, s := range systems {
		cutter := workload.Cutter{Cell: workload.Cell{Env: r.env, System: s, Duration: r.duration}}
		for round := 0; round < r.rounds && ctx.Err() == nil; round++ {
			if len(s.Styles) > 0 {
				cutter.Style = s.Styles[round%len(s.Styles)]
			}
			values, err := cutter.Cut(ctx)
			if err != nil {
				err = cutter.Process.Explain(err)
				if err := cutter.Close(); err != nil {
					return err
				}
			}
			if errors.Is(err, workload.ErrNoRecovery) { // a finding about the system, not a failure to measure it
				say(r.progress, "%s: %v\n", s.Name, err)
				err = nil
			}
			r.run.Samples = append(r.run.Samples, r.sample(cutter.Cell, powerCut, round+1, values, err))
		}
		if err := errors.Join(cutter.Close(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// timeRestarts makes one cut a round, each on a new disk.
func (r *runner) timeRestarts(ctx context.Context, systems []system.System) error {
	if err := powercut.Available(); err != nil {
		return err
	}
	for round := range r.rounds {
		for _, s := range systems {
			cutter := workload.Cutter{Cell: workload.Cell{Env: r.env, System: s}}
			values, err := cutter.TimeRestart(ctx)
			r.run.Samples = append(r.run.Samples, r.sample(cutter.Cell, restart, round+1, values, cutter.Process.Explain(err)))
			if err := errors.Join(cutter.Close(), ctx.Err()); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeOver runs the systems side by side, as it is nearly all waiting, and each system's rounds too.
func (r *runner) takeOver(ctx context.Context, systems []system.System) error {
	var cells []workload.Cell
	for _, s := range systems {
		c, err := r.cell(ctx, s)
		if err != nil {
			return err
		}
		cells = append(cells, c)
	}
	samples := make([]result.Sample, len(cells)*r.rounds)
	var wg sync.WaitGroup
	for i := range samples {
		wg.Go(func() {
			c := cells[i/r.rounds]
			values, err := workload.Takeover(ctx, c)
			samples[i] = r.sample(c, takeover, i%r.rounds+1, values, err)
		})
	}
	wg.Wait()
	r.run.Samples = append(r.run.Samples, samples...)
	return ctx.Err()
}
