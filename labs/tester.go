package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A tester runs the tests of one copy. It builds each package's tests once, and
// runs each test in a process of its own, so that a panic is blamed on the right promise.
type tester struct {
	root     string
	programs string // the directory of the built tests
	timeout  time.Duration
	env      []string // added to the tests' environment
}

// A failure is a test that did not pass.
type failure struct {
	test   string
	output string
}

func newTester(root, programs string) tester {
	return tester{root: root, programs: programs, timeout: 2 * time.Minute}
}

// program returns the path of a package's tests, and builds them the first time.
func (t tester) program(ctx context.Context, pkg string) (string, error) {
	program := filepath.Join(t.programs, path.Base(pkg)+".exe") // Windows needs the suffix
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	// With -trimpath, all copies share the compiler's cache.
	build := exec.CommandContext(ctx, "go", "test", "-c", "-trimpath", "-vet=off", "-ldflags=-w", "-o", program, "./"+pkg)
	build.Dir = t.root
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s does not build: %w\n%s", pkg, err, output)
	}
	return program, nil
}

// try runs a promise's tests, and returns the first failure, or nil if all pass.
func (t tester) try(ctx context.Context, p promise) (*failure, error) {
	for _, test := range p.tests {
		failed, err := t.run(ctx, p.pkg, test)
		if failed != nil || err != nil {
			return failed, err
		}
	}
	return nil, nil
}

// run runs one test. A test that is missing or skipped has not passed.
func (t tester) run(ctx context.Context, pkg, test string) (*failure, error) {
	program, err := t.program(ctx, pkg)
	if err != nil {
		return nil, err
	}
	// The test's own timeout says where it hangs, but starts only after the package's init.
	limited, cancel := context.WithTimeout(ctx, 2*t.timeout)
	defer cancel()
	cmd := exec.CommandContext(limited, program, "-test.v", "-test.failfast", "-test.paniconexit0", "-test.timeout="+t.timeout.String(), "-test.run="+runPattern(test))
	cmd.Dir = filepath.Join(t.root, pkg)
	cmd.Env = append(cmd.Environ(), t.env...)
	var printed lastBytes
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &printed, &printed, time.Second
	err = cmd.Run()
	output := printed.data
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran {
		return nil, err
	}
	if err == nil && strings.Contains(string(output), "--- PASS: "+test) {
		return nil, nil
	}
	return &failure{test: test, output: string(output)}, nil
}

// lastBytes keeps the end of what a test prints, since a loop may print without end.
type lastBytes struct{ data []byte }

func (b *lastBytes) Write(p []byte) (int, error) {
	const kept = 4 << 20
	b.data = append(b.data, p...)
	if len(b.data) > 2*kept {
		b.data = slices.Clone(b.data[len(b.data)-kept:])
	}
	return len(p), nil
}

// runPattern is the value of -run that selects exactly one test or subtest.
func runPattern(test string) string {
	if test == everyTest {
		return "."
	}
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(test), "/", "$/^") + "$"
}
