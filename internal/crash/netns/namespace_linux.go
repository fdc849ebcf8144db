package netns

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// A namespace lives while its file is open, or a process or a socket is in it.
type namespace struct{ file *os.File }

func newNamespace() (ns namespace, err error) {
	err = away(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		ns.file, err = os.Open(threadNamespace)
		return err
	})
	return ns, err
}

func (ns namespace) close() error { return ns.file.Close() }

// inside calls f on a thread that is in the namespace.
func (ns namespace) inside(f func() error) error {
	return away(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return f()
	})
}

// away calls f, which may move its thread to another namespace, and then moves the thread back.
// Ending the thread would be simpler, but would send each child that it started its death signal.
func away(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNamespace)
	if err != nil {
		return err
	}
	err = f()
	if err := unix.Setns(int(home.Fd()), unix.CLONE_NEWNET); err != nil {
		panic(fmt.Sprintf("a thread cannot return to its network namespace: %v", err))
	}
	return errors.Join(err, home.Close())
}

// ip runs commands of ip(8) in the namespace. The commands can name others[i] by passedFile(i).
func (ns namespace) ip(commands []string, others ...namespace) error {
	return ns.inside(func() error { return ip(commands, others...) })
}

func passedFile(i int) string { return fmt.Sprintf("/proc/self/fd/%d", 3+i) }

func ip(commands []string, others ...namespace) error {
	path, err := findIP()
	if err != nil {
		return err
	}
	cmd := exec.Command(path, "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	for _, other := range others {
		cmd.ExtraFiles = append(cmd.ExtraFiles, other.file)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, bytes.TrimSpace(out))
	}
	return nil
}

func findIP() (string, error) {
	for _, dir := range []string{"", "/usr/sbin/", "/sbin/"} {
		if path, err := exec.LookPath(dir + "ip"); err == nil {
			return path, nil
		}
	}
	return "", errors.New("network namespaces need the ip command: install iproute2")
}
