// Command footprint measures what the real weir binary holds on to: memory,
// goroutines, descriptors and time to start. It runs on Linux.
//
//	go run -C evaluation ./footprint bench    about 2 minutes, and 12 GB under TMPDIR
//	go run -C evaluation ./footprint soak     20 minutes, lightly loaded
//
// It writes results/footprint.json or results/soak.json, and then exits 1 if a
// target was missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// report is the JSON's result. A megabyte is 1,000,000 bytes.
type report struct {
	Targets []target           `json:"targets"`
	Values  map[string]float64 `json:"values"`
	Samples []sample           `json:"samples,omitempty"`
}

type target struct {
	Name  string  `json:"name"`
	Got   float64 `json:"got"`
	Limit float64 `json:"limit"`
	Unit  string  `json:"unit"`
	Met   bool    `json:"met"`
}

// lab is one run: its binary, its scratch directory and its findings.
type lab struct {
	binary, dir string
	report
}

func (l *lab) judge(name string, got, limit float64, unit string) {
	l.Targets = append(l.Targets, target{name, got, limit, unit, got <= limit})
	log.Printf("%-58s %8.2f %s (at most %g)", name, got, unit, limit)
}

func main() {
	log.SetFlags(0)
	out := flag.String("out", "", "the JSON `file` to write, instead of the one in results/")
	duration := flag.Duration("duration", 20*time.Minute, "of the soak")
	segments := flag.Int("segments", 20, "per partition in the larger store; 20 make 10 GiB")
	flag.Parse()
	var err error
	switch strings.Join(flag.Args(), " ") {
	case "bench":
		err = run(*out, "footprint.json", func(ctx context.Context, l *lab) error { return l.bench(ctx, *segments) })
	case "soak":
		err = run(*out, "soak.json", func(ctx context.Context, l *lab) error { return l.soak(ctx, *duration) })
	default:
		err = errors.New("usage: footprint [FLAG...] bench|soak")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(out, name string, measure func(context.Context, *lab) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, err := result.Root()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "weir-footprint-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	command := "go run -C evaluation ./footprint"
	flag.Visit(func(f *flag.Flag) {
		if f.Name != "out" {
			command += fmt.Sprintf(" -%s %s", f.Name, f.Value)
		}
	})
	provenance := result.Describe(command+" "+flag.Arg(0), dir, root, "*.go", "go.mod")
	l := &lab{binary: filepath.Join(dir, "weir"), dir: dir, report: report{Values: map[string]float64{}}}
	build := exec.CommandContext(ctx, "go", "build", "-C", root, "-trimpath", "-ldflags", "-s -w", "-o", l.binary, "./cmd/weir")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr // as a release is built
	if err := build.Run(); err != nil {
		return fmt.Errorf("building weir: %w", err)
	}
	if err := measure(ctx, l); err != nil {
		return err
	}
	if out == "" {
		out = filepath.Join(root, "evaluation", "results", name)
	}
	if err := result.Write(out, result.Recorded[report]{Provenance: provenance, Result: l.report}); err != nil {
		return err
	}
	if i := slices.IndexFunc(l.Targets, func(t target) bool { return !t.Met }); i >= 0 {
		return fmt.Errorf("missed a target: %s", l.Targets[i].Name)
	}
	return nil
}

func median(values []float64) float64 { return result.Summarize(values).Median }

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
