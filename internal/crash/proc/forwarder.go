package proc

import (
	"bufio"
	"fmt"
	"io"
)

// Forwarder is a running `weir forward`.
type Forwarder struct {
	*process
	lastLine string // may be read once the process has exited
}

// StartForwarder runs `weir forward` with those arguments, and copies what it says to log.
func StartForwarder(weir string, log io.Writer, args ...string) (*Forwarder, error) {
	cmd := command(weir, append([]string{"forward"}, args...)...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	f := &Forwarder{}
	f.process, err = start(cmd, stderr, func() {
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			f.lastLine = lines.Text()
			_, _ = fmt.Fprintln(log, "forwarder:", f.lastLine)
		}
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Running returns an error, with the forwarder's last words, if it has ended.
func (f *Forwarder) Running() error {
	select {
	case <-f.exited:
		return fmt.Errorf("the forwarder ended by itself (%v): %s", f.cmd.ProcessState, f.lastLine)
	default:
		return nil
	}
}

// Stop asks the forwarder to stop, and fails unless it does so cleanly.
func (f *Forwarder) Stop() error {
	if err := f.terminate(); err != nil {
		return fmt.Errorf("stop the forwarder: %w", err)
	}
	return nil
}

// PID is the process's id.
func (p *process) PID() int { return p.cmd.Process.Pid }
