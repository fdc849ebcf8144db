package crash

import (
	"context"
	"errors"
	"fmt"
)

// The experiments of --fault consumer.
const (
	experimentDuplicates = "duplicates"
	experimentRebalance  = "rebalance"
	experimentCrowd      = "crowd"
)

// experiment runs one of them against a broker that stays up. Whatever goes
// wrong in it is a broken promise.
func (h *harness) experiment(ctx context.Context, name string, runs int) error {
	at, err := newSite(h.weir)
	if err != nil {
		return err
	}
	if err = at.startBroker(ctx); err == nil {
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		defer at.watchBroker(fail)()
		switch name {
		case experimentDuplicates:
			err = h.duplicates(ctx, at, runs)
		case experimentRebalance:
			err = h.rebalance(ctx, at, runs)
		case experimentCrowd:
			err = h.crowd(ctx, at)
		}
	}
	at.killAll()
	if err == nil || ctx.Err() != nil {
		return errors.Join(ctx.Err(), at.remove())
	}
	again := fmt.Sprintf("weir-crash --fault consumer --experiment %s --seed %d --runs %d --parallel %d", name, h.seed, runs, h.parallel)
	return errors.Join(at.keep(), h.fail(Failure{Fault: faultConsumer, Seed: h.seed, Problems: lines(err), Again: again, Data: at.dir}))
}

// share is part i's number of runs, when they are dealt to that many parts.
func share(runs, parts, i int) int { return (runs + parts - 1 - i) / parts }
