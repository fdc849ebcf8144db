package compare

import (
	"context"
	"fmt"

	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/evaluation/internal/workload"
)

// timeJoins fills a cluster once, and replaces one of its nodes in each round.
// A round that fails is the last, as the cluster may then lack a node.
func (r *runner) timeJoins(ctx context.Context, systems []system.System) error {
	for _, s := range systems {
		c, err := r.cell(ctx, s)
		if err != nil {
			return err
		}
		say(r.progress, "filling %s with %g GB\n", s.Name, r.backlogGB)
		joiner := workload.Joiner{Cell: c}
		if err := joiner.Fill(ctx, r.backlogGB*1e9); err != nil {
			r.run.Samples = append(r.run.Samples, r.sample(c, join, 1, nil, c.Process.Explain(fmt.Errorf("filling: %w", err))))
			continue
		}
		for round := 1; round <= r.rounds; round++ {
			values, timeline, err := joiner.Join(ctx)
			sample := r.sample(c, join, round, values, c.Process.Explain(err))
			sample.Timeline = timeline
			r.run.Samples = append(r.run.Samples, sample)
			if err != nil {
				break
			}
		}
	}
	return ctx.Err()
}
