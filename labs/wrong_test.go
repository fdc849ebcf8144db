package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
)

// Each file in testdata/wrong is a wrong solution, and its name begins with the number
// of its lab. It says what the mistake is, then "Caught by: " and a test that the handout
// names, and then has these sections:
//
//	-- Type.Method --   code that occurs once in that function, which is one of the lab's
//	-- becomes --       what replaces that code; more such pairs may follow
//
// One build has all the changes. The word WRONG in a change becomes a condition, which
// holds if wrongVariable names that file. In the same build, a function panics as in a
// starter if unwrittenVariable lists it.
const (
	wrongVariable     = "LAB_WRONG"
	unwrittenVariable = "LAB_UNWRITTEN"
)

// switches is added to each package that a lab covers.
const switches = `package %s

import (
	"os"
	"slices"
	"strings"
)

var (
	labWrong     = os.Getenv(%q)
	labUnwritten = strings.Fields(os.Getenv(%q))
)

func labEnter(function string) {
	if slices.Contains(labUnwritten, function) {
		go panic("write " + function + ": see the handout")
		select {}
	}
}
`

// hangsAfter is how long a wrong solution may take to fail. It is less than the tests
// wait for an acknowledgement, so a failure that comes only from that wait does not count.
const hangsAfter = 25 * time.Second

type wrongSolution struct {
	name     string
	mistake  string
	caughtBy string
	edits    []txtar.File // in pairs
}

func readWrongSolutions(t *testing.T, number int) (all []wrongSolution) {
	t.Helper()
	paths, err := filepath.Glob(fmt.Sprintf("testdata/wrong/%d-*.txtar", number))
	must(t, err)
	for _, name := range paths {
		archive, err := txtar.ParseFile(name)
		must(t, err)
		mistake, test, named := strings.Cut(string(archive.Comment), "Caught by: ")
		if !named || len(archive.Files) == 0 || len(archive.Files)%2 != 0 {
			t.Fatalf("%s must name the test that catches it, and have pairs of sections", name)
		}
		all = append(all, wrongSolution{
			name:     strings.TrimSuffix(filepath.Base(name), ".txtar"),
			mistake:  strings.TrimSpace(mistake),
			caughtBy: strings.TrimSpace(test),
			edits:    archive.Files,
		})
	}
	return all
}

// promiseBroken is the promise whose test should catch a wrong solution.
func (l lab) promiseBroken(t *testing.T, w wrongSolution) promise {
	t.Helper()
	i := slices.IndexFunc(l.promises, func(p promise) bool { return slices.Contains(p.tests, w.caughtBy) })
	if i < 0 {
		t.Fatalf("%s is caught by %s, which %s does not name", w.name, w.caughtBy, l.handout)
	}
	return l.promises[i]
}

// sources holds changed files, by their paths from the root.
type sources map[string]string

// replace changes code that occurs once in the body of a task's function.
func (s sources) replace(t *testing.T, in task, old, replacement string) {
	t.Helper()
	from, to := s.body(t, in)
	source := s[in.file]
	if n := strings.Count(source[from:to], old); n != 1 {
		t.Fatalf("a wrong solution no longer applies: %s has %q %d times", in.function, old, n)
	}
	s[in.file] = source[:from] + strings.Replace(source[from:], old, replacement, 1)
}

// body returns the positions just inside the braces of a task's function.
func (s sources) body(t *testing.T, of task) (from, to int) {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, of.file, s[of.file], parser.SkipObjectResolution)
	must(t, err)
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && funcName(f) == of.function {
			return positions.Position(f.Body.Lbrace).Offset + 1, positions.Position(f.Body.Rbrace).Offset
		}
	}
	t.Fatalf("%s has no %s", of.file, of.function)
	return 0, 0
}

func (s sources) addWrongSolution(t *testing.T, l lab, w wrongSolution) {
	t.Helper()
	for pair := range slices.Chunk(w.edits, 2) {
		i := slices.IndexFunc(l.tasks, func(k task) bool { return k.function == pair[0].Name })
		if i < 0 {
			t.Fatalf("%s changes %s, which %s does not list", w.name, pair[0].Name, l.handout)
		}
		replacement := strings.ReplaceAll(section(pair[1]), "WRONG", fmt.Sprintf("(labWrong == %q)", w.name))
		s.replace(t, l.tasks[i], section(pair[0]), replacement)
	}
}

func section(f txtar.File) string { return strings.TrimSpace(string(f.Data)) }

