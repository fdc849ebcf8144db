// Package cli is the weir command: its flags, its input and its output.
//
// Every command keeps to the same rules:
//
//   - Data goes to cmd.OutOrStdout and all else to cmd.ErrOrStderr.
//   - RunE returns its error and does not print it. The exit code is then 1,
//     or 2 if the error came from usagef or from parsing the command line.
//   - cmd.Context ends at the first SIGINT or SIGTERM, and the command winds
//     down. A second signal ends the process.
//   - Users' bytes reach a terminal only through escape.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// commands holds a constructor for each top-level command.
var commands []func() *cobra.Command

// register adds top-level commands. Each file calls it from init.
func register(constructors ...func() *cobra.Command) {
	commands = append(commands, constructors...)
}

// Main runs the command that os.Args names and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	// Once SIGPIPE is asked for, a write to a closed pipe is an error that a
	// command can clean up after. Ignoring the signal would do that too, but
	// the children of --exec would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	cmd, err := newRootCommand().ExecuteContextC(ctx)
	if queue, ok := cmd.ErrOrStderr().(*logQueue); ok {
		defer queue.flush()
	}
	if err == nil {
		return 0
	}
	if f, ok := errors.AsType[failure](err); ok {
		notef(cmd, "weir: %s", strings.TrimSpace(f.Error()+"\n"+nextStep(f.error)))
		return exitFailure
	}
	notef(cmd, "weir: %s\nSee '%s --help'.", strings.TrimSpace(err.Error()), cmd.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "weir",
		Short: "A persistent message broker with consumer groups",
		Example: `  weir serve &
  weir topic create orders -p 4
  weir produce orders -K: < orders.txt
  weir consume orders -g billing -e
  weir group describe billing`,
		Version:       strings.TrimPrefix(versionLine(), "weir "),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return applyEnv(cmd.Flags())
		},
	}
	// No Set...Template here: it would link text/template, and with it every
	// method in the program, at a cost of megabytes in an idle broker.
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Example = "  source <(weir completion bash)"
			for _, shell := range cmd.Commands() {
				shell.Example = "  weir completion " + shell.Name()
			}
		}
	}
	classifyErrors(root)
	return root
}

// usageError is a mistake in how a command was called.
type usageError struct{ error }

// usagef returns an error that makes the process exit with code 2.
func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// failure is an error from a command that was called correctly.
type failure struct{ error }

// classifyErrors marks what RunE returns as a failure. Cobra's own errors have
// no type, so they are known as wrong usage by lacking that mark.
func classifyErrors(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		classifyErrors(sub)
	}
	run := cmd.RunE
	if run == nil {
		// Left alone, cobra answers "weir topic lst" with help and exit code 0.
		cmd.Args = cobra.ArbitraryArgs
		cmd.SuggestionsMinimumDistance = 2
		run = needSubcommand
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if err == nil || errors.As(err, new(usageError)) {
			return err
		}
		return failure{err}
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// needArgs checks positional arguments against their names in the usage line,
// so that an error can say which one is missing. A name in brackets may be
// left out, and a last name with "..." may be repeated.
func needArgs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return usagef("missing %s", strings.TrimSuffix(names[len(args)], "..."))
		}
		repeats := len(names) > 0 && strings.Contains(names[len(names)-1], "...")
		if len(args) > len(names) && !repeats {
			return usagef("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
