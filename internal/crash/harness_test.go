package crash

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/netns"
	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/crash/proc"
	"github.com/weirmq/weir/internal/vfs"
)

// hastyVariable plants a fault in the consumers that a test starts.
const hastyVariable = "CRASH_TEST_HASTY_CONSUMER"

var weirPath string

func TestMain(m *testing.M) {
	if proc.IsMember() && os.Getenv(hastyVariable) == "" {
		os.Exit(Main(nil, os.Stdout, os.Stderr))
	}
	if netns.IsRerun() {
		os.Exit(Main(os.Args[1:], os.Stdout, os.Stderr))
	}
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	if proc.IsMember() {
		return runHastyMember()
	}
	dir, err := os.MkdirTemp("", "weir-build-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if weirPath, err = proc.FindWeir(context.Background(), dir); err != nil {
		return err
	}
	m.Run() // the testing package exits with its result
	return nil
}

// runHastyMember lets each record be committed first, and handles it a little
// later. It loses nothing unless it is killed.
func runHastyMember() error {
	var late sync.WaitGroup
	defer late.Wait()
	return proc.RunMember(func(handle proc.Handler) proc.Handler {
		return func(ctx context.Context, m weir.Message) error {
			late.Go(func() {
				time.Sleep(200 * time.Millisecond)
				_ = handle(ctx, m)
			})
			return nil
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needPower(t *testing.T) {
	t.Helper()
	if err := errors.Join(powercut.Ext4.Available(), powercut.XFS.Available()); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
}

// weirCrash runs the command as a user would, and wants that exit status.
func weirCrash(t *testing.T, status int, args string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := Main(append([]string{"--weir", weirPath}, strings.Fields(args)...), &out, &errs); got != status {
		t.Fatalf("weir-crash %s: exit %d, want %d\n%s", args, got, status, &errs)
	}
	return out.String(), errs.String()
}

func reportOf(t *testing.T, status int, args string) (report Report) {
	t.Helper()
	stdout, _ := weirCrash(t, status, args+" --format json")
	must(t, json.Unmarshal([]byte(stdout), &report))
	return report
}

// discard removes, when the test ends, what a run that was meant to fail has kept.
func discard(t *testing.T, kept string) {
	t.Cleanup(func() { must(t, os.RemoveAll(kept)) })
}

func TestSample(t *testing.T) {
	t.Parallel()
	runs := 5
	if testing.Short() {
		runs = 2
	}
	for _, fault := range []string{faultKill, faultPower} {
		t.Run(fault, func(t *testing.T) {
			if fault == faultPower {
				needPower(t)
			}
			report := reportOf(t, 0, fmt.Sprintf("--seed 1 --runs %d --fault %s", runs, fault))
			if len(report.Crashes) != len(allModes) {
				t.Fatalf("got %+v", report)
			}
			for _, c := range report.Crashes {
				mayLose := fault == faultPower && c.Durability == modeFast
				if len(c.Each) != runs || c.Each[runs-1].Seed != uint64(runs) || c.Crashes < c.Runs || c.JournalTurnovers != c.Runs || c.ConsumerKills == 0 || c.Acknowledged == 0 || c.Lost > 0 && !mayLose {
					t.Errorf("got %+v", c)
				}
			}
		})
	}
}

func TestPowerCutsOnXFS(t *testing.T) {
	t.Parallel()
	needPower(t)
	report := reportOf(t, 0, "--seed 1 --runs 3 --fault power --durability sync --filesystem xfs")
	if c := report.Crashes[0]; report.Filesystem != "xfs" || c.Crashes < 3 || c.Acknowledged == 0 || c.Lost > 0 {
		t.Errorf("got %+v", report)
	}
	weirCrash(t, 2, "--fault power --filesystem btrfs")
	weirCrash(t, 2, "--fault kill --filesystem xfs")
}

func TestConsumerExperiments(t *testing.T) {
	t.Parallel()
	report := reportOf(t, 0, "--fault consumer --seed 1 --runs 1")
	for _, s := range report.Duplicates.Strategies {
		if s.Kills != 1 || s.Records == 0 || s.DrainPerSecond == 0 || s.DrainWithHandlerPerSecond == 0 {
			t.Errorf("got %+v", s)
		}
	}
	for _, e := range report.Rebalance.Events {
		if ran := e.Event != eventFreeze || proc.CanFreeze; ran && (e.Runs == 0 || (e.ResumeMs.Worst > 0) != (e.Event != eventNone)) {
			t.Errorf("got %+v", e)
		}
	}
	for _, s := range report.Rebalance.Series {
		if s.Event == eventFreeze && slices.Max(s.Lag) == 0 {
			t.Errorf("a freeze caused no lag: %+v", s)
		}
	}
	var text strings.Builder
	must(t, report.writeTables(&text))
	for _, want := range []string{"\nrecord ", "\nleave ", "\n200 "} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no row %q in:\n%s", want, &text)
		}
	}
}

func TestCatchesConsumerThatCommitsFirst(t *testing.T) {
	t.Setenv(hastyVariable, "1")
	t.Setenv("TMPDIR", t.TempDir())
	t.Run("duplicates", func(t *testing.T) {
		report := reportOf(t, 1, "--fault consumer --experiment duplicates --seed 1 --runs 1")
		if len(report.Failures) != 1 || !strings.Contains(strings.Join(report.Failures[0].Problems, "\n"), "never handled") {
			t.Fatalf("got %+v", report.Failures)
		}
	})
	t.Run("crash run", func(t *testing.T) {
		p := steadyPlan(1, time.Millisecond)
		p.fault, p.durability, p.promises.LosesUnsynced = faultKill, "sync", false
		p.lives = []life{{warmUp: 1, batches: 20, pace: 5 * time.Millisecond, killMember: 19}}
		if o := untilBroken(t, p); o.Violations[check.Missed] == 0 || len(o.Violations) != 1 {
			t.Errorf("got %+v", o.Verdict)
		}
	})
}

// untilBroken repeats a plan, as a starved process can miss the moment of a planted fault.
func untilBroken(t *testing.T, p plan) (o outcome) {
	t.Helper()
	for range 5 {
		var err error
		o, err = execute(t.Context(), weirPath, p)
		must(t, err)
		if len(o.Problems) > 0 {
			discard(t, o.kept)
			break
		}
	}
	return o
}

// Fast mode is held to the promise of sync mode. A kill cannot tell them apart; a power cut must.
func TestCatchesRealLossOfFastMode(t *testing.T) {
	t.Parallel()
	p := steadyPlan(1, 500*time.Millisecond)
	p.promises.LosesUnsynced = false
	p.fault, p.lives = faultKill, []life{{batches: 50, killMember: -1}}
	o, err := execute(t.Context(), weirPath, p)
	if err != nil || len(o.Problems) > 0 || o.Lost > 0 {
		t.Fatalf("after a kill: %+v, %v", o, err)
	}

	needPower(t)
	p.fault, p.lives[0].cut = faultPower, true
	o = untilBroken(t, p)
	if o.Lost == 0 || o.Violations[check.Lost] != o.Lost || len(o.Violations) != 1 {
		t.Fatalf("after a power cut: %+v", o)
	}
	must(t, proc.Verify(weirPath, filepath.Join(o.kept, "data")))
}

// tamperingBroker returns a program like weir that runs a shell command before each
// start of the broker. The command finds the data directory in $data. Call it before
// t.Parallel: a process that another test forks meanwhile would keep the file busy.
func tamperingBroker(t *testing.T, command string) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs a shell")
	}
	path := filepath.Join(t.TempDir(), "weir")
	const script = "#!/bin/sh\nif [ \"$1\" = serve ]; then data=$3; %s; fi\nexec %q \"$@\"\n"
	must(t, os.WriteFile(path, fmt.Appendf(nil, script, command, weirPath), 0o700))
	return path
}

