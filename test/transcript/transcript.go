// Package transcript tests a state machine with files that a person can read.
//
// In a transcript, a line that begins with "> " is a command, the indented lines
// below it are its result, and the rest is prose. `go test -update` rewrites the results.
package transcript

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the results in testdata")

// Check gives each transcript in testdata to play, which must return it unchanged
// after working out the results afresh.
func Check(t *testing.T, play func(t *testing.T, transcript string) string) {
	t.Helper()
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.ReplaceAll(string(text), "\r\n", "\n")
			got := play(t, want)
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			} else if got != want {
				t.Error(firstDifference(want, got))
			}
		})
	}
}

// firstDifference describes the first command whose result is wrong, with the
// prose before it, which says what should have happened.
func firstDifference(want, got string) string {
	wantSteps, gotSteps := strings.Split(want, "\n> "), strings.Split(got, "\n> ")
	var prose string
	line := 1
	for i, step := range wantSteps {
		wanted, after, hasProse := strings.Cut(step, "\n\n")
		if step != gotSteps[i] {
			result, _, _ := strings.Cut(gotSteps[i], "\n\n")
			return fmt.Sprintf("line %d differs. The transcript says:\n%s\nwant:\n> %s\ngot:\n> %s", line, prose, wanted, result)
		}
		if hasProse {
			prose = strings.TrimSpace(after)
		}
		line += strings.Count(step, "\n") + 1
	}
	return "the results differ after the last command"
}
