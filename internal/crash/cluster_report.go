package crash

import (
	"io"
	"text/tabwriter"

	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// ClusterReport is what `weir-crash cluster` and `weir-crash failover` print with --format json.
type ClusterReport struct {
	*Report
	Cluster  *ClusterRuns `json:"cluster,omitempty"`
	Failover []Failover   `json:"failover,omitempty"`
}

// ClusterRuns sums up the randomised runs of a cluster that came to a verdict.
type ClusterRuns struct {
	Runs          int                       `json:"runs"`
	Faults        map[string]int            `json:"faults"`
	WhileGrowing  int                       `json:"faults_while_growing"` // the status just before them did not show three voters
	LeaderChanges int                       `json:"leader_changes"`       // the least that there were
	Snapshots     int                       `json:"snapshots"`            // taken by nodes that had fallen behind
	Acknowledged  int                       `json:"acknowledged"`         // not counting the records from before the cluster
	Refused       int                       `json:"refused"`
	Unknown       int                       `json:"unknown"`
	Operations    int                       `json:"operations"` // checked for linearizability
	Lost          int                       `json:"lost"`
	Violations    map[clustercheck.Rule]int `json:"violations"`
	BrokenRuns    int                       `json:"broken_runs"`
}

func (sum *ClusterRuns) add(o clusterOutcome) {
	sum.Runs++
	for _, fault := range o.faults {
		sum.Faults[fault]++
	}
	sum.WhileGrowing += o.whileGrowing
	sum.LeaderChanges += o.leaderChanges
	sum.Snapshots += o.snapshots
	sum.Acknowledged += o.acknowledged
	sum.Refused += o.Refused
	sum.Unknown += o.Unknown
	sum.Operations += o.Operations
	sum.Lost += o.Counts[clustercheck.Lost]
	for rule, n := range o.Counts {
		sum.Violations[rule] += n
	}
	sum.BrokenRuns += min(len(o.problems), 1)
}

// Failover is how long a producer waits when the leader meets one fault.
type Failover struct {
	Fault        string          `json:"fault"`
	Trials       int             `json:"trials"`
	GapMs        Spread          `json:"gap_ms"` // of each trial's longest time between two acknowledgements
	Errors       int             `json:"errors"` // that Produce returned
	Acknowledged int             `json:"acknowledged"`
	Lost         int             `json:"lost"`
	Each         []FailoverTrial `json:"each"`
}

// FailoverTrial is one loss of the leader.
type FailoverTrial struct {
	GapMs         float64 `json:"gap_ms"`
	Errors        int     `json:"errors"`
	DialledLeader bool    `json:"dialled_leader"` // the leader was first in the producer's list
}

func (sum *Failover) add(trials []FailoverTrial, o clusterOutcome) {
	sum.Each = append(sum.Each, trials...)
	sum.Trials = len(sum.Each)
	sum.Acknowledged += o.Acknowledged
	sum.Lost += o.Counts[clustercheck.Lost]
	for _, trial := range trials {
		sum.Errors += trial.Errors
	}
	var gaps []float64
	for _, trial := range sum.Each {
		gaps = append(gaps, trial.GapMs)
	}
	sum.GapMs = spreadOf(gaps)
}

func (r *ClusterReport) writeTables(w io.Writer) error {
	t := tables{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if c := r.Cluster; c != nil {
		t.begin("A cluster of three", "RUNS", "FAULTS WHILE GROWING", "LEADER CHANGES", "SNAPSHOTS", "ACKNOWLEDGED", "LOST", "OPERATIONS ORDERED", "BROKEN RUNS")
		t.row(c.Runs, c.WhileGrowing, c.LeaderChanges, c.Snapshots, c.Acknowledged, c.Lost, c.Operations, c.BrokenRuns)
		t.begin("Its faults", "FAULT", "TIMES")
		for _, fault := range allClusterFaults {
			t.row(fault, c.Faults[fault])
		}
	}
	if len(r.Failover) > 0 {
		t.begin("The loss of a leader", "FAULT", "TRIALS", "GAP MS (P50 / P99 / WORST)", "ERRORS", "ACKNOWLEDGED", "LOST")
	}
	for _, f := range r.Failover {
		t.row(f.Fault, f.Trials, f.GapMs, f.Errors, f.Acknowledged, f.Lost)
	}
	return t.Flush()
}
