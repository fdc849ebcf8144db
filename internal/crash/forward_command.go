package crash

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/crash/powercut"
)

// A forwardingTest is the work of one subcommand. It adds what it finds to the report.
type forwardingTest func(context.Context, *ForwardReport) error

// A forwardingRunner is called by a subcommand whose flags are right.
type forwardingRunner func(test forwardingTest, asJSON bool)

// newForwardingCommands returns the subcommands that test `weir forward`.
func (h *harness) newForwardingCommands(run forwardingRunner) []*cobra.Command {
	return []*cobra.Command{h.newForwardCommand(run), h.newLinkCommand(run)}
}

func (h *harness) newForwardCommand(run forwardingRunner) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forward",
		Short: "Crash the source, the destination and the forwarder of weir forward",
		Long: `Crash the source, the destination and the forwarder of weir forward, under load.

Every record that the source acknowledged must reach the destination unchanged,
and in order. Repeats are allowed, and counted. The forwarder has no disk, so its
power cut is that of its machine, and takes the source too.`,
		Example: "  sudo weir-crash forward --fault kill,power --runs 12",
	}
	var faults, victims []string
	flags := cmd.Flags()
	flags.StringSliceVar(&faults, "fault", []string{faultKill}, "`faults` to inject: kill, power (Linux, root)")
	flags.StringSliceVar(&victims, "victim", allVictims, "the `processes` to crash")
	flags.StringSliceVar(&h.modes, "durability", allModes, "`modes` of the destination's topics")
	flags.IntVar(&h.runs, "runs", 0, "runs of each fault, victim and mode (default 1)")
	flags.IntVar(&h.parallel, "parallel", 4, "runs side by side")
	flags.StringVar(&h.filesystem, "filesystem", defaultFilesystem, "with --fault power: the disk image's file system, ext4 or xfs")
	check := func() error {
		h.faults = faults
		if err := errors.Join(among("fault", faults, []string{faultKill, faultPower}), among("victim", victims, allVictims)); err != nil {
			return err
		}
		if !flags.Changed("runs") {
			h.runs = 1
		}
		return h.check(flags.Changed)
	}
	test := func(ctx context.Context, report *ForwardReport) error {
		if slices.Contains(h.faults, faultPower) {
			h.report.Filesystem = h.filesystem
			if err := canCutPower(powercut.FileSystems[h.filesystem]); err != nil {
				return err
			}
		}
		return h.crashForwarding(ctx, victims, report)
	}
	h.complete(cmd, check, func(asJSON bool) { run(test, asJSON) })
	return cmd
}

func (h *harness) newLinkCommand(run forwardingRunner) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "link",
		Short: "Forward records over a link that keeps breaking",
		Long: `Forward records over a link that keeps breaking, and once falls silent.

No process crashes, so every record must arrive exactly once, unchanged and in
order. It takes about two minutes by default, and needs no root.`,
	}
	var o flakyOptions
	flags := cmd.Flags()
	flags.IntVar(&o.records, "records", 100_000, "how many records to send, spread over the breaks and the outage")
	flags.IntVar(&o.breaks, "breaks", 20, "the least number of breaks; they go on until all records have arrived")
	flags.DurationVar(&o.breakEvery, "break-every", 3*time.Second, "the mean time between breaks")
	flags.DurationVar(&o.outage, "outage", time.Minute, "how long the link is silent, once")
	check := func() error {
		h.parallel = 1
		switch {
		case o.records < 100 || o.records > 10_000_000:
			return errors.New("--records must be from 100 to 10,000,000")
		case o.breaks < 1 || o.breaks > 10_000:
			return errors.New("--breaks must be from 1 to 10,000")
		case o.breakEvery < 200*time.Millisecond || o.breakEvery > time.Minute:
			return errors.New("--break-every must be from 200ms to 1m")
		case o.outage < 0 || o.outage > time.Hour:
			return errors.New("--outage must be from 0 to 1h")
		}
		return h.checkWeir()
	}
	test := func(ctx context.Context, report *ForwardReport) error { return h.flakyLink(ctx, o, report) }
	h.complete(cmd, check, func(asJSON bool) { run(test, asJSON) })
	return cmd
}

// testForwarding runs a subcommand's test, and prints its report.
func (h *harness) testForwarding(ctx context.Context, test forwardingTest, stdout io.Writer, asJSON bool) error {
	report := &ForwardReport{Report: &h.report}
	return h.testInto(ctx, report, func() error { return test(ctx, report) }, stdout, asJSON)
}
