package main

import (
	"flag"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var slow = flag.Bool("grade", false, "build the starters and the wrong solutions, and run the labs' tests on them")

const labs = 8

func needGrade(t *testing.T) {
	if !*slow {
		t.Skip("it compiles copies of the module: pass -grade")
	}
	t.Parallel()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustRead(t *testing.T, number int) lab {
	t.Helper()
	l, err := readLab("..", strconv.Itoa(number))
	must(t, err)
	return l
}

func readText(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

// newStarter makes a lab's starter, and returns its root.
func newStarter(t *testing.T, l lab) string {
	t.Helper()
	root := filepath.Join(t.TempDir(), "starter")
	must(t, l.makeStarter("..", root))
	return root
}

// eachLab runs test as a subtest for each lab.
func eachLab(t *testing.T, test func(t *testing.T, number int, l lab)) {
	for number := 1; number <= labs; number++ {
		t.Run(strconv.Itoa(number), func(t *testing.T) {
			t.Parallel()
			test(t, number, mustRead(t, number))
		})
	}
}

// allLabs is a lab that has the tasks of every lab.
func allLabs(t *testing.T) lab {
	all := lab{handout: "labs/README.md"}
	for number := 1; number <= labs; number++ {
		all.tasks = append(all.tasks, mustRead(t, number).tasks...)
	}
	return all
}

func TestHandoutsAreComplete(t *testing.T) {
	eachLab(t, func(t *testing.T, number int, l lab) {
		text := readText(t, "..", l.handout)
		for _, words := range []string{"## Before you start", "That is an estimate.", "go run ./labs check " + strconv.Itoa(number)} {
			if !strings.Contains(text, words) {
				t.Errorf("%s lacks %q", l.handout, words)
			}
		}
		rows := 0
		for stage := 1; stage <= l.stages(); stage++ {
			if len(l.promisesOf(stage)) == 0 {
				t.Errorf("stage %d checks nothing", stage)
			}
			rows += strings.Count(text, "\n| "+strconv.Itoa(stage)+" | ")
		}
		if read := len(l.tasks) + len(l.promises); read != rows {
			t.Errorf("%s has %d rows of tasks and promises, and %d can be read", l.handout, rows, read)
		}
	})
}

func TestStartersLackTheirFunctions(t *testing.T) {
	eachLab(t, func(t *testing.T, _ int, l lab) {
		for _, name := range l.files() {
			source, err := l.starterFile("..", name)
			must(t, err)
			if n := strings.Count(string(source), `panic("write `); n != len(l.functionsIn(name)) {
				t.Errorf("%s has %d empty functions, want %v", name, n, l.functionsIn(name))
			}
		}
	})
}

func TestOnlyUnusedImportsAreCommentedOut(t *testing.T) {
	const source = "package a\nimport (\n\"math/rand/v2\"\n\"os\"\n)\nvar n = rand.Int()\nfunc f() { os.Exit(n) }"
	got, err := empty("a.go", []byte(source), []string{"f"}, "h.md")
	must(t, err)
	if !strings.Contains(string(got), `// "os"`) || strings.Contains(string(got), `// "math`) {
		t.Fatalf("got:\n%s", got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	_, noLab := readLab("..", "9")
	_, noFunction := empty("a.go", []byte("package a"), []string{"Gone"}, "h.md")
	for words, err := range map[string]error{
		`no lab "9"`:          noLab,
		"Gone":                noFunction,
		"exists":              mustRead(t, 1).makeStarter("..", t.TempDir()),
		`no stage "9"`:        check(t.Context(), log.New(io.Discard, "", 0), "..", "1", "9"),
		"must hold the files": mustRead(t, 1).copyWork(t.TempDir(), t.TempDir()),
	} {
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error that says %s", err, words)
		}
	}
}

func TestWholeModuleBuildsWithEveryFunctionEmptied(t *testing.T) {
	needGrade(t)
	root := newStarter(t, allLabs(t))
	// The tests of internal/crash must compile without the files that are withheld.
	for _, args := range []string{"build -trimpath ./...", "vet -trimpath ./internal/crash"} {
		cmd := exec.CommandContext(t.Context(), "go", strings.Fields(args)...)
		cmd.Dir = root
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, output)
		}
	}
}

func TestStartersFailInAnEmptyFunction(t *testing.T) {
	needGrade(t)
	eachLab(t, func(t *testing.T, number int, l lab) {
		var out strings.Builder
		err := check(t.Context(), log.New(&out, "", 0), newStarter(t, l), strconv.Itoa(number), "")
		if err == nil || !strings.HasPrefix(err.Error(), "stage 1 of") || !strings.Contains(out.String(), "is not written yet") {
			t.Fatalf("got %v\n%s", err, &out)
		}
	})
}

func TestGradingTakesOnlyTheLabsFiles(t *testing.T) {
	needGrade(t)
	l := mustRead(t, 8)
	handedIn := newStarter(t, l)
	tests, err := filepath.Glob(filepath.Join(handedIn, "internal/dispatch/*_test.go"))
	must(t, err)
	for _, name := range slices.Concat(tests, []string{filepath.Join(handedIn, l.handout)}) {
		must(t, os.WriteFile(name, []byte("edited"), 0o600))
	}
	var out strings.Builder
	err = grade(t.Context(), log.New(&out, "", 0), "..", "8", handedIn)
	if err == nil || !strings.Contains(out.String(), "0 of 5 stages passed") {
		t.Fatalf("with nothing written: %v\n%s", err, &out)
	}
	must(t, l.copyWork("..", handedIn))
	if err := grade(t.Context(), log.New(&out, "", 0), "..", "8", handedIn); err != nil {
		t.Fatalf("with the real code: %v\n%s", err, &out)
	}
}
