package cli

import (
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/limits"
)

const (
	// stderrGrace is how long a command's stderr may stay open after it has exited,
	// as it does if the command left something running.
	stderrGrace = 500 * time.Millisecond
	// stderrKept is more than an error holds, since blank lines at the end are left out.
	stderrKept = 4 * limits.ErrorBytes
)

// A stderrTail passes a command's stderr on, and keeps the last of it.
type stderrTail struct {
	pipe   *os.File      // the command's end
	closed chan struct{} // closed once every process has closed that end

	mu   sync.Mutex // guards last, and is held while out is written
	out  io.Writer
	last []byte
}

func newStderrTail(out io.Writer) (*stderrTail, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t := &stderrTail{pipe: w, closed: make(chan struct{}), out: out}
	go func() {
		defer close(t.closed)
		_, _ = io.Copy(t, r) // to read a pipe of our own ends only at its end
		_ = r.Close()        // it was only read
	}()
	return t, nil
}

// Write never fails: a command must not fail because the worker's log has.
func (t *stderrTail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, p[max(len(p)-stderrKept, 0):]...)
	t.last = t.last[max(len(t.last)-stderrKept, 0):]
	_, _ = t.out.Write(p)
	return len(p), nil
}

// finish follows the command's exit, and returns the last that it wrote.
func (t *stderrTail) finish() string {
	_ = t.pipe.Close() // this process wrote nothing to it
	select {
	case <-t.closed:
	case <-time.After(stderrGrace):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.last)
}

// A commandError is why a command failed, and then as much of the end of its stderr
// as fits in what the broker keeps of an error.
type commandError struct {
	err    error
	stderr string
}

func (e commandError) Unwrap() error { return e.err }

func (e commandError) Error() string {
	const separator, cut = ": ", "..."
	reason := e.err.Error()
	stderr := strings.TrimSpace(strings.ToValidUTF8(e.stderr, "\uFFFD"))
	room := limits.ErrorBytes - len(reason) - len(separator)
	if stderr == "" || room <= len(cut) {
		return reason
	}
	if len(stderr) > room {
		stderr = cut + strings.ToValidUTF8(stderr[len(stderr)-room+len(cut):], "")
	}
	return reason + separator + stderr
}
