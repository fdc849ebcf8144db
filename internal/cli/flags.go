package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir/internal/units"
)

// Annotations of a flag: the name of its variable, and a mark if its value came from there.
const (
	envAnnotation     = "weir-env"
	fromEnvAnnotation = "weir-from-env"
)

// bindEnv lets a variable stand in for each named flag: WEIR_TLS_CA for --tls-ca.
func bindEnv(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		f := flags.Lookup(name)
		variable := "WEIR_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
		if f.Annotations == nil {
			f.Annotations = map[string][]string{}
		}
		f.Annotations[envAnnotation] = []string{variable}
		f.Usage += " [$" + variable + "]"
	}
}

// applyEnv sets each bound flag that the command line left alone. An empty
// variable counts as unset.
func applyEnv(flags *pflag.FlagSet) error {
	var err error
	flags.VisitAll(func(f *pflag.Flag) {
		variable, bound := f.Annotations[envAnnotation]
		if !bound || f.Changed || err != nil {
			return
		}
		// An environment file saved on Windows leaves a CR on each value.
		value := strings.TrimSpace(os.Getenv(variable[0]))
		if value == "" {
			return
		}
		if cause := f.Value.Set(value); cause != nil {
			if f.Value.Type() == "bool" {
				cause = errors.New("write true or false")
			}
			err = usagef("invalid value %q in %s: %w", value, variable[0], cause)
		}
		f.Changed = true
		f.Annotations[fromEnvAnnotation] = variable
	})
	return err
}

// fromEnv reports whether a flag's value came from its variable.
func fromEnv(cmd *cobra.Command, name string) bool {
	return cmd.Flag(name).Annotations[fromEnvAnnotation] != nil
}

// parsedValue is a flag whose text is read and written by a pair of functions.
type parsedValue[T comparable] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v parsedValue[T]) Type() string { return v.kind }

func (v parsedValue[T]) Set(s string) error {
	parsed, err := v.parse(s)
	if err == nil {
		*v.target = parsed
	}
	return err
}

// String is empty for the zero value, which keeps "(default 0)" out of the help.
func (v parsedValue[T]) String() string {
	var zero T
	if *v.target == zero {
		return ""
	}
	return v.format(*v.target)
}

// sizeValue is a flag that takes a size such as 10MB. Its default is *target.
func sizeValue(target *int64) pflag.Value {
	return parsedValue[int64]{target, "size", units.ParseSize, units.FormatSize}
}

// countValue is a flag that takes a count such as 10,000. Its default is *target.
func countValue(target *int64) pflag.Value {
	return parsedValue[int64]{target, "count", parseCount, formatCount[int64]}
}

// durationValue is a flag that takes a duration such as 7d. Its default is *target.
func durationValue(target *time.Duration) pflag.Value {
	return parsedValue[time.Duration]{target, "duration", units.ParseDuration, units.FormatDuration}
}

// choiceValue is a flag that takes one of choices, in any case. Its default is *target.
func choiceValue(target *string, choices ...string) pflag.Value {
	parse := func(s string) (string, error) {
		s = strings.ToLower(s)
		if slices.Contains(choices, s) {
			return s, nil
		}
		return "", fmt.Errorf("choose one of %s", strings.Join(choices, ", "))
	}
	return parsedValue[string]{target, strings.Join(choices, "|"), parse, func(s string) string { return s }}
}

// addChoiceFlag adds a choiceValue that shells can complete.
func addChoiceFlag(cmd *cobra.Command, target *string, name, usage string, choices ...string) {
	cmd.Flags().Var(choiceValue(target, choices...), name, usage)
	// This fails only for a flag that is missing or registered twice.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}
