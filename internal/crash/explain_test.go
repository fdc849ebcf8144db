package crash

import (
	"os/exec"
	"strings"
	"testing"
)

// wantExplained runs the command that a failed simulation printed. Its story must
// have the crash and the problems of that very failure, and the file operations before them.
func wantExplained(t *testing.T, program string, f Failure) {
	t.Helper()
	dir, ok := strings.CutPrefix(f.Explain, "weir-crash explain ")
	if !ok || dir != f.Data && dir != "'"+f.Data+"'" {
		t.Fatalf("the failure kept %s, and its explain command is %q", f.Data, f.Explain)
	}
	faults, problems := f.Problems[0], f.Problems[1:]
	var wanted []string
	for fault := range strings.SplitSeq(faults, "; then ") {
		when, ok := strings.CutPrefix(fault, "power cut ")
		if ok {
			wanted = append(wanted, "The power is cut "+beforeAnyPath(when), "   disk    ")
		}
		when, ok = strings.CutPrefix(fault, "kill ")
		if ok {
			wanted = append(wanted, "The broker is killed "+beforeAnyPath(when))
		}
	}
	for _, problem := range problems {
		wanted = append(wanted, beforeAnyPath(problem))
	}
	wantStory(t, wanted, program, "explain", f.Data)
	wantStory(t, []string{"   file    operation ", "   answer  "}, program, "explain", "--all", f.Data)
}

func wantStory(t *testing.T, wanted []string, program string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	for _, words := range wanted {
		if !strings.Contains(string(out), words) {
			t.Errorf("%q is not in the story:\n%s", words, out)
		}
	}
}

// beforeAnyPath is the part of a text that a story does not shorten.
func beforeAnyPath(text string) string {
	before, _, _ := strings.Cut(text, "/data")
	return before
}

func TestExplainTellsAStoryOrSaysWhyNot(t *testing.T) {
	for _, c := range []struct {
		args   []string
		status int
		words  string
	}{
		{nil, 0, "cut a torn tail"},
		{[]string{"--seed", "17"}, 0, "(seed 17)"},
		{[]string{"--all"}, 2, "needs the DIR"},
		{[]string{"--seed", "17", t.TempDir()}, 2, "not both"},
		{[]string{t.TempDir()}, 1, "not a directory that a failed simulation kept"},
	} {
		var out strings.Builder
		status := Main(append([]string{"explain"}, c.args...), &out, &out)
		if status != c.status || !strings.Contains(out.String(), c.words) {
			t.Errorf("explain %q exits %d, want %d and %q in:\n%s", c.args, status, c.status, c.words, &out)
		}
	}
}
