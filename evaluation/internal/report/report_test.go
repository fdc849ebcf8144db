package report

import (
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/evaluation/internal/workload"
	"github.com/weirmq/weir/internal/crash"
	"github.com/weirmq/weir/internal/crash/forwardcheck"
	"github.com/weirmq/weir/internal/crash/jobsim"
	"github.com/weirmq/weir/internal/crash/sim"
)

const (
	realPage    = "../../../docs/report.md"
	realResults = "../../results"
)

var madeUp = result.Provenance{Command: "measure it", Commit: "abc123", Date: "2001-02-03", Hardware: "an abacus"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// fill fills a copy of a page, and gives its path and text.
func fill(t *testing.T, results, text string) (page, filled string, empty []string, err error) {
	page = filepath.Join(t.TempDir(), "report.md")
	if err := os.WriteFile(page, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	empty, err = Draw(results, page)
	return page, string(must(os.ReadFile(page))), empty, err
}

// inventResults makes one of every file. Each system is faster than the one before, so Weir loses.
func inventResults(t *testing.T) string {
	run := result.Run{Provenance: madeUp, Versions: map[string]string{"go": "1"}}
	names := []string{"takeover", "power-cut", "join"}
	for _, w := range workload.All() {
		names = append(names, w.Name)
	}
	others := slices.Concat(result.JoinPace, result.JoinMemory, []string{
		result.P50, result.P99, result.Wire, result.Disk, result.Start, result.Idle, result.Loaded, result.HeldTime, result.LeaderIdle, result.FollowerIdle,
	})
	timeline := []result.Moment{{Seconds: -1, Rate: 9, LeaderMB: 20}, {Seconds: 1, Rate: 5, LeaderMB: 21, JoinerMB: 15}}
	for i, s := range append(system.All(), system.System{System: result.System{Name: "disk"}}) {
		run.Systems = append(run.Systems, s.System)
		for _, name := range names {
			values := result.Values{result.Rate: float64(1000 * (i + 1)), result.Records: 10, result.Lost: 4}
			for _, measure := range others {
				values[measure] = 1
			}
			run.Samples = append(run.Samples, result.Sample{System: s.Name, Workload: name, Round: 1, Values: values, Timeline: timeline})
		}
	}
	crashed := result.Recorded[crash.Report]{Provenance: madeUp, Result: crash.Report{
		Failures:   []crash.Failure{{Fault: "power", Seed: 77, Problems: []string{"a record is gone"}}},
		Crashes:    []crash.Crashes{{Fault: "power", Durability: "fast", Runs: 500, Crashes: 900, PowerCuts: 800, Acknowledged: 1234567, Lost: 89}},
		Loss:       []crash.Loss{{SyncIntervalMs: 10, Ms: crash.Spread{P50: 0, Worst: 12}}},
		Sim:        &sim.Result{States: 100000},
		Jobs:       []crash.JobCrashes{{Fault: "kill", Durability: "sync", Runs: 34, Crashes: 1700, BrokenRuns: 3}},
		JobSim:     &jobsim.Result{States: 4321},
		Duplicates: &crash.Duplicates{Strategies: []crash.Strategy{{Strategy: "batch", Per10000: 5}}},
		Rebalance: &crash.Rebalance{
			SessionMs: 500, Events: []crash.Event{{Event: "kill", ResumeMs: crash.Spread{P99: 101}}},
			Series: []crash.Series{{Event: "kill", StepMs: 10, Lag: []int{0, 0}}, {Event: "freeze", StepMs: 10, Lag: []int{0, 9, 0}}},
		},
	}}
	other := result.Recorded[any]{Provenance: madeUp, Result: map[string]any{"cuts": 200, "control": map[string]any{"durability": "fast", "cuts": 1, "lost": 7}, "targets": []any{map[string]any{"name": "memory", "got": 16, "limit": 15, "unit": "MB"}}}}
	forwarded := result.Recorded[crash.ForwardReport]{Provenance: madeUp, Result: crash.ForwardReport{
		Report:     &crash.Report{Failures: []crash.Failure{{Fault: "kill", Seed: 78, Problems: []string{"lost: record 5"}}}},
		Forwarding: []crash.ForwardCrashes{{Fault: "kill", Victim: "source", Durability: "fast", Runs: 12, Tally: forwardcheck.Tally{Lost: 5}}},
		Link:       &crash.FlakyLink{BreakEveryMs: 3000, OutageMs: 60000, Breaks: 20},
	}}
	clustered := result.Recorded[crash.ClusterReport]{Provenance: madeUp, Result: crash.ClusterReport{
		Report:  &crash.Report{Filesystem: "ext4"},
		Cluster: &crash.ClusterRuns{Runs: 9, Faults: map[string]int{"wipe": 4}, Acknowledged: 5000, Lost: 2, BrokenRuns: 1},
		Failover: []crash.Failover{
			{Fault: "power", Trials: 7, GapMs: crash.Spread{P99: 2900}, Errors: 1},
			{Fault: "term", Trials: 7, GapMs: crash.Spread{P99: 200}, Errors: 1},
		},
	}}
	simulated := result.Recorded[simulatedCluster]{Provenance: madeUp, Result: simulatedCluster{
		Histories: 30, FailedSeeds: []uint64{4}, Acknowledged: 6000,
		Faults: map[string]int{"wipe": 4, "kill": 5}, Events: map[string]int{"leaderships": 70, "snapshots_sent": 8, "segments_mended": 2},
	}}
	figures := result.Recorded[[]result.Figure]{Provenance: madeUp, Result: []result.Figure{
		{What: "forwarding", Unit: "records/s", Rounds: []float64{30, 40, 50}, Against: "straight", Baseline: []float64{100}, AtLeast: 0.5},
	}}
	clusterRun := *run.Only(func(s result.System) bool { return s.Nodes > 1 || s.Name == "weir-sync" || s.Name == "weir-before" })
	clusterRun.Suite = result.Cluster
	run = *run.Only(func(s result.System) bool { return s.Nodes == 0 })
	steadyRun, jobsRun := run, run
	steadyRun.Suite, jobsRun.Suite = result.Steady, result.Jobs
	dir := t.TempDir()
	for files, v := range map[string]any{
		"steady":                       steadyRun,
		"three-nodes":                  clusterRun,
		"jobs":                         jobsRun,
		"speed takeover cuts-1 cuts-2": run,
		"crashes-1 crashes-2 job-crashes fast-loss sim duplicates rebalance": crashed,
		"kafka-cuts footprint":                             other,
		"forward-crashes-1 forward-crashes-2 forward-link": forwarded,
		"cluster-crashes cluster-failover":                 clustered,
		"cluster-sim":                                      simulated,
		"edge-loopback":                                    figures,
	} {
		for name := range strings.FieldsSeq(files) {
			if err := result.Write(filepath.Join(dir, name+".json"), v); err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

func TestEveryBlockAndGraphIsDrawn(t *testing.T) {
	page, text, empty, err := fill(t, inventResults(t), string(must(os.ReadFile(realPage))))
	if err != nil || empty != nil {
		t.Fatalf("error %v, and nothing for %v", err, empty)
	}
	for name := range blocks {
		_, rest, found := strings.Cut(text, "<!-- generated: "+name+" -->")
		if block, _, _ := strings.Cut(rest, "<!-- end -->"); !found || !strings.Contains(block, "`measure it`, at commit abc123 on 2001-02-03; an abacus.") {
			t.Errorf("the block %s is not on the page, or does not give its source", name)
		}
	}
	for _, want := range []string{
		"| power | fast | 1,000 | 1,800 | 2,469,134 | 178 |", // two files, added up
		"| kill | sync | 34 | 1,700 | 0 | 0 | 0 | 0 | 3 |",
		"| **all** |  | 1,000 | 1,600 | 0 |",
		"| 4,321 | 0 | 0 | 0 | 0 |",
		"| nats-default | 2 | 20 | 8 | 2 | 0 |",
		"**A PROMISE WAS BROKEN** (power , seed 77): a record is gone",
		"| fast, as a control | 1 | 0 | 7 |",
		"p99 within 100 ms: **MISSED**",
		"| memory | 16.0 MB | 15 MB | **MISSED** |",
		"| **all** |  |  | 24 | 0 | 0 | 10 |",
		"**A PROMISE WAS BROKEN** (kill , seed 78): lost: record 5",
		"| breaks every 3 s, and is once silent for 60 s | 20 |",
		"| forwarding | 40.0 ±25% records/s | straight: 100 | 0.400 | at least 0.5 | **MISSED** |",
		"*Not measured yet: `link`, `memory`,",
		"| 1x1 | records a second | 6.00k | redis-safest |",
		"| ext4 | 9 | 0 | 0 | 5,000 | 2 | 0 | 1 |",
		"| 30 | 9 | 70 | 8 | 2 | 6,000 | 1 |",
		"| p99 within 3,000 ms | met |",
		"| p99 within 300 ms, and no error | **MISSED** |",
		"| three nodes: ahead of NATS's default | 16x100 |",
		"| a new node catches up: producers keep half their rate | join | 1.00 | 0.500 | the limit | 2.00 | met |",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if _, table, _ := strings.Cut(text, "| Weir / bar |"); strings.Index(table, "**MISSED") > strings.Index(table, "| met") {
		t.Error("the misses do not come first")
	}
	for _, name := range []string{"modes", "crashes", "duplicates", "rebalance", "peers", "partitions", "jobs", "three-nodes", "join"} {
		data := must(os.ReadFile(filepath.Join(filepath.Dir(page), "img", name+".png")))
		if _, err := png.DecodeConfig(strings.NewReader(string(data))); err != nil || !strings.Contains(text, "(img/"+name+".png)") {
			t.Errorf("the graph %s is unreadable (%v) or not on the page", name, err)
		}
	}
}

func TestThePageIsUpToDate(t *testing.T) {
	committed := string(must(os.ReadFile(realPage)))
	_, text, _, err := fill(t, realResults, committed)
	if err != nil || text != committed {
		t.Errorf("docs/report.md differs from its results (%v): go run -C evaluation ./cmd/report", err)
	}
}

func TestWithoutResultsNoFigureStays(t *testing.T) {
	_, text, empty, err := fill(t, t.TempDir(), "Prose.\n<!-- generated: grid -->\n9 million\n<!-- end -->\nMore.\n")
	if want := "Prose.\n<!-- generated: grid -->\n\n*Not measured yet.*\n\n<!-- end -->\nMore.\n"; text != want || err != nil || !slices.Equal(empty, []string{"grid"}) {
		t.Errorf("got %q, %v, %v", text, empty, err)
	}
}

func TestBadInputLeavesThePageAlone(t *testing.T) {
	const block = "<!-- generated: simulation -->\nold\n<!-- end -->\n"
	for _, c := range []struct{ page, json, want string }{
		{"<!-- generated: grid -->\nprose\n" + block, "{}", "has no <!-- end -->"},
		{"<!-- generated: gird -->\n<!-- end -->\n", "{}", "no block is named gird"},
		{block, "{", "sim.json"},
		{block, `{"sim": {"states": 3}}`, "compare record"},
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "sim.json"), []byte(c.json), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, text, _, err := fill(t, dir, c.page); err == nil || !strings.Contains(err.Error(), c.want) || text != c.page {
			t.Errorf("got %v and %q, want %q and no change", err, text, c.want)
		}
	}
}
