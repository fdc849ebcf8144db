package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/crash"
)

// clusterReports is like reports, for the subcommands that test a cluster.
func (b *block) clusterReports(pattern string) []crash.ClusterReport {
	b.reports(pattern)
	return recorded[crash.ClusterReport](b, pattern)
}

// clusterCrashes has a row for each file, and then adds up the faults of them all.
func clusterCrashes(b *block) {
	rows := [][]string{{
		"file system", "runs", "faults while growing to three", "changes of leader, at least",
		"acknowledged", "lost", "operations checked for their order", "runs that broke a promise",
	}}
	faults := map[string]int{}
	for _, r := range b.clusterReports("cluster-crashes*.json") {
		c := r.Cluster
		if c == nil || r.Report == nil {
			continue
		}
		rows = append(rows, []string{
			r.Filesystem, count(c.Runs), count(c.WhileGrowing), count(c.LeaderChanges),
			count(c.Acknowledged), count(c.Lost), count(c.Operations), count(c.BrokenRuns),
		})
		for fault, times := range c.Faults {
			faults[fault] += times
		}
	}
	b.table("", rows)
	var counts []string
	for _, fault := range slices.Sorted(maps.Keys(faults)) {
		counts = append(counts, fmt.Sprintf("%s `%s`", count(faults[fault]), fault))
	}
	if counts != nil {
		b.say("The faults: %s.", strings.Join(counts, ", "))
	}
}

// failoverTargets are by the name of the fault.
var failoverTargets = map[string]struct {
	event   string
	p99Ms   float64
	noError bool // the producer must see none
}{
	"power": {"a power cut", 3000, false},
	"term":  {"SIGTERM", 300, true},
}

func clusterFailover(b *block) {
	rows := [][]string{{"the leader meets", "trials", "longest wait, ms (median / p99 / worst)", "errors", "acknowledged", "lost", "target", "verdict"}}
	for _, r := range b.clusterReports("cluster-failover*.json") {
		for _, f := range r.Failover {
			target, ok := failoverTargets[f.Fault]
			if !ok {
				b.fail(fmt.Errorf("failover has no target for the fault %q", f.Fault))
			}
			text := fmt.Sprintf("p99 within %s ms", count(target.p99Ms))
			met := f.Trials > 0 && f.Lost == 0 && f.GapMs.P99 <= target.p99Ms
			if target.noError {
				text += ", and no error"
				met = met && f.Errors == 0
			}
			rows = append(rows, []string{target.event, count(f.Trials), spread(f.GapMs), count(f.Errors), count(f.Acknowledged), count(f.Lost), text, verdict(met)})
		}
	}
	b.table("", rows)
}

// simulatedCluster is the summary that scripts/simulate-cluster prints.
type simulatedCluster struct {
	Histories    int            `json:"histories"`
	FailedSeeds  []uint64       `json:"failed_seeds"`
	Acknowledged int            `json:"acknowledged"`
	Faults       map[string]int `json:"faults"`
	Events       map[string]int `json:"events"`
}

func clusterSimulation(b *block) {
	rows := [][]string{{"histories", "faults", "leaderships", "snapshots sent", "segments mended", "acknowledged", "histories that broke a promise"}}
	for _, s := range recorded[simulatedCluster](b, "cluster-sim*.json") {
		faults := 0
		for _, times := range s.Faults {
			faults += times
		}
		rows = append(rows, []string{
			count(s.Histories), count(faults), count(s.Events["leaderships"]), count(s.Events["snapshots_sent"]),
			count(s.Events["segments_mended"]), count(s.Acknowledged), count(len(s.FailedSeeds)),
		})
	}
	b.table("", rows)
}
