package crash

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/crash/powercut"
	"github.com/weirmq/weir/internal/crash/proc"
)

var (
	allFaults      = []string{faultKill, faultPower, faultSim, faultConsumer}
	allModes       = []string{"sync", "interval", modeFast}
	allExperiments = []string{experimentDuplicates, experimentRebalance, experimentCrowd}
)

const weirFlagUsage = "`path` of the weir binary (default: beside this program, built from the current clone, or in PATH)"

// Main runs weir-crash and returns its exit status: 1 for a broken promise or
// a test that could not be run, 2 for wrong usage.
func Main(args []string, stdout, stderr io.Writer) int {
	if proc.IsMember() {
		if err := proc.RunMember(func(h proc.Handler) proc.Handler { return h }); err != nil {
			_, _ = fmt.Fprintln(stderr, "consumer:", err)
			return 1
		}
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	h := &harness{stderr: stderr}
	var failure error
	cmd := h.newCommand(func(asJSON bool) { failure = h.testAndPrint(ctx, stdout, asJSON) })
	cmd.AddCommand(h.newForwardingCommands(func(test forwardingTest, asJSON bool) { failure = h.testForwarding(ctx, test, stdout, asJSON) })...)
	cmd.AddCommand(h.newClusterCommands(func(test clusterTest, asJSON bool) { failure = h.testCluster(ctx, args, test, stdout, asJSON) })...)
	cmd.AddCommand(newExplainCommand(ctx, func(err error) { failure = err }))
	cmd.CompletionOptions.DisableDefaultCmd = true
	cmd.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd.SetOut(stdout)
	if err := cmd.Execute(); err != nil {
		_, _ = fmt.Fprintf(stderr, "weir-crash: %v\nSee weir-crash --help.\n", err)
		return 2
	}
	if failure == nil {
		return 0
	}
	if !errors.Is(failure, errAlreadyTold) {
		_, _ = fmt.Fprintln(stderr, "weir-crash:", failure)
	}
	return 1
}

// newCommand returns a command whose errors are all of usage. It calls run if there is none.
func (h *harness) newCommand(run func(asJSON bool)) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "weir-crash",
		Short: "Crash Weir on purpose and check that it kept its promises",
		Long: `Crash Weir on purpose and check that it kept its promises.

  kill      SIGKILL of a real broker and real consumers
  power     the same, with a power cut on a disk image of its own (Linux, root)
  sim       a crash after every file operation, and a failure of each, on a simulated disk
  consumer  duplicates and rebalancing when consumers die, freeze, leave and join

With no flags it runs, briefly, all that needs no root. It works in the
temporary directory, touches no other broker, and exits 1 if a promise is broken.`,
		Example: `  weir-crash
  weir-crash explain
  sudo weir-crash --fault kill,power --runs 500 --format json > crashes.json
  sudo weir-crash --workload jobs --fault kill,power --runs 34
  sudo weir-crash --fault power --sync-interval 10ms,100ms,1s
  sudo weir-crash forward --fault kill,power --runs 12
  sudo weir-crash cluster --runs 100`,
		Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if h.workload == workloadJobs && !cmd.Flags().Changed("fault") {
				h.faults = []string{faultKill, faultSim}
			}
			if err := errors.Join(among("format", []string{format}, []string{"table", "json"}), h.check(cmd.Flags().Changed)); err != nil {
				return err
			}
			if !cmd.Flags().Changed("seed") {
				h.seed = rand.Uint64N(1e9)
			}
			if !cmd.Flags().Changed("fault") {
				_, _ = fmt.Fprintln(h.stderr, "Real power cuts need root, and are left out: sudo weir-crash --fault power")
			}
			run(format == "json")
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&h.faults, "fault", []string{faultKill, faultSim, faultConsumer}, "`faults` to inject: kill, power, sim, consumer")
	flags.StringVar(&h.workload, "workload", workloadRecords, "records (an ordered group) or jobs (a shared group, dead letters and scheduled records)")
	flags.StringSliceVar(&h.modes, "durability", allModes, "`modes` to test")
	flags.IntVar(&h.runs, "runs", 0, "runs of each mode (kill, power), crash states (sim), or kills of each kind (consumer); a few by default")
	flags.Uint64Var(&h.seed, "seed", 0, "seed of the first run; each further run takes the next (default random)")
	flags.IntVar(&h.parallel, "parallel", 4, "runs, or groups of consumers, side by side")
	flags.DurationSliceVar(&h.intervals, "sync-interval", nil, "with --fault power: measure fast mode's loss under a steady load at these `intervals`")
	flags.StringVar(&h.filesystem, "filesystem", defaultFilesystem, "with --fault power: the disk image's file system, ext4 or xfs")
	flags.StringSliceVar(&h.experiments, "experiment", allExperiments, "with --fault consumer: the `experiments` to run")
	flags.StringVar(&h.weir, "weir", "", weirFlagUsage)
	flags.StringVar(&format, "format", "table", "table or json")
	return cmd
}

