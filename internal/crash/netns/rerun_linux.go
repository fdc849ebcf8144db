package netns

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Available returns nil if networks can be made here, and otherwise what is missing.
func Available() error {
	if os.Geteuid() != 0 {
		return errors.New("network namespaces need root")
	}
	if _, err := findIP(); err != nil {
		return err
	}
	ns, err := newNamespace()
	if err != nil {
		return fmt.Errorf("make a network namespace (a container must be privileged): %w", err)
	}
	return ns.close()
}

// Rerun runs this program with args in an empty network namespace, and returns its exit status.
// The program gets SIGTERM if ctx ends, or if this process dies.
func Rerun(ctx context.Context, args []string, stdout, stderr io.Writer) (status int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), rerunVariable+"=1")
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

var errNotOwn = errors.New("refused: this process is not in an empty network namespace of its own")

// checkOwn looks once, before the first network adds a device. The variable alone could be inherited.
var checkOwn = sync.OnceValue(func() error {
	if !IsRerun() {
		return errNotOwn
	}
	devices, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, d := range devices {
		if d.Flags&net.FlagUp != 0 {
			return fmt.Errorf("%w: %s is up", errNotOwn, d.Name)
		}
	}
	return nil
})
