//go:build linux

package edge

import (
	"os"
	"strings"
	"testing"
)

// A block is one fenced piece of shell on the page.
type block struct {
	heading string // the nearest above it
	where   string // its first line, a comment
	script  string
}

func readBlocks(t *testing.T, path string) (blocks []block) {
	page, err := os.ReadFile(path)
	must(t, err)
	var heading string
	var script strings.Builder
	inside := false
	for line := range strings.Lines(string(page)) {
		switch {
		case inside && line == "```\n":
			where, _, _ := strings.Cut(script.String(), "\n")
			blocks = append(blocks, block{heading, where, script.String()})
			script.Reset()
			inside = false
		case inside:
			script.WriteString(line)
		case line == "```sh\n":
			inside = true
		case strings.HasPrefix(line, "#"):
			heading = strings.Trim(line, "# \n")
		}
	}
	return blocks
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
