package crash

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/weirmq/weir/internal/crash/forwardcheck"
	"github.com/weirmq/weir/internal/crash/plant"
)

// A forwardingFault is a patch, as planted_test.go describes them, and the command that must catch it.
type forwardingFault struct {
	name               string
	command            string
	breaks             forwardcheck.Rule
	path, old, becomes string
}

var forwardingFaults = []forwardingFault{
	{
		name: "stored-before-the-sync", breaks: forwardcheck.Lost,
		command: "forward --fault power --victim destination --durability fast",
		path:    "internal/server/produce.go",
		old:     "if c.produce.Durable {",
		becomes: "if c.produce.Durable && !PLANTED {",
	},
	{
		name: "no-answer-counts-as-stored", breaks: forwardcheck.Lost,
		command: "forward --fault kill --victim destination --durability sync",
		path:    "internal/forward/weir_produce.go",
		old:     "func weirFailure(err error) result {",
		becomes: "func weirFailure(err error) result {\nif PLANTED {\nreturn result{outcome: stored}\n}",
	},
	{
		name: "headers-dropped", breaks: forwardcheck.Altered,
		command: "forward --fault kill --victim forwarder --durability sync",
		path:    "internal/forward/run.go",
		old:     "b.open.count++",
		becomes: "b.open.count++\nif PLANTED {\nrec.Headers = nil\n}",
	},
	{
		name: "batch-reversed", breaks: forwardcheck.Reordered,
		command: "forward --fault kill --victim destination --durability interval",
		path:    "internal/forward/weir_produce.go",
		old:     "for _, r := range bt.runs {",
		becomes: "for i, r := range bt.runs {\nif PLANTED {\nr = bt.runs[len(bt.runs)-1-i]\n}",
	},
	{
		name: "retry-is-a-new-batch", breaks: forwardcheck.Repeated,
		command: "link --records 1500 --breaks 4 --break-every 400ms --outage 0",
		path:    "internal/forward/weir_produce.go",
		old:     "data.Seal(bt.producer, bt.sequence, bt.count)",
		becomes: "data.Seal(bt.producer, bt.sequence, bt.count)\nif PLANTED {\ndata.Seal(0, 0, bt.count)\n}",
	},
}

// forwardingSeeds is how many runs may miss a fault. Most are caught by the first.
const forwardingSeeds = 20

func TestPlantedFaultsOfForwardingAreCaught(t *testing.T) {
	var patches []plantedFault
	for _, f := range forwardingFaults {
		edits := []txtar.File{{Name: f.path, Data: []byte(f.old)}, {Data: []byte(f.becomes)}}
		patches = append(patches, plantedFault{name: f.name, edits: edits})
	}
	if testing.Short() {
		patchSources(t, patches) // which fails if one no longer applies
		return
	}
	t.Parallel()
	program := buildPlanted(t, patches)
	if problems := subcommandPlanted(t, program, "", forwardingFaults[1].command, 1); len(problems) > 0 {
		t.Fatalf("with no fault planted: %q", problems)
	}
	for _, f := range forwardingFaults {
		t.Run(f.name, func(t *testing.T) {
			if strings.Contains(f.command, faultPower) {
				needPower(t)
			}
			t.Parallel()
			for seed := 1; seed <= forwardingSeeds; seed++ {
				for _, problem := range subcommandPlanted(t, program, f.name, f.command, seed) {
					if strings.HasPrefix(problem, string(f.breaks)+":") {
						t.Logf("seed %d: %s", seed, problem)
						return
					}
				}
			}
			t.Errorf("none of %d runs found a record %s", forwardingSeeds, f.breaks)
		})
	}
}

// subcommandPlanted runs a subcommand, and returns the problems that it found.
func subcommandPlanted(t *testing.T, program, fault, command string, seed int) (problems []string) {
	t.Helper()
	args := fmt.Sprintf("%s --seed %d --format json", command, seed)
	cmd := exec.CommandContext(t.Context(), program, strings.Fields(args)...)
	cmd.Env = append(os.Environ(), plant.Choose(fault), "TMPDIR="+t.TempDir())
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var report Report
	if json.Unmarshal(out, &report) != nil || err == nil && len(report.Failures) > 0 {
		t.Fatalf("weir-crash %s: %v\n%s", args, err, &stderr)
	}
	for _, f := range report.Failures {
		problems = append(problems, f.Problems...)
	}
	return problems
}
