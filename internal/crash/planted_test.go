package crash

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/weirmq/weir/internal/crash/plant"
)

// Each file in testdata/planted is a fault in the broker, and its name begins with
// the number of the promise that the fault breaks. It has these sections:
//
//	-- faults --      flags of weir-crash, a line for each run that must catch it; the
//	                  workload is jobs and the first seed is 1, unless they say otherwise
//	-- PATH --        text that occurs once in that source file
//	-- becomes --     what replaces that text; more such pairs may follow
//
// Where several rules guard a promise, the comment at the top ends with "Caught as: "
// and some words of the problem that the right rule reports.
//
// Package plant says how the patches are applied.

// plantedSeeds is how many runs may miss a fault. Most are caught by the first or second.
const plantedSeeds = 100

type plantedFault struct {
	name    string
	promise int
	words   string
	runs    []string
	edits   []txtar.File // in pairs
}

func readPlantedFaults(t *testing.T) (faults []plantedFault) {
	t.Helper()
	paths, err := filepath.Glob("testdata/planted/*.txtar")
	must(t, err)
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		must(t, err)
		if len(archive.Files) < 3 || len(archive.Files)%2 == 0 {
			t.Fatalf("%s must have its faults, and then pairs of sections", path)
		}
		f := plantedFault{name: strings.TrimSuffix(filepath.Base(path), ".txtar"), edits: archive.Files[1:]}
		f.runs = strings.Split(plant.Section(archive.Files[0]), "\n")
		_, f.words, _ = strings.Cut(strings.TrimSpace(string(archive.Comment)), "Caught as: ")
		f.promise, err = strconv.Atoi(f.name[:2])
		must(t, err)
		faults = append(faults, f)
	}
	return faults
}

func patchSources(t *testing.T, faults []plantedFault) plant.Sources {
	t.Helper()
	sources := plant.Sources{}
	for _, f := range faults {
		must(t, sources.Patch("../..", f.name, f.edits))
	}
	return sources
}

// buildPlanted builds weir and weir-crash with the patches, and returns the path of weir-crash.
func buildPlanted(t *testing.T, faults []plantedFault) string {
	t.Helper()
	dir := t.TempDir()
	overlay, err := patchSources(t, faults).Overlay(dir)
	must(t, err)
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-overlay", overlay, "-ldflags=-w", "-o", dir, "./cmd/...")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("the patched broker does not build: %v\n%s", err, out)
	}
	return filepath.Join(dir, "weir-crash")
}

// runPlanted makes one run, and returns the problems that it found.
func runPlanted(t *testing.T, program, fault, flags string, seed int) (problems []string) {
	t.Helper()
	args := fmt.Sprintf("--workload jobs %s --seed %d --runs 1 --parallel 1 --format json", flags, seed)
	cmd := exec.CommandContext(t.Context(), program, strings.Fields(args)...)
	cmd.Env = append(os.Environ(), plant.Choose(fault), "TMPDIR="+t.TempDir())
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var report Report
	if json.Unmarshal(out, &report) != nil || (err != nil) != (len(report.Failures) > 0) {
		t.Fatalf("weir-crash %s: %v\n%s", args, err, &stderr)
	}
	for _, f := range report.Failures {
		problems = append(problems, f.Problems...)
		if f.Fault == faultSim {
			wantExplained(t, program, f)
		}
	}
	return problems
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("it only drives other programs")
	}
	t.Parallel()
	faults := readPlantedFaults(t)
	program := buildPlanted(t, faults)
	if problems := runPlanted(t, program, "", "--fault sim", 1); len(problems) > 0 {
		t.Fatalf("with no fault planted: %q", problems)
	}
	for _, f := range faults {
		for _, flags := range f.runs {
			t.Run(f.name+"/"+strings.Fields(flags)[1], func(t *testing.T) {
				if strings.Contains(flags, faultPower) {
					needPower(t)
				}
				t.Parallel()
				wantCaught(t, program, f, flags)
			})
		}
	}
}

func wantCaught(t *testing.T, program string, f plantedFault, flags string) {
	t.Helper()
	first := 1
	if _, seed, given := strings.Cut(flags, "--seed "); given {
		_, err := fmt.Sscan(seed, &first)
		must(t, err)
	}
	for seed := first; seed < first+plantedSeeds; seed++ {
		for _, problem := range runPlanted(t, program, f.name, flags, seed) {
			if strings.HasPrefix(problem, fmt.Sprintf("promise %d:", f.promise)) && strings.Contains(problem, f.words) {
				t.Logf("seed %d: %s", seed, problem)
				return
			}
		}
	}
	t.Errorf("none of %d runs found promise %d broken", plantedSeeds, f.promise)
}

func TestEachPromiseOfAQueueHasAPlantedFault(t *testing.T) {
	faults := readPlantedFaults(t)
	patchSources(t, faults) // which fails if one no longer applies
	planted := map[int]bool{}
	for _, f := range faults {
		planted[f.promise] = true
	}
	docs, err := os.ReadFile("../../docs/durability.md")
	must(t, err)
	promises := 0
	for line := range strings.Lines(string(docs)) {
		var promise int
		if _, err := fmt.Sscanf(line, "| %d |", &promise); err != nil {
			continue
		}
		promises++
		if !planted[promise] {
			t.Errorf("promise %d has no planted fault", promise)
		}
	}
	if promises == 0 {
		t.Error("docs/durability.md has no table of numbered promises")
	}
}
