package cli

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

const execHelp = `--exec runs its command through the shell for each record. The value is on stdin,
and the rest is in WEIR_RECORD_TOPIC, _PARTITION, _OFFSET, _KEY, _KEY_BASE64,
_TIME, _HEADERS (JSON), _GROUP and _ATTEMPT. The exit code says what follows:

  0         handled
  75        try again, without counting an attempt
  126, 127  the command cannot run, so the worker stops
  other     a failed attempt: try again, up to --attempts`

const (
	exitTryAgain      = 75 // EX_TEMPFAIL
	exitNotExecutable = 126
	exitNotFound      = 127

	finishGrace = 5 * time.Second // for a command to finish after a signal, if it has no --exec-timeout
	killGrace   = 2 * time.Second // for a command to exit once it is told to

	firstBackoff, maxBackoff = 100 * time.Millisecond, 10 * time.Second

	recordVariable = "WEIR_RECORD_"
	// maxVariableBytes keeps a variable within what every system can pass on.
	// Otherwise one record with a huge key would stop its partition for good.
	maxVariableBytes = 30_000
)

var (
	errTryAgain  = errors.New("the command asked to be tried again")
	errCannotRun = errors.New("the --exec command cannot be run")
	errNoReader  = errors.New("the command's output is no longer read")
)

type execFlags struct {
	command, deadLetter string
	attempts            int64
	timeout             time.Duration
}

func (e *execFlags) add(f *pflag.FlagSet) {
	f.StringVar(&e.command, "exec", "", "run this shell `command` for each record, and print nothing")
	f.Var(countValue(&e.attempts), "attempts", "give up on a record after this many failures (default: never)")
	f.StringVar(&e.deadLetter, "dead-letter", "", "send a record that was given up on to this `topic` and go on, instead of stopping")
	f.Var(durationValue(&e.timeout), "exec-timeout", "end a command that runs longer, as a failed attempt (default: none)")
}

func (e *execFlags) check(cmd *cobra.Command, topics []string) error {
	// An unset variable in a script must not commit records that nothing handled.
	if cmd.Flags().Changed("exec") && strings.TrimSpace(e.command) == "" {
		return usagef("--exec needs a command")
	}
	// Nor must a slip in the command send every record to the dead letters.
	if e.command != "" {
		if err := checkShellSyntax(cmd.Context(), e.command); err != nil {
			return usagef("the shell cannot parse the --exec command: %w", err)
		}
	}
	if err := settings.CheckTopicName(e.deadLetter); err != nil && cmd.Flags().Changed("dead-letter") {
		return usageError{err}
	}
	if slices.Contains(topics, e.deadLetter) {
		return usagef("--dead-letter %s is also being consumed, so a bad record would go round for ever", e.deadLetter)
	}
	return nil
}

// worker runs the --exec command.
type worker struct {
	execFlags
	cmd   *cobra.Command
	group string
	env   []string
	// abort ends when a command may no longer finish after a signal.
	abort context.Context
}

func (c *consumeFlags) work(cmd *cobra.Command, client *weir.Client, topics []string, options []weir.Option) error {
	abort, cancel := context.WithCancel(context.WithoutCancel(cmd.Context()))
	defer cancel()
	w := &worker{execFlags: c.exec, cmd: cmd, group: c.group, abort: abort}
	w.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, recordVariable) })

	// A second signal must not end this process and leave the command running.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		defer cancel()
		w.awaitAbort(signals)
	}()

	if c.group == "" {
		if err := readBatches(cmd.Context(), client, topics, options, w.handleAlone); !errors.Is(err, errNoReader) {
			return err
		}
		return nil
	}
	options = append(options, weir.Backoff(firstBackoff, maxBackoff))
	if w.attempts > 0 {
		options = append(options, weir.Attempts(int(w.attempts)))
	}
	if w.deadLetter != "" {
		options = append(options, weir.DeadLetter(w.deadLetter))
	}
	return client.Consume(cmd.Context(), c.group, topics, w.handle, options...)
}

// awaitAbort returns at the second signal, or once the first one's grace is over.
func (w *worker) awaitAbort(signals <-chan os.Signal) {
	var grace <-chan time.Time
	for range 2 {
		select {
		case <-signals:
			grace = time.After(max(finishGrace, w.timeout))
		case <-grace:
			return
		case <-w.abort.Done():
			return
		}
	}
}

