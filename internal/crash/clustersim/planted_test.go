package clustersim

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/weirmq/weir/internal/crash/plant"
)

// Each file in testdata/planted is a fault in the product. Its comment ends with "Caught as: " and
// the rule of the checker that must report it. It has these sections:
//
//	-- tests --       the tests of this package that must catch it, one to a line
//	-- PATH --        text that occurs once in that source file
//	-- becomes --     what replaces that text; more such pairs may follow
//
// Package plant says how the patches are applied.

// A test plays up to plantedSeeds seeds, seedsAtOnce in each process, to catch a fault.
const plantedSeeds, seedsAtOnce = 300, 10

type plantedFault struct {
	name, rule string
	tests      []string
	edits      []txtar.File // in pairs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readPlantedFaults(t *testing.T) (faults []plantedFault) {
	t.Helper()
	paths, err := filepath.Glob("testdata/planted/*.txtar")
	must(t, err)
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		must(t, err)
		_, rule, found := strings.Cut(strings.TrimSpace(string(archive.Comment)), "Caught as: ")
		if !found || len(archive.Files) < 3 || len(archive.Files)%2 == 0 {
			t.Fatalf("%s must have its rule, its tests, and then pairs of sections", path)
		}
		name := strings.TrimSuffix(filepath.Base(path), ".txtar")
		faults = append(faults, plantedFault{name, rule, strings.Fields(plant.Section(archive.Files[0])), archive.Files[1:]})
	}
	if len(faults) == 0 {
		t.Fatal("no fault is planted")
	}
	return faults
}

func patchSources(t *testing.T, faults []plantedFault) plant.Sources {
	t.Helper()
	sources := plant.Sources{}
	for _, f := range faults {
		must(t, sources.Patch("../../..", f.name, f.edits))
	}
	return sources
}

// buildPlanted builds these tests with patched sources, and returns the program's path.
func buildPlanted(t *testing.T, sources plant.Sources) string {
	t.Helper()
	dir := t.TempDir()
	overlay, err := sources.Overlay(dir)
	must(t, err)
	program := filepath.Join(dir, "planted.exe")
	out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-ldflags=-w", "-o", program).CombinedOutput()
	if err != nil {
		t.Fatalf("the patched node does not build: %v\n%s", err, out)
	}
	return program
}

func runPlanted(t *testing.T, program, fault, test string, seed int) (output string, passed bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "-test.run", "^"+test+"$", "-seed", strconv.Itoa(seed), "-histories", strconv.Itoa(seedsAtOnce))
	cmd.Env = append(os.Environ(), plant.Choose(fault))
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	faults := readPlantedFaults(t)
	sources := patchSources(t, faults)
	if testing.Short() {
		t.Skip("it only drives other programs")
	}
	program := buildPlanted(t, sources)
	for _, f := range faults {
		for _, test := range f.tests {
			t.Run(f.name+"/"+test, func(t *testing.T) { wantCaught(t, program, f, test) })
		}
	}
}

// wantCaught requires that the checker reports the fault, on seeds that pass without it.
func wantCaught(t *testing.T, program string, f plantedFault, test string) {
	t.Helper()
	var output string
	for seed := 1; seed <= plantedSeeds; seed += seedsAtOnce {
		output, _ = runPlanted(t, program, f.name, test, seed)
		for line := range strings.Lines(output) {
			if !strings.HasPrefix(strings.TrimSpace(line), f.rule) {
				continue
			}
			t.Logf("from seed %d: %s", seed, strings.TrimSpace(line))
			if output, passed := runPlanted(t, program, "", test, seed); !passed {
				t.Errorf("with no fault planted:\n%s", output)
			}
			return
		}
	}
	t.Errorf("none of %d seeds broke the rule %q; the last printed:\n%s", plantedSeeds, f.rule, output)
}
