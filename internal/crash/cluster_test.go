package crash

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/crash/netns"
)

func needMachines(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it only drives other programs")
	}
	needPower(t)
	if err := netns.Available(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
}

func clusterReportOf(t *testing.T, args string) (report ClusterReport) {
	t.Helper()
	stdout, _ := weirCrash(t, 0, args+" --format json")
	must(t, json.Unmarshal([]byte(stdout), &report))
	return report
}

func TestClusterSample(t *testing.T) {
	needMachines(t)
	t.Parallel()
	// These seeds have every fault between them.
	c := clusterReportOf(t, "cluster --seed 34 --runs 4").Cluster
	if c.Runs != 4 || len(c.Faults) != len(allClusterFaults) || c.LeaderChanges == 0 || c.Operations == 0 {
		t.Errorf("the sample tested too little: %+v", c)
	}
}

func TestFailoverSample(t *testing.T) {
	needMachines(t)
	t.Parallel()
	report := clusterReportOf(t, "failover --seed 1 --runs 2 --parallel 2")
	if len(report.Failover) != 2 {
		t.Fatalf("the report has %d faults, want 2", len(report.Failover))
	}
	for _, f := range report.Failover {
		if f.Trials != 2 || f.Acknowledged == 0 || f.Errors > 0 {
			t.Errorf("want two trials with no error: %+v", f)
		}
		// No election begins so soon, so a shorter gap would mean that the trial missed the leader.
		if f.Fault == faultPower && f.GapMs.P50 < 500 {
			t.Errorf("a power cut cost only %g ms", f.GapMs.P50)
		}
	}
}

func TestClusterUsage(t *testing.T) {
	for args, want := range map[string]string{
		"cluster --fault sim":        "it takes kill, power, blackout",
		"cluster --runs 0":           "--runs",
		"cluster --parallel 65":      "--parallel",
		"cluster --filesystem btrfs": "it takes ext4, xfs",
		"failover --fault kill":      "it takes power, term",
		"failover --weir ./missing":  "--weir",
	} {
		if _, stderr := weirCrash(t, 2, args); !strings.Contains(stderr, want) {
			t.Errorf("%s: got %q, want %q in it", args, stderr, want)
		}
	}
}
