// Package proc starts and kills the real processes of a crash test: the weir
// binary as a broker, and copies of this program as members of a group.
package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Patience bounds each wait for something that should take milliseconds.
const Patience = time.Minute

// process is a child whose output is being read.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{} // closed once it is gone and all its output has been read
	err    error         // how it exited
}

func command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	// The user's own settings for weir must not reach a broker under test.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	tieToParent(cmd)
	return cmd
}

// start runs cmd, and read on output, which is one of its pipes.
func start(cmd *exec.Cmd, output io.Reader, read func()) (*process, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		read()
		_, _ = io.Copy(io.Discard, output) // if read gave up, the child must not block on a full pipe
		p.err = cmd.Wait()
	}()
	return p, nil
}

// Exited is closed when the process has ended.
func (p *process) Exited() <-chan struct{} { return p.exited }

// Kill sends SIGKILL and waits for the end. It fails if the process had already ended.
func (p *process) Kill() error {
	select {
	case <-p.exited:
		return fmt.Errorf("it had already ended: %v", p.cmd.ProcessState)
	default:
	}
	err := p.cmd.Process.Kill()
	<-p.exited
	return err
}

// await waits for a process that has been asked to stop.
func (p *process) await() error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(Patience):
		return errors.Join(fmt.Errorf("it did not stop within %v", Patience), p.Kill())
	}
}

// FindWeir looks for the weir binary beside this program, as `go install`
// leaves it; then builds it into dir, if the current directory is in a clone;
// and then looks in PATH.
func FindWeir(ctx context.Context, dir string) (string, error) {
	const source = "github.com/weirmq/weir/cmd/weir"
	name := "weir"
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), name)); err == nil {
			return path, nil
		}
	}
	if exec.CommandContext(ctx, "go", "list", "-find", source).Run() == nil {
		path := filepath.Join(dir, name)
		if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, source).CombinedOutput(); err != nil {
			return "", fmt.Errorf("build weir: %w: %s", err, bytes.TrimSpace(out))
		}
		return path, nil
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return "", errors.New("the weir binary is neither beside weir-crash nor in PATH; name it with --weir, or run `go install ./cmd/...` in a clone")
}
