package crash

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/crash/proc"
)

// complete gives a subcommand the flags that all have, and has it call run if check passes.
func (h *harness) complete(cmd *cobra.Command, check func() error, run func(asJSON bool)) {
	var format string
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Uint64Var(&h.seed, "seed", 0, "seed of the first run; each further run takes the next (default random)")
	flags.StringVar(&h.weir, "weir", "", weirFlagUsage)
	flags.StringVar(&format, "format", "table", "table or json")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := errors.Join(among("format", []string{format}, []string{"table", "json"}), check()); err != nil {
			return err
		}
		if !flags.Changed("seed") {
			h.seed = rand.Uint64N(1e9)
		}
		run(format == "json")
		return nil
	}
}

// testInto runs a subcommand's test, and prints the report that it fills, which embeds h.report.
func (h *harness) testInto(ctx context.Context, report printable, test func() error, stdout io.Writer, asJSON bool) error {
	h.report = Report{Seed: h.seed, Parallel: h.parallel, Failures: []Failure{}}
	began := time.Now()
	err := h.withWeir(ctx, test)
	h.report.Seconds = time.Since(began).Round(100 * time.Millisecond).Seconds()
	return h.print(ctx, err, report, stdout, asJSON)
}

// withWeir calls use once h.weir names a binary, which it builds if need be.
func (h *harness) withWeir(ctx context.Context, use func() error) (err error) {
	if h.weir != "" {
		return use()
	}
	dir, err := os.MkdirTemp("", "weir-build-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	h.weir, err = proc.FindWeir(ctx, dir)
	if err != nil {
		return err
	}
	return use()
}
