package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/offline"
	"github.com/weirmq/weir/internal/vfs"
)

func init() { register(newVerifyCommand, newRepairCommand) }

// onDataDir gives cmd the flags of verify and repair, and has it call run with
// a disk that shows progress and stops at Ctrl-C.
func onDataDir(cmd *cobra.Command, run func(disk *watchedDisk, dir string) error) *cobra.Command {
	dir := cmd.Flags().String("data", "./weir-data", "the data `directory` of a stopped broker")
	bindEnv(cmd.Flags(), "data")
	addFormatFlag(cmd)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usagef("unexpected argument %q: name the data directory with --data", args[0])
		}
		return nil
	}
	cmd.RunE = func(*cobra.Command, []string) error {
		disk := &watchedDisk{vfs.OS, cmd.Context(), startProgress(cmd, "checking", inBytes, 0)}
		defer func() { disk.progress.stop() }()
		return run(disk, *dir)
	}
	return cmd
}

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check every file of a stopped broker",
		Long: `Check every file of a stopped broker.

The command changes nothing, and exits 1 if there is damage. A crash can leave an
unfinished write at the end of a log, called a torn tail. A torn tail is listed but
is not damage, because the broker cuts it off when it next starts.`,
		Example: "  weir verify --data /var/lib/weir",
	}
	return onDataDir(cmd, func(disk *watchedDisk, dir string) error {
		report, err := offline.Verify(disk, dir)
		disk.progress.stop()
		if cmd.Context().Err() != nil {
			return errors.New("interrupted before all was checked")
		}
		if report == nil {
			return err
		}
		if err != nil { // show what was found, but no summary that could pass for a clean bill
			for _, f := range report.Findings {
				notef(cmd, "%s", f)
			}
			return fmt.Errorf("not all could be checked: %w", err)
		}
		if err := printReport(cmd, report, false); err != nil {
			return err
		}
		n := len(report.Damage())
		if n == 0 {
			return nil
		}
		advice := "restore a backup, or see what `weir repair --dry-run` would do"
		if report.Node {
			advice = "start the node and run `weir cluster verify`, which mends damage from its peers; if the node cannot start, it says what to do"
		}
		return fmt.Errorf("damage in %s: %s", plural(n, "place"), advice)
	})
}

var errDryRun = errors.New("dry run")

func newRepairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Mend the damaged files of a stopped broker",
		Long: `Mend the damaged files of a stopped broker.

The command first says what it will do. Every intact batch keeps its offsets. Bad
bytes are saved next to their file, under a name that ends in .damaged. The lost
offsets become a gap, which is reported to consumers. A repair needs disk space
for one more segment, and is safe to interrupt and run again.`,
		Example: `  weir repair --data /var/lib/weir --dry-run
  weir repair --data /var/lib/weir`,
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would be done, and change nothing")
	addYesFlag(cmd)
	return onDataDir(cmd, func(disk *watchedDisk, dir string) error {
		report, err := offline.Repair(disk, dir, func(report *offline.Report) error {
			disk.progress.stop()
			if err := printReport(cmd, report, true); err != nil {
				return err
			}
			if *dryRun {
				return errDryRun
			}
			if err := refuseRootInOthersDir(cmd, dir); err != nil {
				return err
			}
			if err := confirm(cmd, "Repair %s?", dir); err != nil {
				return err
			}
			disk.progress = startProgress(cmd, "repairing", inBytes, 0)
			return nil
		})
		disk.progress.stop()
		switch {
		case errors.Is(err, errDryRun):
			notef(cmd, "dry run: nothing was changed")
		case errors.Is(err, context.Canceled):
			return errors.New("interrupted; it is safe to run the repair again")
		case err != nil:
			return err
		case len(report.Damage()) == 0:
			return printReport(cmd, report, true)
		default:
			notef(cmd, "repaired %s", plural(len(report.Damage()), "place"))
		}
		return nil
	})
}

func printReport(cmd *cobra.Command, report *offline.Report, remedies bool) error {
	if wantJSON(cmd) {
		return printJSON(cmd, report)
	}
	var text strings.Builder
	for _, f := range report.Findings {
		fmt.Fprintln(&text, escape(f.String()))
		if remedies && f.Damage {
			fmt.Fprintln(&text, "  repair will", f.Remedy)
		}
	}
	verdict := "no damage"
	if n := len(report.Damage()); n > 0 {
		verdict = "damage in " + plural(n, "place")
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s%s, %s, %s: %s\n", &text,
		plural(report.Topics, "topic"), plural(report.Partitions, "partition"), plural(report.Records, "intact record"), verdict)
	return err
}

// watchedDisk counts what is read from it, and fails reads once ctx has ended.
// The offline tools are safe against any failed read, so that is how they stop.
type watchedDisk struct {
	vfs.FS
	ctx      context.Context
	progress *progress
}

func (d *watchedDisk) Open(path string) (vfs.File, error) {
	f, err := d.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return watchedFile{f, d}, nil
}

type watchedFile struct {
	vfs.File
	disk *watchedDisk
}

func (f watchedFile) ReadAt(p []byte, pos int64) (int, error) {
	if err := f.disk.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.File.ReadAt(p, pos)
	f.disk.progress.add(int64(n))
	return n, err
}
