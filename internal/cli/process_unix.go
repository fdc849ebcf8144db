//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A shell runs commands so that they do not outlive this process, even if it is killed.
//
// Each command leads a process group. A guard, which is a process of its own, reads
// from a pipe which groups are running, and kills them when the pipe closes. A command
// enrols itself and only then closes its copy of the pipe, so no moment is uncovered.
// Linux's PR_SET_PDEATHSIG would end the command's shell, but not what that has started.
type shell struct {
	guard *exec.Cmd
	pipe  *os.File
}

const (
	// guardScript reads lines of "+ GROUP" and "- GROUP".
	guardScript = `trap '' HUP INT TERM
groups=' '
while read -r sign group; do
	case $sign$groups in
	+*) groups="$groups$group " ;;
	*" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
	esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
exit 0`
	// enrolScript becomes the command line in $1, and does so even if the guard has died.
	enrolScript = `trap '' PIPE; echo + $$ >&3 2>/dev/null; trap - PIPE; exec /bin/sh -c "$1" 3>&-`
)

func startShell() (*shell, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.Stdin = r
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of a signal to this process's group
	if err := closeAfter(r, guard.Start()); err != nil {
		return nil, closeAfter(w, err)
	}
	return &shell{guard: guard, pipe: w}, nil
}

// Close ends the guard, once no command is running.
func (s *shell) Close() error {
	if err := s.pipe.Close(); err != nil {
		return err
	}
	_ = s.guard.Wait() // however it ended, it has nothing left to guard
	return nil
}

// forget follows a command's end, after which its group's number may be another's.
func (s *shell) forget(child *exec.Cmd) {
	if child.Process != nil {
		_, _ = fmt.Fprintln(s.pipe, "-", child.Process.Pid) // a guard that has died has nothing to forget
	}
}

// command runs line in a process group of its own, so that all it starts can be
// ended with it, and so that Ctrl-C lets it finish.
func (s *shell) command(ctx context.Context, line string) *exec.Cmd {
	child := exec.CommandContext(ctx, "/bin/sh", "-c", enrolScript, "sh", line)
	child.ExtraFiles = []*os.File{s.pipe}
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
	_ = syscall.Kill(-child.Process.Pid, syscall.SIGKILL) // usually nothing is left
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
