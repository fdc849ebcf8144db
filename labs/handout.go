package main

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
)

// A lab is read from its handout, so the two cannot disagree.
type lab struct {
	handout  string // its path from the root
	tasks    []task
	promises []promise // in the order of their stages
}

// A task is a function to write: a row of the table under "Task".
type task struct {
	stage    int
	file     string
	function string
}

// A promise is something that a solution must do: a row of the table under "How to check".
type promise struct {
	stage int
	words string
	pkg   string   // the directory of its tests
	tests []string // their names, or only everyTest
}

// everyTest stands for all the tests of a package. A handout writes it as "all".
const everyTest = ""

var (
	taskRow    = regexp.MustCompile("(?m)^\\| ([1-9]) \\| `([^`]+\\.go)` \\| `([\\w.]+)` \\|")
	promiseRow = regexp.MustCompile("(?m)^\\| ([1-9]) \\| ([^|]+) \\| `(internal/\\w+)` \\| (all|`[^|]+`) \\|")
	quoted     = regexp.MustCompile("`([^`]+)`")
)

func readLab(root, number string) (lab, error) {
	paths, err := fs.Glob(os.DirFS(root), "labs/"+number+"-*.md")
	if err != nil || len(paths) != 1 {
		return lab{}, fmt.Errorf("there is no lab %q here: run this from the root of a clone, with a number from labs/README.md", number)
	}
	text, err := fs.ReadFile(os.DirFS(root), paths[0])
	if err != nil {
		return lab{}, err
	}
	l := lab{handout: paths[0]}
	for _, row := range taskRow.FindAllStringSubmatch(string(text), -1) {
		l.tasks = append(l.tasks, task{stage: digit(row[1]), file: row[2], function: row[3]})
	}
	for _, row := range promiseRow.FindAllStringSubmatch(string(text), -1) {
		l.promises = append(l.promises, promise{stage: digit(row[1]), words: row[2], pkg: row[3], tests: testNames(row[4])})
	}
	if len(l.tasks) == 0 || len(l.promises) == 0 {
		return lab{}, fmt.Errorf("%s lacks a table of functions, or a table of promises", l.handout)
	}
	return l, nil
}

func digit(s string) int { return int(s[0] - '0') }

func testNames(cell string) (names []string) {
	if cell == "all" {
		return []string{everyTest}
	}
	for _, match := range quoted.FindAllStringSubmatch(cell, -1) {
		names = append(names, match[1])
	}
	return names
}

// stages is how many stages the lab has. They are numbered from 1.
func (l lab) stages() int { return l.promises[len(l.promises)-1].stage }

// promisesOf lists the promises that one stage checks.
func (l lab) promisesOf(stage int) []promise {
	return slices.DeleteFunc(slices.Clone(l.promises), func(p promise) bool { return p.stage != stage })
}

// files lists the files that a student changes.
func (l lab) files() (files []string) {
	for _, t := range l.tasks {
		if !slices.Contains(files, t.file) {
			files = append(files, t.file)
		}
	}
	return files
}

// functionsIn lists the functions to write in one file.
func (l lab) functionsIn(file string) (functions []string) {
	for _, t := range l.tasks {
		if t.file == file {
			functions = append(functions, t.function)
		}
	}
	return functions
}
