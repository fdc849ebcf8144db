package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// copied is what a copy has of the root, besides its Go files. The history is
// left out because it has the answers.
var copied = []string{"cmd", "docs", "embedded", "examples", "internal", "labs", "test", "go.mod", "go.sum", "README.md", "CONTRIBUTING.md", "LICENSE"}

// withheld matches the wrong solutions and the planted faults, which quote the
// answers, and the tests that need them.
var withheld = []string{
	"labs/testdata", "labs/*_test.go", "internal/crash/testdata/planted", "internal/crash/*planted_test.go",
	"internal/crash/clustersim/testdata/planted", "internal/crash/clustersim/planted_test.go",
}

// makeStarter copies the clone at root to the new directory out, and empties the lab's functions there.
func (l lab) makeStarter(root, out string) error {
	files, err := sourceFiles(root) // first, since out may be inside root
	if err != nil {
		return err
	}
	if err := os.Mkdir(out, 0o750); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and may hold your work: name a new directory", out)
	} else if err != nil {
		return err
	}
	for _, name := range files {
		data, err := l.starterFile(root, name)
		if err != nil {
			return err
		}
		if err := writeFile(filepath.Join(out, name), data); err != nil {
			return err
		}
	}
	return nil
}

// starterFile returns one file of the clone as the student gets it.
func (l lab) starterFile(root, name string) ([]byte, error) {
	data, err := os.ReadFile(filepath.Join(root, name))
	functions := l.functionsIn(name)
	if err != nil || len(functions) == 0 {
		return data, err
	}
	return empty(name, data, functions, l.handout)
}

func writeFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		return err
	}
	return os.WriteFile(name, data, 0o600)
}

// sourceFiles lists the files that a student's copy has: the product's module and its docs.
func sourceFiles(root string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !isCopied(name):
			return fs.SkipDir
		case entry.Type().IsRegular() && isCopied(name):
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

func isCopied(name string) bool {
	for _, pattern := range withheld {
		if matches, _ := path.Match(pattern, name); matches {
			return false
		}
	}
	if strings.Contains(path.Base(name), ".go") && !strings.HasSuffix(name, ".go") { // an editor's or a merge's copy, which may have answers
		return false
	}
	if dir, _, _ := strings.Cut(name, "/"); dir == "evaluation" { // only the results, which the report links to
		return name == dir || strings.HasPrefix(name, "evaluation/results")
	}
	return name == "." || strings.Contains(name, "/") || slices.Contains(copied, name) || strings.HasSuffix(name, ".go")
}
