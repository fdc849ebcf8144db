//go:build unix

package proc

import "syscall"

// CanFreeze reports whether this system has SIGSTOP.
const CanFreeze = true

// Freeze stops the process where it is, with its connections open.
func (p *process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

func (p *process) terminate() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	return p.await()
}