// handle is a group's handler.
func (w *worker) handle(ctx context.Context, m weir.Message) error {
	err := w.run(ctx, &m)
	switch {
	case errors.Is(err, errTryAgain):
		return weir.Outage(err)
	case errors.Is(err, errCannotRun):
		return weir.Stop(err)
	case errors.Is(err, errNoReader), err != nil && w.cmd.Context().Err() != nil:
		// The closed pipe or the signal may be why it failed, which is no fault of the record's.
		return weir.Stop(nil)
	}
	return err
}

// handleAlone does for a reader with no group what the client does for a member.
func (w *worker) handleAlone(batch []weir.Message) error {
	ctx := w.cmd.Context()
	for _, m := range batch {
		m.Attempt = 1
		for backoff := firstBackoff; ctx.Err() == nil; backoff = min(2*backoff, maxBackoff) {
			err := w.run(ctx, &m)
			if err == nil || ctx.Err() != nil {
				break
			} else if errors.Is(err, errNoReader) {
				return err
			}
			err = fmt.Errorf("%s, attempt %d: %w", recordName(&m), m.Attempt, err)
			if !errors.Is(err, errTryAgain) {
				m.Attempt++
			}
			if errors.Is(err, errCannotRun) || w.attempts > 0 && int64(m.Attempt) > w.attempts {
				return err
			}
			notef(w.cmd, "weir: %v; trying again in %s", err, backoff)
			pause(ctx, backoff)
		}
	}
	return ctx.Err()
}

func recordName(m *weir.Message) string {
	return fmt.Sprintf("topic %s, partition %d, offset %d", m.Topic, m.Partition, m.Offset)
}

// run runs the command once. If ctx ends because the partition was lost, the
// command is ended too; if because of a signal, it may finish.
func (w *worker) run(ctx context.Context, m *weir.Message) error {
	running, end := context.WithCancelCause(w.abort)
	defer end(nil)
	defer context.AfterFunc(ctx, func() {
		if w.cmd.Context().Err() == nil {
			end(errors.New("the command was ended, as its partition moved to another member"))
		} else {
			notef(w.cmd, "weir: letting the running command finish; a second signal ends it")
		}
	})()
	if w.timeout > 0 {
		defer time.AfterFunc(w.timeout, func() {
			end(fmt.Errorf("the command timed out after %s (--exec-timeout)", formatDuration(w.timeout)))
		}).Stop()
	}

	child := shellCommand(running, w.command)
	child.Env = slices.Concat(w.env, w.variables(m))
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(m.Value), w.cmd.OutOrStdout(), w.cmd.ErrOrStderr()
	child.WaitDelay = killGrace
	err := child.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // the latter: it left a child that holds stdin
		return nil
	case running.Err() != nil:
		killDescendants(child)
		return context.Cause(running)
	case !exited, exit.ExitCode() == exitNotExecutable, exit.ExitCode() == exitNotFound:
		return fmt.Errorf("%w (%w): check its name and permissions", errCannotRun, err)
	case readerHasGone(child.Stdout):
		return errNoReader
	case readerHasGone(child.Stderr):
		return fmt.Errorf("%w (%w): nothing reads its stderr", errCannotRun, err)
	case exit.ExitCode() == exitTryAgain:
		return fmt.Errorf("%w (%w)", errTryAgain, err)
	}
	return fmt.Errorf("the command failed: %w", err)
}

// variables describes m. A null key has no variable, and one that holds a NUL
// has only the one in base64.
func (w *worker) variables(m *weir.Message) []string {
	var env []string
	set := func(name, value string) {
		if len(value) > maxVariableBytes {
			notef(w.cmd, "weir: warning: %s: %s%s is too large for a variable, and is left unset", recordName(m), recordVariable, name)
		} else if !strings.ContainsRune(value, 0) {
			env = append(env, recordVariable+name+"="+value)
		}
	}
	set("TOPIC", m.Topic)
	set("PARTITION", strconv.Itoa(m.Partition))
	set("OFFSET", strconv.FormatInt(m.Offset, 10))
	set("TIME", string(appendTime(nil, m.Time)))
	set("HEADERS", string(appendJSONHeaders(nil, m.Headers)))
	set("ATTEMPT", strconv.Itoa(m.Attempt))
	if m.Key != nil {
		set("KEY", string(m.Key))
		set("KEY_BASE64", base64.StdEncoding.EncodeToString(m.Key))
	}
	if w.group != "" {
		set("GROUP", w.group)
	}
	return env
}
