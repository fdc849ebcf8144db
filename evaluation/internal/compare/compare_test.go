package compare

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

func TestMain(m *testing.M) {
	system.RunChild()
	m.Run()
}

// TestWeirAndTheFloor runs a workload of each kind on real processes. It asserts nothing about speed.
func TestWeirAndTheFloor(t *testing.T) {
	dir, out := t.TempDir(), filepath.Join(t.TempDir(), "run.json")
	var printed bytes.Buffer
	args := []string{
		"-systems", "floor,weir-sync,weir-kafka,slow-sync,disk", "-workloads", "16x10,keyed-8,together,catch-up,latency,fsync-overwrite,bytes-100,process,cli-*,takeover",
		"-rounds", "1", "-duration", "20ms", "-dir", dir, "-out", out,
	}
	if err := Main(t.Context(), slices.Concat(args, speedParts, []string{takeover}), &printed, &printed); err != nil {
		t.Fatalf("%v\n%s", err, &printed)
	}
	var run result.Run
	if err := result.Read(out, &run); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"fsync floor", "produce to handler", "wire", "disk", "weir produce"} {
		if !slices.ContainsFunc(run.Verdicts, func(v result.Verdict) bool { return strings.Contains(v.Target, want) && v.Got > 0 }) {
			t.Errorf("no verdict on %q:\n%s", want, &printed)
		}
	}
	if wait := run.Stat("slow-sync", "16x10", result.P50).Median; wait < 5 {
		t.Errorf("an acknowledgement took %v ms, less than one simulated sync", wait)
	}
	if extra := run.Stat("weir-sync", "bytes-100", result.Disk).Median; extra < 1 || extra > 2 {
		t.Errorf("counted %v%% extra on disk, but a record adds one byte in 100 and a header little more", extra)
	}
	if run.Stat("weir-sync", takeover, result.HeldTime).N != 1 {
		t.Error("no takeover was timed")
	}
	if data, _ := os.ReadFile(out); bytes.Contains(data, []byte(filepath.Dir(dir))) {
		t.Errorf("a path of this machine was recorded in %s", run.Command)
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// TestTheSteadyState runs the workloads that only the steady state has. It asserts nothing about speed.
func TestTheSteadyState(t *testing.T) {
	out := filepath.Join(t.TempDir(), "run.json")
	var printed bytes.Buffer
	args := []string{
		"-systems", "floor-ahead,weir-sync", "-workloads", "16x100,topics-64,lone,together,long-1x1",
		"-rounds", "1", "-duration", "20ms", "-dir", t.TempDir(), "-out", out, steadyAlias, "long",
	}
	if err := Main(t.Context(), args, &printed, &printed); err != nil {
		t.Fatalf("%v\n%s", err, &printed)
	}
	var run result.Run
	if err := result.Read(out, &run); err != nil {
		t.Fatal(err)
	}
	var judged []string
	for _, v := range run.Verdicts {
		judged = append(judged, v.Workload+" by "+v.Against)
	}
	if want := []string{"16x100 by floor-ahead", "long-1x1 by floor-ahead", "together by 16x100"}; !slices.Equal(judged, want) {
		t.Errorf("judged %q, want %q", judged, want)
	}
	if run.Stat("weir-sync", "lone", result.P99).Median <= 0 || run.Stat("weir-sync", "topics-64", result.Rate).Median <= 0 {
		t.Errorf("the lone producer or the many topics were not timed:\n%s", &printed)
	}
}

// TestThreeNodes runs Weir's own cells, of which the join takes two rounds so that
// the second starts from a cluster that has changed. It asserts nothing about speed.
func TestThreeNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("it only drives other programs")
	}
	dir, out := t.TempDir(), filepath.Join(t.TempDir(), "run.json")
	var printed bytes.Buffer
	args := []string{
		"-systems", "weir*", "-workloads", "16x100,nodes-idle,join", "-before", "HEAD", "-backlog", "0.005",
		"-rounds", "2", "-duration", "40ms", "-dir", dir, "-out", out, clusterAlias,
	}
	if err := Main(t.Context(), args, &printed, &printed); err != nil {
		t.Fatalf("%v\n%s", err, &printed)
	}
	var run result.Run
	if err := result.Read(out, &run); err != nil {
		t.Fatal(err)
	}
	for _, want := range []struct{ system, workload, measure string }{
		{"weir3", "16x100", result.Rate},
		{"weir3", "nodes-idle", result.FollowerIdle},
		{"weir3", join, result.JoinerPeak},
		{"weir-before", "16x100", result.Rate},
	} {
		if stat := run.Stat(want.system, want.workload, want.measure); stat.N != 2 || stat.Min <= 0 {
			t.Errorf("%v was not measured in each round:\n%s", want, &printed)
		}
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// TestEveryTargetIsPlanned gives each part made-up figures, and looks for a target that none can judge.
func TestEveryTargetIsPlanned(t *testing.T) {
	for suite, parts := range map[result.Suite][]part{result.Standard: standardParts, result.Steady: steadyParts, result.Jobs: jobParts, result.Cluster: clusterParts} {
		var verdicts []result.Verdict
		for _, p := range parts {
			verdicts = append(verdicts, inventRun(t, p.name).Judge()...)
		}
		if open := result.Unjudged(suite, verdicts); open != nil {
			t.Errorf("never judged: %q", open)
		}
	}
}

func inventRun(t *testing.T, part string) *result.Run {
	steps, err := plan([]string{part}, "*", "*")
	if err != nil {
		t.Fatal(err)
	}
	run := &result.Run{Suite: suiteOf(part)}
	for _, s := range allSystems() {
		run.Systems = append(run.Systems, s.System)
	}
	values := result.Values{
		result.Rate: 1, result.P99: 1, result.Wire: 1, result.Disk: 1, result.Idle: 1, result.Loaded: 1, result.Start: 1,
		result.P50: 1, result.CPU: 1, result.Traffic: 1,
		result.RateKept: 1, result.JoinerGrowth: 1, result.LeaderGrowth: 1, result.LeaderIdle: 1, result.FollowerIdle: 1,
	}
	for _, st := range steps {
		for _, s := range st.systems {
			run.Samples = append(run.Samples, result.Sample{System: s.Name, Workload: st.workload, Values: values})
		}
	}
	return run
}

func TestWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"-systems wier":          `no system matches "wier"`,
		"-workloads 1x1,[":       `no workload matches "["`,
		"grid -rounds 1":         "flags come before",
		"grid steady":            "different targets",
		"steady jobs":            "different targets",
		"-rounds 0":              "at least 1",
		"-systems disk grid":     "none of those systems",
		"record only-a-file":     "needs a file and a command",
		"record x.json echo hi!": "printed no JSON",
	} {
		if err := Main(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestRecordKeepsWhatAFailingCommandPrinted(t *testing.T) {
	out := filepath.Join(t.TempDir(), "broken.json")
	if err := Main(t.Context(), []string{"record", out, "/bin/sh", "-c", "echo 7; exit 1"}, io.Discard, io.Discard); err == nil {
		t.Error("the failure was not passed on")
	}
	var got result.Recorded[json.Number]
	if err := result.Read(out, &got); err != nil {
		t.Fatal(err)
	}
	if got.Result != "7" || got.Command != "sh -c 'echo 7; exit 1'" || got.Commit == "" || !strings.Contains(got.Hardware, "cores") {
		t.Errorf("got %+v", got)
	}
}

func TestRecordedErrorsHoldNoPath(t *testing.T) {
	if got := withoutPaths(errors.New("open /home/x/log: 1/2 done\nmore")); got != "open PATH: 1/2 done" {
		t.Errorf("got %q", got)
	}
}
