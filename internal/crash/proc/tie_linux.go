package proc

import (
	"os/exec"
	"syscall"
)

// tieToParent has the kernel kill the child if the harness dies, and keeps a
// terminal's Ctrl-C from reaching it, which would look like a crash.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
