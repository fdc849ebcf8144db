package bounds

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var lift = flag.Bool("lift", false, "run each bound's tests on a broker that has that bound lifted")

// One build serves every bound. Each function that uses one gets a second body,
// in which that bound is far looser, and which runs if liftedVariable names it.
// Tests are not patched, so they expect the bound as it is written.
const liftedVariable = "WEIR_BOUNDS_LIFTED"

// loosen returns the arithmetic that lifts a bound. A constant must still fit its type.
func loosen(name string, as declaredAs) string {
	factor := "16"
	if as == aField {
		factor = "1000"
	}
	if slices.Contains([]string{"MinSession", "MinFree", "ReserveBytes"}, name) { // floors
		return "/" + factor
	}
	return "*" + factor
}

// liftedBody is a function's body with one bound lifted, or the same if it does not use it.
func liftedBody(pkg, function, body, name string, as declaredAs) string {
	switch by := loosen(name, as); {
	case as == aValue && pkg == "limits":
		return regexp.MustCompile(`\b`+name+`\b`).ReplaceAllString(body, "(${0}"+by+")")
	case as == aValue:
		return regexp.MustCompile(`([^.\w])(limits\.`+name+`)\b`).ReplaceAllString(body, "${1}(${2}"+by+")")
	case pkg != "limits":
	case as == aField && function == "WithDefaults": // after the defaults, and before the checks
		return strings.Replace(body, "switch {", fmt.Sprintf("l.%s = l.%[1]s%s\nreturn l, nil\nswitch {", name, by), 1)
	case as == aFunction && function == name:
		return "return func() int {" + body + "}()" + by
	}
	return body
}

// withLiftedBodies returns a file's text, patched.
func withLiftedBodies(file source, declared map[string]declaredAs) string {
	text := file.text
	for _, declaration := range slices.Backward(file.Decls) {
		f, ok := declaration.(*ast.FuncDecl)
		if !ok || f.Body == nil {
			continue
		}
		from, to := int(f.Body.Lbrace-file.FileStart)+1, int(f.Body.Rbrace-file.FileStart)
		body, pkg := file.text[from:to], file.Name.Name
		if pkg != "limits" && !strings.Contains(body, "limits.") {
			continue
		}
		chosen, end := "limits.Lifted", ""
		if pkg == "limits" {
			chosen = "Lifted"
		}
		if f.Type.Results == nil {
			end = "\nreturn"
		}
		for _, name := range slices.Sorted(maps.Keys(declared)) {
			if lifted := liftedBody(pkg, f.Name.Name, body, name, declared[name]); lifted != body {
				text = fmt.Sprintf("%s\nif %s == %q {%s%s\n}\n%s", text[:from], chosen, name, lifted, end, text[from:])
			}
		}
	}
	return text
}

// liftedOverlay writes the patched sources, and returns the argument for go's -overlay.
func liftedOverlay(s *site, t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	patch := func(path, text string) {
		path, err := filepath.Abs(path)
		s.must(err)
		replace[path] = filepath.Join(dir, strconv.Itoa(len(replace))+".go")
		s.must(os.WriteFile(replace[path], []byte(text), 0o600))
	}
	patch(filepath.Join(root, limitsDir, "lifted.go"), fmt.Sprintf("package limits\nimport \"os\"\nvar Lifted = os.Getenv(%q)\n", liftedVariable))
	declared := declaredBounds(t)
	s.must(fs.WalkDir(os.DirFS(root), "internal", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		if entry.Name() == "testdata" || entry.Name() == "crash" { // which is a test itself
			return fs.SkipDir
		}
		for _, file := range sources(t, path, false) {
			if text := withLiftedBodies(file, declared); text != file.text {
				patch(file.path, text)
			}
		}
		return nil
	}))
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	s.must(err)
	path := filepath.Join(dir, "overlay.json")
	s.must(os.WriteFile(path, overlay, 0o600))
	return path
}

func TestEachBoundsTestsFailWithoutIt(t *testing.T) {
	if !*lift {
		t.Skip("it builds the broker again, and needs -lift")
	}
	overlay, built := liftedOverlay(&site{TB: t}, t), t.TempDir()
	run := func(t *testing.T, test, lifted string) (output string, err error) {
		dir, function, _ := strings.Cut(test, ".")
		program := filepath.Join(built, strings.ReplaceAll(dir, "/", "-")+".exe")
		if _, err := os.Stat(program); err != nil {
			build := exec.CommandContext(t.Context(), "go", "test", "-C", root, "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", program, "./"+dir)
			if out, err := build.CombinedOutput(); err != nil {
				t.Fatalf("the patched broker does not build: %v\n%s", err, out)
			}
		}
		// Some tests wait far longer than this for a refusal that never comes.
		cmd := exec.CommandContext(t.Context(), program, "-test.run", "^"+function+"$", "-test.timeout", "10s")
		cmd.Dir, cmd.Env = filepath.Join(root, dir), append(os.Environ(), liftedVariable+"="+lifted, "TMPDIR="+t.TempDir())
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	for _, name := range slices.Sorted(maps.Keys(enforcedBy)) {
		t.Run(name, func(t *testing.T) {
			for _, test := range enforcedBy[name] {
				if out, err := run(t, test, ""); err != nil {
					t.Fatalf("%s fails with nothing lifted: %v\n%s", test, err, out)
				}
				out, err := run(t, test, name)
				if err == nil {
					t.Errorf("%s passes without the bound", test)
				}
				t.Logf("%.300s", out)
			}
		})
	}
}