// switchedSources returns the labs' files with every wrong solution in them, each behind its switch.
func switchedSources(t *testing.T) sources {
	t.Helper()
	all, s := allLabs(t), sources{}
	for _, name := range all.files() {
		s[name] = readText(t, "..", name)
		dir := path.Dir(name)
		s[dir+"/lab_switches.go"] = fmt.Sprintf(switches, path.Base(dir), wrongVariable, unwrittenVariable)
	}
	for number := 1; number <= labs; number++ {
		for _, w := range readWrongSolutions(t, number) {
			s.addWrongSolution(t, mustRead(t, number), w)
		}
	}
	for _, k := range all.tasks {
		from, _ := s.body(t, k)
		s[k.file] = fmt.Sprintf("%s labEnter(%q);%s", s[k.file][:from], k.function, s[k.file][from:])
	}
	return s
}

// switchedTester builds the tests of a student's copy that has the switched sources.
func switchedTester(t *testing.T) tester {
	root := newStarter(t, lab{})
	for name, source := range switchedSources(t) {
		must(t, writeFile(filepath.Join(root, name), []byte(source)))
	}
	switched := newTester(root, t.TempDir())
	for number := 1; number <= labs; number++ {
		for _, p := range mustRead(t, number).promises {
			_, err := switched.program(t.Context(), p.pkg)
			must(t, err)
		}
	}
	return switched
}

func TestEachLabHasWrongSolutions(t *testing.T) {
	switchedSources(t) // which fails if one no longer applies
	eachLab(t, func(t *testing.T, number int, l lab) {
		all := readWrongSolutions(t, number)
		if len(all) < 5 {
			t.Errorf("%d wrong solutions, want at least 5", len(all))
		}
		for _, w := range all {
			l.promiseBroken(t, w)
		}
	})
}

func TestCopyHasNoWrongSolution(t *testing.T) {
	files, err := sourceFiles("..") // what makeStarter copies
	must(t, err)
	for _, name := range files {
		if strings.Contains(readText(t, "..", name), "-- becomes --") {
			t.Errorf("a student's copy has %s, which holds a change to the real code", name)
		}
	}
}

func TestSolutions(t *testing.T) {
	needGrade(t)
	switched := switchedTester(t)
	t.Run("right", func(t *testing.T) {
		t.Parallel()
		wantStagesPassed(t, switched)
	})
	t.Run("wrong", func(t *testing.T) {
		t.Parallel()
		eachLab(t, func(t *testing.T, number int, l lab) {
			for _, w := range readWrongSolutions(t, number) {
				t.Run(w.name, func(t *testing.T) { wantCaught(t, switched, l.promiseBroken(t, w), w) })
			}
		})
	})
}

// wantStagesPassed runs each stage on the real code, with the functions of later stages unwritten.
func wantStagesPassed(t *testing.T, switched tester) {
	ran := map[string]bool{} // several labs end with all the tests of one package
	for number := 1; number <= labs; number++ {
		l := mustRead(t, number)
		for _, p := range l.promises {
			unwritten := strings.Join(l.functionsAfter(p.stage), " ")
			run := fmt.Sprint(p.pkg, p.tests, unwritten)
			if ran[run] {
				continue
			}
			ran[run] = true
			switched.env = []string{unwrittenVariable + "=" + unwritten}
			failed, err := switched.try(t.Context(), p)
			must(t, err)
			if failed != nil {
				t.Errorf("lab %d, stage %d: %s\n%s", number, p.stage, p.words, strings.Join(failed.explain(p.pkg), "\n"))
			}
		}
	}
}

func (l lab) functionsAfter(stage int) (functions []string) {
	for _, k := range l.tasks {
		if k.stage > stage {
			functions = append(functions, k.function)
		}
	}
	return functions
}

func wantCaught(t *testing.T, switched tester, p promise, w wrongSolution) {
	switched.env = []string{wrongVariable + "=" + w.name}
	switched.timeout = hangsAfter
	failed, err := switched.run(t.Context(), p.pkg, w.caughtBy)
	must(t, err)
	switch {
	case failed == nil:
		t.Errorf("%s passes with this mistake: %s", w.caughtBy, w.mistake)
	case failed.hung():
		t.Errorf("%s hangs, and should fail:\n%s", w.caughtBy, failed.output)
	default:
		t.Log(strings.Join(failed.explain(p.pkg), "\n"))
	}
}
