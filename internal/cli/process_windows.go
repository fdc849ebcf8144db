package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

// A shell runs commands. On Windows they outlive a worker that is killed.
type shell struct{}

func startShell() (*shell, error) { return new(shell), nil }

// Close has nothing to end.
func (*shell) Close() error { return nil }

func (*shell) forget(*exec.Cmd) {}

// command runs line through cmd.exe, whose quoting is not that of os/exec,
// in a process group of its own, so that Ctrl-C lets it finish.
func (*shell) command(ctx context.Context, line string) *exec.Cmd {
	child := exec.CommandContext(ctx, cmp.Or(os.Getenv("ComSpec"), "cmd.exe"))
	child.SysProcAttr = &syscall.SysProcAttr{
		CmdLine:       `cmd.exe /D /S /C "` + line + `"`,
		CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP,
	}
	child.Cancel = func() error {
		return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(child.Process.Pid)).Run()
	}
	return child
}

// killDescendants has nothing to do, as cancelling ended the whole tree.
func killDescendants(*exec.Cmd) {}

func isClosedPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// readerHasGone cannot tell without writing.
func readerHasGone(io.Writer) bool { return false }

// checkShellSyntax passes all, as cmd.exe cannot parse a line without running it.
func checkShellSyntax(context.Context, string) error { return nil }
