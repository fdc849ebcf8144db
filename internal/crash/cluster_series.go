package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// crashClusters carries out the plans of consecutive seeds, several at once.
func (h *harness) crashClusters(ctx context.Context, report *ClusterReport) error {
	bar := h.startProgress("a cluster of three", h.runs)
	defer bar.stop()
	command := "cluster"
	if !slices.Equal(h.faults, allClusterFaults) {
		command += " --fault " + strings.Join(h.faults, ",")
	}
	sum := &ClusterRuns{Faults: map[string]int{}, Violations: map[clustercheck.Rule]int{}}
	report.Cluster = sum
	var mu sync.Mutex // guards sum
	return h.eachSeed(ctx, h.runs, func(ctx context.Context, seed uint64) error {
		o, err := executeCluster(ctx, h.weir, h.filesystem, randomClusterPlan(seed, h.faults))
		if err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
		bar.add(1)
		mu.Lock()
		defer mu.Unlock()
		sum.add(o)
		return h.failIfBroken(o, strings.Join(o.faults, ","), seed, command+" --runs 1")
	})
}

// measureFailover deals each fault's trials to h.parallel clusters. The faults take
// turns, so that one's restarts do not slow the other's trials.
func (h *harness) measureFailover(ctx context.Context, report *ClusterReport) error {
	return each(h.faults, func(fault string) error {
		bar := h.startProgress("failover, "+fault, h.runs)
		defer bar.stop()
		sum, clusters := Failover{Fault: fault}, min(h.parallel, h.runs)
		var mu sync.Mutex // guards sum
		err := h.eachSeed(ctx, clusters, func(ctx context.Context, seed uint64) error {
			count := share(h.runs, clusters, int(seed-h.seed))
			trials, o, err := executeFailover(ctx, h.weir, h.filesystem, fault, seed, count)
			if err != nil {
				return fmt.Errorf("%s, seed %d: %w", fault, seed, err)
			}
			bar.add(count)
			mu.Lock()
			defer mu.Unlock()
			sum.add(trials, o)
			return h.failIfBroken(o, fault, seed, fmt.Sprintf("failover --fault %s --parallel 1 --runs %d", fault, count))
		})
		report.Failover = append(report.Failover, sum)
		return err
	})
}

// eachSeed calls run with that many consecutive seeds, h.parallel at a time, until a call fails.
func (h *harness) eachSeed(ctx context.Context, count int, run func(context.Context, uint64) error) error {
	workers, running := errgroup.WithContext(ctx)
	workers.SetLimit(h.parallel)
	for i := 0; i < count && running.Err() == nil; i++ {
		workers.Go(func() error { return run(running, h.seed+uint64(i)) })
	}
	return errors.Join(workers.Wait(), ctx.Err())
}

func (h *harness) failIfBroken(o clusterOutcome, fault string, seed uint64, command string) error {
	if len(o.problems) == 0 {
		return nil
	}
	if h.filesystem != defaultFilesystem {
		command += " --filesystem " + h.filesystem
	}
	return h.fail(Failure{Fault: fault, Seed: seed, Problems: o.problems, Again: fmt.Sprintf("weir-crash %s --seed %d", command, seed), Data: o.kept})
}
