package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// check runs one stage of a lab in the copy at root. If stage is empty it runs
// them all in order, and stops after the first that fails.
func check(ctx context.Context, out *log.Logger, root, number, stage string) error {
	l, err := readLab(root, number)
	if err != nil {
		return err
	}
	first, last := 1, l.stages()
	if stage != "" {
		first, err = strconv.Atoi(stage)
		if err != nil || first < 1 || first > last {
			return fmt.Errorf("lab %s has no stage %q: its stages are 1 to %d", number, stage, last)
		}
		last = first
	}
	programs, err := os.MkdirTemp("", "weir-lab-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(programs) }()
	for n := first; n <= last; n++ {
		passed, err := l.checkStage(ctx, out, newTester(root, programs), n)
		if err != nil {
			return err
		}
		if !passed {
			return fmt.Errorf("stage %d of %d has a broken promise", n, l.stages())
		}
	}
	return nil
}

// checkStage says of each promise of a stage whether it is kept.
func (l lab) checkStage(ctx context.Context, out *log.Logger, t tester, stage int) (passed bool, err error) {
	out.Printf("Stage %d of %d", stage, l.stages())
	passed = true
	for _, p := range l.promisesOf(stage) {
		failed, err := t.try(ctx, p)
		if err != nil {
			return false, err
		}
		if failed == nil {
			out.Printf("  kept    %s", p.words)
			continue
		}
		passed = false
		out.Printf("  BROKEN  %s", p.words)
		for _, line := range failed.explain(p.pkg) {
			out.Printf("          %s", line)
		}
	}
	return passed, nil
}

var (
	unwrittenPanic = regexp.MustCompile(`panic: write ([\w.]+): see `)
	progressLine   = regexp.MustCompile(`^\s*(=== |--- PASS|--- SKIP|FAIL$|$)`)
)

// shownLines is how much of a failed test's output is shown.
const shownLines = 25

// explain returns the part of a failure's output that a student needs.
func (f failure) explain(pkg string) (lines []string) {
	if match := unwrittenPanic.FindStringSubmatch(f.output); match != nil {
		return []string{match[1] + " is not written yet."}
	}
	if f.hung() {
		lines = append(lines, "The test never ended. Look for a lock that is still held, or a caller that is never answered.")
	}
	for line := range strings.SplitSeq(f.output, "\n") {
		if len(lines) < shownLines && !progressLine.MatchString(line) {
			lines = append(lines, line)
		}
	}
	return append(lines, fmt.Sprintf("For the whole output: go test ./%s -run '%s'", pkg, runPattern(f.test)))
}

func (f failure) hung() bool {
	return strings.Contains(f.output, "panic: test timed out") || strings.Contains(f.output, "all goroutines are asleep")
}
