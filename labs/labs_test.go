package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

var grade = flag.Bool("grade", false, "make each starter and run its lab's tests, on it and on the real code")

const labs = 6

func mustRead(t *testing.T, number int) lab {
	l, err := readLab("..", strconv.Itoa(number))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// TestStarters always checks that each starter can be made. With -grade, as in
// CI, it also checks that it compiles and fails, and that the real code passes.
func TestStarters(t *testing.T) {
	for number := 1; number <= labs; number++ {
		l, starter := mustRead(t, number), filepath.Join(t.TempDir(), "starter")
		if err := l.makeStarter("..", starter); err != nil {
			t.Fatal(err)
		}
		for name, functions := range l.tasks {
			source, err := os.ReadFile(filepath.Join(starter, name))
			if n := strings.Count(string(source), `panic("write `); err != nil || n != len(functions) {
				t.Errorf("lab %d: %s has %d empty functions, %v", number, name, n, err)
			}
		}
		if !*grade {
			continue
		}
		run := func(dir, command string) (string, error) {
			cmd := exec.CommandContext(t.Context(), "go", strings.Fields(strings.ReplaceAll(command, "'", ""))[1:]...)
			cmd.Dir = dir
			out, err := cmd.CombinedOutput()
			return string(out), err
		}
		if out, err := run("..", l.check); err != nil || strings.Contains(out, "no tests to run") {
			t.Errorf("lab %d on the real code: %v\n%s", number, err, out)
		}
		if out, err := run(starter, l.check); err == nil || strings.Contains(out, "[build failed]") || !strings.Contains(out, ": see "+l.handout) {
			t.Errorf("lab %d's starter should compile, and fail in an empty function: %v\n%s", number, err, out)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	if _, err := readLab("..", "7"); err == nil || !strings.Contains(err.Error(), `no lab "7"`) {
		t.Errorf("a wrong number: %v", err)
	}
	if err := mustRead(t, 1).makeStarter("..", t.TempDir()); err == nil || !strings.Contains(err.Error(), "exists") {
		t.Errorf("a directory that exists: %v", err)
	}
	if _, err := empty("a.go", []byte("package a"), []string{"Gone"}, "h.md"); err == nil || !strings.Contains(err.Error(), "Gone") {
		t.Errorf("a function that is gone: %v", err)
	}
}
