package crash

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/crash/explain"
)

// newExplainCommand returns a command whose errors are all of usage. It hands done any other error.
func newExplainCommand(ctx context.Context, done func(error)) *cobra.Command {
	var seed uint64
	var all bool
	cmd := &cobra.Command{
		Use:   "explain [DIR]",
		Short: "Tell the story of one simulated crash",
		Long: `Tell the story of one simulated crash: the file operations, what was
acknowledged, what the disk kept, and what recovery did.

With no DIR, it runs the real broker through one small crash on a simulated
disk. That needs no root, and the same seed always tells the same story.

When --fault sim finds a broken promise, it keeps a directory and prints this
command with that DIR. The story is then the one recorded in the failing run.`,
		Example: `  weir-crash explain
  weir-crash explain --seed 17`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && all:
				return errors.New("--all needs the DIR of a failure")
			case len(args) == 0:
				done(explain.TellExample(ctx, cmd.OutOrStdout(), seed))
			case cmd.Flags().Changed("seed"):
				return errors.New("give --seed or the DIR of a failure, not both")
			default:
				done(explain.TellFailure(cmd.OutOrStdout(), args[0], all))
			}
			return nil
		},
	}
	cmd.Flags().Uint64Var(&seed, "seed", explain.DefaultSeed, "picks the mode, the records and the crash")
	cmd.Flags().BoolVar(&all, "all", false, "with DIR: leave out no event")
	return cmd
}

// explainCommandFor is the command that tells the story of a failed simulation, which kept dir.
func explainCommandFor(dir string) string {
	if strings.ContainsAny(dir, " \t\n'\"$&;|<>()*?[]#`") {
		dir = "'" + strings.ReplaceAll(dir, "'", `'\''`) + "'"
	}
	return "weir-crash explain " + dir
}
