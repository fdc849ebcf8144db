// Command labs makes a student's copy of Weir for one lab: the real source, with
// the functions that the lab's handout lists left empty.
//
//	go run ./labs 3 ../weir-lab3
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage, from the root of a clone: go run ./labs NUMBER NEW-DIRECTORY")
		os.Exit(2)
	}
	lab, err := readLab(".", os.Args[1])
	if err == nil {
		err = lab.makeStarter(".", os.Args[2])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "labs:", err)
		os.Exit(1)
	}
	fmt.Fprintf(os.Stderr, "Made %s. There, read %s, and check your work with:\n  %s\n", os.Args[2], lab.handout, lab.check)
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
		data, err := os.ReadFile(filepath.Join(root, name))
		if functions := l.tasks[name]; err == nil && functions != nil {
			data, err = empty(name, data, functions, l.handout)
		}
		path := filepath.Join(out, name)
		if err == nil {
			err = os.MkdirAll(filepath.Dir(path), 0o750)
		}
		if err == nil {
			err = os.WriteFile(path, data, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sourceFiles lists the product's module and its docs. It leaves out the history,
// which has the answers, and whatever else has collected in the clone.
func sourceFiles(root string) (files []string, err error) {
	kept := []string{"cmd", "docs", "embedded", "examples", "internal", "labs", "test", "go.mod", "go.sum", "README.md", "CONTRIBUTING.md", "LICENSE"}
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		wanted := path == "." || strings.Contains(path, "/") || slices.Contains(kept, path) || strings.HasSuffix(path, ".go")
		switch {
		case err != nil:
			return err
		case entry.IsDir() && !wanted:
			return fs.SkipDir
		case wanted && entry.Type().IsRegular():
			files = append(files, path)
		}
		return nil
	})
	return files, err
}
