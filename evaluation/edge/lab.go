package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

const (
	megabyte = 1e6
	// roundLimit ends a measurement that has stalled.
	roundLimit = 10 * time.Minute
)

// A lab is one run: its binary, its scratch directory, and the readings that it sends.
type lab struct {
	options
	root, dir, binary string
	readings          corpus
}

// newLab builds weir as a release is built. The caller removes the lab's directory.
func newLab(ctx context.Context, o options) (*lab, error) {
	root, err := result.Root()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "weir-edge-")
	if err != nil {
		return nil, err
	}
	l := &lab{options: o, root: root, dir: dir, binary: filepath.Join(dir, "weir")}
	build := exec.CommandContext(ctx, "go", "build", "-C", root, "-trimpath", "-ldflags", "-s -w", "-o", l.binary, "./cmd/weir")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, errors.Join(fmt.Errorf("building weir: %w", err), os.RemoveAll(dir))
	}
	l.readings = newReadings(l.scaled(1_000_000))
	return l, nil
}

func (l *lab) scaled(n int) int { return int(float64(n) * l.scale) }

// A trial makes one measurement.
type trial func() (float64, error)

// interleave gives each trial's rounds. The trials take turns, and another goes first in each round.
func (l *lab) interleave(trials ...trial) ([][]float64, error) {
	values := make([][]float64, len(trials))
	for round := range l.rounds {
		for turn := range trials {
			i := (round + turn) % len(trials)
			syscall.Sync() // so that no trial pays for the writes of the one before
			value, err := trials[i]()
			if err != nil {
				return nil, err
			}
			values[i] = append(values[i], value)
		}
	}
	return values, nil
}

// await polls until done reports true or fails.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	for {
		ok, err := done()
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if ok {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		}
	}
}

func perSecond(n int, since time.Time) float64 { return float64(n) / time.Since(since).Seconds() }