// check refuses flags that would test nothing, or something other than was meant.
func (o *options) check(given func(flag string) bool) error {
	if err := errors.Join(among("fault", o.faults, allFaults), among("durability", o.modes, allModes), among("experiment", o.experiments, allExperiments)); err != nil {
		return err
	}
	if err := among("filesystem", []string{o.filesystem}, slices.Sorted(maps.Keys(powercut.FileSystems))); err != nil {
		return err
	}
	if err := among("workload", []string{o.workload}, []string{workloadRecords, workloadJobs}); err != nil {
		return err
	}
	switch {
	case o.workload == workloadJobs && (slices.Contains(o.faults, faultConsumer) || len(o.intervals) > 0):
		return errors.New("--workload jobs takes the faults kill, power and sim, and no --sync-interval")
	case given("filesystem") && !slices.Contains(o.faults, faultPower):
		return errors.New("--filesystem needs --fault power")
	case given("runs") && (o.runs < 1 || o.runs > 1e8):
		return errors.New("--runs must be from 1 to 100,000,000")
	case o.parallel < 1 || o.parallel > 256:
		return errors.New("--parallel must be from 1 to 256")
	case given("experiment") && !slices.Contains(o.faults, faultConsumer):
		return errors.New("--experiment needs --fault consumer")
	case len(o.modes) == 2 && slices.Contains(o.faults, faultSim):
		return errors.New("--fault sim takes one --durability, or all three")
	case len(o.intervals) > 0 && (!slices.Equal(o.faults, []string{faultPower}) || given("durability") && !slices.Equal(o.modes, []string{modeFast})):
		return errors.New("--sync-interval measures fast mode under a power cut: use it with --fault power alone")
	case slices.ContainsFunc(o.intervals, func(d time.Duration) bool { return d < time.Millisecond || d > 20*time.Second }):
		return errors.New("--sync-interval must be from 1ms to 20s")
	}
	return o.checkWeir()
}

func (o *options) checkWeir() error {
	if o.weir == "" {
		return nil
	}
	if _, err := exec.LookPath(o.weir); err != nil {
		return fmt.Errorf("--weir: %w", err)
	}
	return nil
}

func among(flag string, values, allowed []string) error {
	if len(values) == 0 {
		values = []string{""}
	}
	for i, v := range values {
		if !slices.Contains(allowed, v) {
			return fmt.Errorf("--%s is %q; it takes %s", flag, v, strings.Join(allowed, ", "))
		}
		if slices.Index(values, v) < i {
			return fmt.Errorf("--%s names %s twice", flag, v)
		}
	}
	return nil
}

func (h *harness) testAndPrint(ctx context.Context, stdout io.Writer, asJSON bool) error {
	return h.print(ctx, h.test(ctx), &h.report, stdout, asJSON)
}

// A printable is a report that can be laid out for a person, and encoded as JSON.
type printable interface{ writeTables(io.Writer) error }

// print writes the report of a test that ended with err, and returns the command's error.
func (h *harness) print(ctx context.Context, err error, report printable, stdout io.Writer, asJSON bool) error {
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil { // so that no one takes the report for a whole one
		h.report.Skipped = append(h.report.Skipped, "the rest: "+err.Error())
	}
	err = h.verdict(err)
	if asJSON {
		return errors.Join(err, json.NewEncoder(stdout).Encode(report))
	}
	if err := errors.Join(err, report.writeTables(stdout)); err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "\nNo promise was broken (seed %d, %g s).\n", h.seed, h.report.Seconds)
	return err
}