// A broker that says which records it has lost has still lost them.
func TestCatchesLossThatTheBrokerAdmits(t *testing.T) {
	careless := tamperingBroker(t, `rm -f "$data"/topics/*/0/00000000000000000000.log`)
	t.Parallel()
	p := steadyPlan(1, time.Millisecond)
	p.fault, p.durability, p.promises.LosesUnsynced = faultKill, "sync", false
	p.window, p.segmentBytes = 1, 4<<10
	p.lives = []life{{batches: 20, killMember: -1}}
	o, err := execute(t.Context(), careless, p)
	discard(t, o.kept)
	if err != nil || o.Violations[check.Lost] == 0 || !strings.Contains(strings.Join(o.Problems, "\n"), "read back: damaged") {
		t.Fatalf("got %+v, %v", o, err)
	}
}

// This broker's journal is dropped before the segments have its records. The broker
// notices only if a commit of those records happened to be synced in its own segment.
func TestCatchesJournalThatIsDroppedTooEarly(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "journal")
	must(t, commitlog.CreateJournal(vfs.OS, empty))
	hasty := tamperingBroker(t, fmt.Sprintf(`[ -d "$data/journal" ] && rm -r "$data/journal" && cp -r %q "$data/journal"`, empty))
	t.Parallel()
	for _, fault := range []string{faultKill, faultPower} {
		t.Run(fault, func(t *testing.T) {
			if fault == faultPower {
				needPower(t)
			}
			p := steadyPlan(1, time.Millisecond)
			p.fault, p.durability, p.keyed, p.promises = fault, "sync", true, check.Promises{Partitions: 24}
			p.lives = []life{{warmUp: 3, batches: 20, killMember: -1, cut: fault == faultPower}}
			o, err := execute(t.Context(), hasty, p)
			discard(t, o.kept)
			if err != nil || o.Violations[check.Lost] == 0 {
				t.Fatalf("got %+v, %v", o, err)
			}
			if o, err = execute(t.Context(), weirPath, p); err != nil || len(o.Problems) > 0 {
				t.Fatalf("with its journal the broker fails too: %+v, %v", o, err)
			}
		})
	}
}

