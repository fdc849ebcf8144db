package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/recordtext"
	"github.com/weirmq/weir/internal/units"
)

const (
	exitBadRecord     = 65 // EX_DATAERR
	exitTryAgain      = 75 // EX_TEMPFAIL
	exitNotExecutable = 126
	exitNotFound      = 127

	killGrace = 2 * time.Second // for a command to exit once it is told to

	firstBackoff, maxBackoff = 100 * time.Millisecond, 10 * time.Second // with no group, as in an ordered one

	recordVariable = "WEIR_RECORD_"
	// maxVariableBytes keeps a variable within what every system can pass on.
	// Otherwise one record with a huge key would stop its partition for good.
	maxVariableBytes = 30_000
)

var (
	errBadRecord = errors.New("the command says that the record can never succeed")
	errTryAgain  = errors.New("the command asked to be tried again")
	errCannotRun = errors.New("the --exec command cannot be run")
	errNoReader  = errors.New("the command's output is no longer read")
)

// worker runs the --exec command.
type worker struct {
	workerFlags
	cmd     *cobra.Command
	group   string
	shared  bool
	env     []string
	shell   *shell
	running atomic.Int64 // commands
	// abort ends when a command may no longer finish after a signal. Its cause says why.
	abort context.Context
}

func (c *consumeFlags) work(cmd *cobra.Command, client *weir.Client, topics []string, options []weir.Option) error {
	sh, err := startShell()
	if err != nil {
		return fmt.Errorf("%w: %w", errCannotRun, err)
	}
	abort, cancel := context.WithCancelCause(context.WithoutCancel(cmd.Context()))
	defer cancel(nil)
	w := &worker{workerFlags: c.worker, cmd: cmd, group: c.group, shared: c.shared, shell: sh, abort: abort}
	w.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, recordVariable) })

	// A second signal must not end this process before its records are given back.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		cancel(w.awaitAbort(signals))
	}()
	return closeAfter(sh, w.consume(client, topics, options, c.search(cmd)))
}

func (w *worker) consume(client *weir.Client, topics []string, options []weir.Option, search *keySearch) error {
	ctx := w.cmd.Context()
	if w.group == "" {
		if err := readBatches(ctx, client, topics, options, search, w.handleAlone); !errors.Is(err, errNoReader) {
			return err
		}
		return nil
	}
	// w.abort ends the drain, so a handler's context ends only if its record is lost.
	options = append(options, weir.DrainTimeout(math.MaxInt64))
	err := client.Consume(ctx, w.group, topics, w.handle, options...)
	if errors.As(err, new(commandError)) {
		return errors.New(escape(err.Error())) // the command's stderr may quote the record
	}
	return err
}

// awaitAbort returns at the second signal, or once the first one's drain is over, and says which.
func (w *worker) awaitAbort(signals <-chan os.Signal) error {
	select {
	case <-signals:
	case <-w.abort.Done():
		return nil
	}
	drain := w.timeToDrain(w.cmd, max(defaultDrain, w.timeout))
	if n := w.running.Load(); n > 0 && drain > 0 {
		notef(w.cmd, "weir: draining: waiting up to %s for %s; a second signal ends the wait", units.FormatDuration(drain), plural(n, "running command"))
	}
	select {
	case <-signals:
		return errors.New("the worker got a second signal")
	case <-time.After(drain):
		return errors.New("the worker's time to drain was over (--drain-timeout)")
	case <-w.abort.Done():
		return nil
	}
}

// handle is a group's handler.
func (w *worker) handle(ctx context.Context, m weir.Message) error {
	err := w.run(ctx, &m)
	switch {
	case errors.Is(err, errTryAgain):
		return weir.Outage(err)
	case errors.Is(err, errBadRecord):
		return weir.Permanent(err)
	case errors.Is(err, errCannotRun) && w.shared:
		// Only this record may lead to the missing program, so it must not be first in line for the next worker.
		return weir.Stop(weir.Outage(fmt.Errorf("%s: %w", recordName(&m), err)))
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
	first, most := cmp.Or(w.backoff.first, firstBackoff), cmp.Or(w.backoff.most, maxBackoff)
	for _, m := range batch {
		m.Attempt = 1
		for backoff := first; ctx.Err() == nil; backoff = min(2*backoff, most) {
			err := w.run(context.WithoutCancel(ctx), &m)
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

// run runs the command once. held ends if the record is no longer this worker's.
func (w *worker) run(held context.Context, m *weir.Message) error {
	w.running.Add(1)
	defer w.running.Add(-1)
	running, end := context.WithCancelCause(w.abort)
	defer end(nil)
	defer context.AfterFunc(held, func() {
		if w.shared {
			end(errors.New("its lease had ended"))
		} else {
			end(errors.New("the worker had lost its partition"))
		}
	})()
	if w.timeout > 0 {
		defer time.AfterFunc(w.timeout, func() {
			end(fmt.Errorf("the command timed out after %s (--exec-timeout)", units.FormatDuration(w.timeout)))
		}).Stop()
	}

	child := w.shell.command(running, w.command)
	child.Env = slices.Concat(w.env, w.variables(m))
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(m.Value), w.cmd.OutOrStdout(), w.cmd.ErrOrStderr()
	child.WaitDelay = killGrace
	if w.group == "" { // nothing keeps the error
		return w.runChild(running, child, m)
	}
	tail, err := newStderrTail(child.Stderr)
	if err != nil {
		return fmt.Errorf("%w: %w", errCannotRun, err)
	}
	child.Stderr = tail.pipe
	err = w.runChild(running, child, m)
	stderr := tail.finish()
	if err != nil {
		return commandError{err, stderr}
	}
	return nil
}

// runChild runs a command whose context is running, and says what its end means.
func (w *worker) runChild(running context.Context, child *exec.Cmd, m *weir.Message) error {
	err := child.Run()
	defer w.shell.forget(child)
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay): // the latter: it left a child that holds stdin
		return nil
	case running.Err() != nil:
		if child.Process != nil {
			killDescendants(child)
			notef(w.cmd, "weir: killed the command for %s: %v", recordName(m), context.Cause(running))
		}
		return context.Cause(running)
	case !exited, exit.ExitCode() == exitNotExecutable, exit.ExitCode() == exitNotFound:
		return fmt.Errorf("%w (%w): check its name and permissions", errCannotRun, err)
	case readerHasGone(child.Stdout):
		return errNoReader
	case readerHasGone(child.Stderr):
		return fmt.Errorf("%w (%w): nothing reads its stderr", errCannotRun, err)
	case exit.ExitCode() == exitTryAgain:
		return fmt.Errorf("%w (%w)", errTryAgain, err)
	case exit.ExitCode() == exitBadRecord && w.shared:
		return fmt.Errorf("%w (%w)", errBadRecord, err)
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
	set("TIME", string(recordtext.AppendTime(nil, m.Time)))
	set("HEADERS", string(recordtext.AppendJSONHeaders(nil, m.Headers)))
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
