package cli

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/units"
)

const execHelp = `--exec runs its command through the shell for each record. The value is on stdin.
The environment has WEIR_RECORD_TOPIC, _PARTITION, _OFFSET, _KEY, _KEY_BASE64,
_TIME, _HEADERS (JSON), _GROUP and _ATTEMPT. The exit code decides what happens:

  0         handled
  65        with --shared: the record can never succeed, so give up on it now
  75        try again, without counting an attempt
  126, 127  the command cannot run, so the worker stops
  other     a failed attempt: try again, up to --attempts`

// defaultDrain is how long a command may go on after a signal, unless --exec-timeout is longer.
const defaultDrain = 5 * time.Second

// workerFlags say what runs for each record, and what follows if it fails.
type workerFlags struct {
	command, deadLetter   string
	attempts, concurrency int64
	backoff               backoffRange

	timeout, drainTimeout, releaseTimeout time.Duration
}

func (w *workerFlags) add(f *pflag.FlagSet) {
	f.StringVar(&w.command, "exec", "", "run this shell `command` for each record, and print nothing")
	f.Var(countValue(&w.concurrency), "concurrency", "handle this many records at once;\nwithout --shared, at most one for each partition (default 1)")
	f.Var(countValue(&w.attempts), "attempts", "give up on a record after this many failures (default: never)")
	f.Var(backoffValue(&w.backoff), "backoff", "pause before another attempt, which doubles from first to most\n(default 100ms,10s; in a new shared group 1s,10m)")
	f.StringVar(&w.deadLetter, "dead-letter", "", "after giving up on a record, send it to this `topic` and go on")
	f.Var(durationValue(&w.timeout), "exec-timeout", "end a command that runs longer than this, and count a failed attempt\n(default: none)")
	f.Var(durationValue(&w.drainTimeout), "drain-timeout", "after a signal, let running commands finish for this long\n(default 5s, or --exec-timeout if that is longer)")
	f.Var(durationValue(&w.releaseTimeout), "release-timeout", "how long a running command may delay its partition's move to another member\n(default 30s, or enough for --exec-timeout, up to 1h)")
}

func (w *workerFlags) check(cmd *cobra.Command, topics []string) error {
	given := cmd.Flags().Changed
	switch {
	case given("attempts") && (w.attempts == 0 || w.attempts > math.MaxInt32):
		return usagef("--attempts must be from 1 to %s; leave it out to try for ever", formatCount(math.MaxInt32))
	case given("concurrency") && (w.concurrency == 0 || w.concurrency > limits.WorkerSlots):
		return usagef("--concurrency must be from 1 to %s", formatCount(limits.WorkerSlots))
	case given("release-timeout") && (w.releaseTimeout < limits.MinSession || w.releaseTimeout > limits.MaxSession):
		return usagef("--release-timeout must be from %s to %s", units.FormatDuration(limits.MinSession), units.FormatDuration(limits.MaxSession))
	// An unset variable in a script must not commit records that nothing handled.
	case given("exec") && strings.TrimSpace(w.command) == "":
		return usagef("--exec needs a command")
	}
	// Nor must a slip in the command send every record to the dead letters.
	if w.command != "" {
		if err := checkShellSyntax(cmd.Context(), w.command); err != nil {
			return usagef("the shell cannot parse the --exec command: %w", err)
		}
	}
	if err := settings.CheckTopicName(w.deadLetter); err != nil && given("dead-letter") {
		return usageError{err}
	}
	if slices.Contains(topics, w.deadLetter) {
		return usagef("--dead-letter %s is also being consumed, so a bad record would go round for ever", w.deadLetter)
	}
	return nil
}

// groupOptions has only the settings that were given, since a shared group keeps them.
func (w *workerFlags) groupOptions(shared bool) (options []weir.Option) {
	if shared {
		options = append(options, weir.Shared())
	} else {
		options = append(options, weir.ReleaseTimeout(w.timeToRelease()))
	}
	if w.concurrency > 0 {
		options = append(options, weir.Concurrency(int(w.concurrency)))
	}
	if w.attempts > 0 {
		options = append(options, weir.Attempts(int(w.attempts)))
	}
	if w.backoff.first > 0 {
		options = append(options, weir.Backoff(w.backoff.first, w.backoff.most))
	}
	if w.deadLetter != "" {
		options = append(options, weir.DeadLetter(w.deadLetter))
	}
	return options
}

// timeToRelease by default lets a command run until its timeout, and then be ended.
func (w *workerFlags) timeToRelease() time.Duration {
	if w.releaseTimeout > 0 {
		return w.releaseTimeout
	}
	const timeToEnd = 2 * killGrace
	return max(limits.DefaultRelease, min(w.timeout, limits.MaxSession-timeToEnd)+timeToEnd)
}

// timeToDrain is --drain-timeout, for which 0 is a value too, or else byDefault.
func (w *workerFlags) timeToDrain(cmd *cobra.Command, byDefault time.Duration) time.Duration {
	if cmd.Flags().Changed("drain-timeout") {
		return w.drainTimeout
	}
	return byDefault
}
