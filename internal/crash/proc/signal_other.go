//go:build !unix

package proc

import "errors"

// CanFreeze reports whether this system has SIGSTOP.
const CanFreeze = false

// Freeze always fails.
func (p *process) Freeze() error { return errors.ErrUnsupported }

// Thaw always fails.
func (p *process) Thaw() error { return errors.ErrUnsupported }

// terminate kills, as there is no signal with which to ask.
func (p *process) terminate() error { return p.Kill() }