func TestLossIsMeasured(t *testing.T) {
	t.Parallel()
	needPower(t)
	loss := reportOf(t, 0, "--fault power --sync-interval 100ms --seed 1 --runs 4").Loss
	if len(loss) != 1 || loss[0].SyncIntervalMs != 100 || loss[0].Records.Worst == 0 || loss[0].Ms.Worst == 0 {
		t.Errorf("got %+v", loss)
	}
}

func TestFailureSaysHowToRepeatIt(t *testing.T) {
	forgetful := tamperingBroker(t, `rm -rf "$data"`)
	t.Parallel()
	report := reportOf(t, 1, "--fault kill --durability sync --seed 7 --runs 1 --weir "+forgetful)
	if len(report.Failures) != 1 || report.Crashes[0].BrokenRuns != 1 {
		t.Fatalf("got %+v", report)
	}
	f := report.Failures[0]
	discard(t, f.Data)
	if want := "weir-crash --fault kill --durability sync --seed 7 --runs 1"; f.Again != want {
		t.Errorf("again: %q, want %q", f.Again, want)
	}
	for _, kept := range []string{"log", "data"} {
		_, err := os.Stat(filepath.Join(f.Data, kept))
		must(t, err)
	}
}

func TestCapacitySurvivesPowerCut(t *testing.T) {
	t.Parallel()
	needPower(t)
	const capacity, total = 10_000, 50_000
	modes := allModes
	if testing.Short() {
		modes = []string{modeFast}
	}
	for _, mode := range modes {
		p := steadyPlan(1, 10*time.Millisecond)
		p.durability, p.promises = mode, check.Promises{Partitions: 1, Capacity: capacity, LosesUnsynced: mode == modeFast}
		p.batch, p.value = span{1000, 1000}, span{8, 24}
		p.lives = []life{{warmUp: total / 2000, batches: total / 2000, killMember: -1, cut: true}}
		// Each audit wants exactly the newest records, and as many as the capacity.
		o, err := execute(t.Context(), weirPath, p)
		if err != nil || len(o.Problems) > 0 || o.Acknowledged < total {
			t.Errorf("%s: %+v, %v", mode, o, err)
		}
	}
}

func TestWithoutRoot(t *testing.T) {
	if powercut.Available() == nil {
		canCutPower = func(powercut.FileSystem) error { return errors.New("power cuts need root") }
		defer func() { canCutPower = powercut.FileSystem.Available }()
	}
	stdout, stderr := weirCrash(t, 0, "--fault power,kill --durability sync --runs 1")
	if !strings.Contains(stderr, "power cuts need") || !strings.Contains(stdout, "\nkill ") {
		t.Errorf("got %s%s", stderr, stdout)
	}
	weirCrash(t, 1, "--fault power")
}

func TestSim(t *testing.T) {
	if testing.Short() {
		t.Skip("even the shortest run has a whole sweep, of which the package sim tests a sample")
	}
	t.Parallel()
	if report := reportOf(t, 0, "--fault sim --seed 1 --runs 20"); report.Sim.States < 20 {
		t.Errorf("got %+v", report.Sim)
	}
}

func TestUsage(t *testing.T) {
	for args, want := range map[string]string{
		"--fault flood":                    "it takes kill, power",
		"--fault kill,kill":                "twice",
		"--fault=":                         "it takes",
		"--durability slow":                "it takes sync",
		"--runs 0":                         "--runs",
		"--parallel 0":                     "--parallel",
		"--format xml":                     "it takes table, json",
		"--fault kill --experiment crowd":  "needs --fault consumer",
		"--sync-interval 1s":               "--fault power",
		"--fault power --sync-interval 5":  "missing unit",
		"--fault power --sync-interval 1h": "from 1ms",
		"--weir ./missing":                 "--weir",
		"/mnt":                             "unknown command",
	} {
		if _, stderr := weirCrash(t, 2, args); !strings.Contains(stderr, want) {
			t.Errorf("%s: got %q, want %q in it", args, stderr, want)
		}
	}
}

func TestPlansFollowFromSeeds(t *testing.T) {
	if a, b := randomPlan(1, faultKill, "sync"), randomPlan(1, faultKill, "sync"); !reflect.DeepEqual(a, b) {
		t.Errorf("one seed gave %+v and %+v", a, b)
	}
	for seed := range uint64(1000) {
		p := randomPlan(seed, faultPower, "sync")
		if !p.lives[len(p.lives)-1].cut || p.batch.most < p.batch.least || p.promises.LosesUnsynced {
			t.Fatalf("seed %d: %+v", seed, p)
		}
	}
}

func TestSpread(t *testing.T) {
	var sample []float64
	for i := range 200 {
		sample = append(sample, float64(200-i))
	}
	if got, want := spreadOf(sample), (Spread{100, 198, 200}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
