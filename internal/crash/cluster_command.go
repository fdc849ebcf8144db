package crash

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/crash/netns"
	"github.com/weirmq/weir/internal/crash/powercut"
)

// A clusterTest is the work of one subcommand. It adds what it finds to the report.
type clusterTest func(context.Context, *ClusterReport) error

// A clusterRunner is called by a subcommand whose flags are right.
type clusterRunner func(test clusterTest, asJSON bool)

// errAlreadyTold is the failure of a copy of this program, which has printed its own error.
var errAlreadyTold = errors.New("the test failed")

// newClusterCommands returns the subcommands that test a cluster.
func (h *harness) newClusterCommands(run clusterRunner) []*cobra.Command {
	cluster := &cobra.Command{
		Use:   "cluster",
		Short: "Crash, partition, pause and wipe the nodes of a cluster",
		Long: `Crash, partition, pause and wipe the nodes of a cluster of three, under load.

Each node is a real process with a network namespace and a disk image of its own,
so this needs Linux and root. The machine's own network is left alone.

  kill       SIGKILL of one node
  power      a power cut of one node
  blackout   a power cut of all three
  partition  one node loses its links to one or both of the others
  one-way    the same, in one direction only
  pause      SIGSTOP of one node
  term       SIGTERM of one node
  wipe       one node loses its power and its data, and joins again`,
		Example: "  sudo weir-crash cluster --runs 500 --parallel 12",
	}
	h.addClusterFlags(cluster, allClusterFaults, "runs, of three faults each", func(asJSON bool) { run(h.crashClusters, asJSON) })

	failover := &cobra.Command{
		Use:   "failover",
		Short: "Measure how long a producer waits when a cluster loses its leader",
		Long: `Measure how long a producer waits when a cluster loses its leader.

A trial cuts the leader's power, or sends it SIGTERM, under a steady producer that
has every node's address. It reports the longest gap between acknowledgements, and
the errors that the producer saw. It needs Linux and root.`,
		Example: "  sudo weir-crash failover --runs 100",
	}
	h.addClusterFlags(failover, []string{faultPower, faultTerm}, "trials of each fault", func(asJSON bool) { run(h.measureFailover, asJSON) })
	return []*cobra.Command{cluster, failover}
}

func (h *harness) addClusterFlags(cmd *cobra.Command, allowed []string, runsUsage string, run func(asJSON bool)) {
	flags := cmd.Flags()
	faults := flags.StringSlice("fault", allowed, "`faults` to inject: "+strings.Join(allowed, ", "))
	runs := flags.Int("runs", 4, runsUsage)
	flags.IntVar(&h.parallel, "parallel", 4, "clusters side by side")
	flags.StringVar(&h.filesystem, "filesystem", defaultFilesystem, "the disk images' file system, ext4 or xfs")
	check := func() error {
		h.faults, h.runs = *faults, *runs
		switch {
		case h.runs < 1 || h.runs > 1e6:
			return errors.New("--runs must be from 1 to 1,000,000")
		case h.parallel < 1 || h.parallel > 64:
			return errors.New("--parallel must be from 1 to 64")
		}
		filesystems := slices.Sorted(maps.Keys(powercut.FileSystems))
		return errors.Join(among("fault", h.faults, allowed), among("filesystem", []string{h.filesystem}, filesystems), h.checkWeir())
	}
	h.complete(cmd, check, run)
}

// testCluster runs a subcommand's test, and prints its report. The clients must be on the
// test's own network, so the program first runs itself again there, with the same args.
func (h *harness) testCluster(ctx context.Context, args []string, test clusterTest, stdout io.Writer, asJSON bool) error {
	if netns.IsRerun() {
		report := &ClusterReport{Report: &h.report}
		return h.testInto(ctx, report, func() error {
			h.report.Filesystem = h.filesystem
			return test(ctx, report)
		}, stdout, asJSON)
	}
	if err := errors.Join(canCutPower(powercut.FileSystems[h.filesystem]), netns.Available()); err != nil {
		return err
	}
	return h.withWeir(ctx, func() error { // here, where a build can still fetch modules
		status, err := netns.Rerun(ctx, slices.Concat(args, []string{"--weir", h.weir}), stdout, h.stderr)
		if status != 0 {
			return errAlreadyTold
		}
		return err
	})
}
