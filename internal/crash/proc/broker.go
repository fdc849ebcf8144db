package proc

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"time"
)

// Broker is a running `weir serve`.
type Broker struct {
	*process
	ready    chan struct{} // closed once addr and startup are set
	addr     string
	httpAddr string
	startup  time.Duration
	lastLine string // may be read once the process has exited
}

var (
	readyLine = regexp.MustCompile(`msg=ready.* listen=(\S+)`)
	httpField = regexp.MustCompile(` http=(\S+)`)
)

// StartBroker serves the data directory on a free loopback port, and copies the
// broker's log to log. flags are more flags of `weir serve`. It does not wait for the broker to be ready.
func StartBroker(weir, data string, log io.Writer, flags ...string) (*Broker, error) {
	cmd := command(weir, "serve", "--data", data, "--listen", "127.0.0.1:0", "--metrics", "off", "--min-free", "1MiB", "--auto-create=false")
	cmd.Args = append(cmd.Args, flags...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	b, began := &Broker{ready: make(chan struct{})}, time.Now()
	b.process, err = start(cmd, stderr, func() {
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			b.lastLine = lines.Text()
			_, _ = fmt.Fprintln(log, b.lastLine)
			if m := readyLine.FindStringSubmatch(b.lastLine); m != nil && b.addr == "" {
				b.addr, b.startup = m[1], time.Since(began)
				if m := httpField.FindStringSubmatch(b.lastLine); m != nil {
					b.httpAddr = m[1]
				}
				close(b.ready)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Await waits until the broker is ready. It returns the broker's address and how long it took to start.
func (b *Broker) Await(ctx context.Context) (addr string, startup time.Duration, err error) {
	select {
	case <-b.ready:
		return b.addr, b.startup, nil
	case <-b.exited:
		return "", 0, fmt.Errorf("the broker did not start (%v): %s", b.cmd.ProcessState, b.lastLine)
	case <-time.After(Patience):
		return "", 0, fmt.Errorf("the broker was not ready within %v", Patience)
	case <-ctx.Done():
		return "", 0, context.Cause(ctx)
	}
}

// Running returns an error, with the broker's last words, if it has ended.
func (b *Broker) Running() error {
	select {
	case <-b.exited:
		return fmt.Errorf("it ended by itself (%v): %s", b.cmd.ProcessState, b.lastLine)
	default:
		return nil
	}
}

// HTTPAddr is the address of a ready broker's HTTP listener, if its flags gave it one.
func (b *Broker) HTTPAddr() string { return b.httpAddr }

// WasReady reports whether the broker has said that it is ready.
func (b *Broker) WasReady() bool {
	select {
	case <-b.ready:
		return true
	default:
		return false
	}
}

// Stop asks the broker to stop, and fails unless it does so cleanly.
func (b *Broker) Stop() error {
	if err := b.terminate(); err != nil {
		return fmt.Errorf("stop the broker: %w", err)
	}
	return nil
}

// Verify runs `weir verify` on a stopped broker's data directory.
func Verify(weir, data string) error {
	if out, err := command(weir, "verify", "--data", data).CombinedOutput(); err != nil {
		return fmt.Errorf("weir verify: %w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}
