//go:build unix

package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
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

// readerHasGone reports whether w is a pipe that nobody reads, without writing to it.
func readerHasGone(w io.Writer) bool {
	f, ok := w.(*os.File)
	if !ok {
		return false
	}
	fds := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLOUT}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// checkShellSyntax has the shell read line without running it.
func checkShellSyntax(ctx context.Context, line string) error {
	complaint, err := exec.CommandContext(ctx, "/bin/sh", "-n", "-c", line).CombinedOutput()
	if err != nil && len(complaint) > 0 {
		return errors.New(strings.TrimSpace(string(complaint)))
	}
	return nil // a shell that cannot be started is reported with the first record
}
