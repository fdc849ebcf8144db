package main

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
)

// A lab is read from its handout, so the two cannot disagree.
type lab struct {
	handout string              // its path from the root
	tasks   map[string][]string // the functions to write, by file
	check   string              // the command that grades them
}

var (
	taskRow      = regexp.MustCompile("(?m)^\\| `([^`]+\\.go)` \\| `([\\w.]+)` \\|")
	checkCommand = regexp.MustCompile("## How to check\\s+```sh\\s+(go test [^\r\n]+)")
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
	l := lab{handout: paths[0], tasks: map[string][]string{}}
	for _, row := range taskRow.FindAllStringSubmatch(string(text), -1) {
		l.tasks[row[1]] = append(l.tasks[row[1]], row[2])
	}
	check := checkCommand.FindSubmatch(text)
	if check == nil || len(l.tasks) == 0 {
		return lab{}, fmt.Errorf("%s lacks a table of functions, or a command under \"How to check\"", l.handout)
	}
	l.check = string(check[1])
	return l, nil
}
