//go:build unix

package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// shellCommand runs line in a process group of its own, so that all it starts
// can be ended with it, and so that Ctrl-C lets it finish.
func shellCommand(ctx context.Context, line string) *exec.Cmd {
	child := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	child.Cancel = func() error {
		err := syscall.Kill(-child.Process.Pid, syscall.SIGTERM)
		if errors.Is(err, syscall.ESRCH) {
			return os.ErrProcessDone
		}
		return err
	}
	return child
}

// killDescendants ends what is left of a cancelled command, lest it run beside
// the record's next attempt.
func killDescendants(child *exec.Cmd) {
	if child.Process != nil {
		_ = syscall.Kill(-child.Process.Pid, syscall.SIGKILL) // usually nothing is left
	}
}

func isClosedPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }
