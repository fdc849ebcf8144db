package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestExamples runs the programs in docs/kafka.md, changing only the address.
func TestExamples(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/kafka.md")
	check(t, err)
	for _, example := range []struct {
		language, needs, file string
		command               []string
		follows               bool
	}{
		{"python", "python", "example.py", python(), false},
		{"java", "kafka", "Example.java", javaClient(), false},
		{"js", "js", "example.mjs", []string{"node"}, true},
	} {
		t.Run(example.language, func(t *testing.T) {
			t.Parallel()
			need(t, example.needs)
			source := regexp.MustCompile("(?s)```" + example.language + "\n(.*?)```").FindSubmatch(page)
			if source == nil {
				t.Fatal("the page has no such example")
			}
			b, dir := newBroker(t), t.TempDir()
			path := filepath.Join(dir, example.file)
			check(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(source[1]), "127.0.0.1:9092", b.kafka)), 0o600))
			check(t, os.Symlink(installed("js", "node_modules"), filepath.Join(dir, "node_modules")))

			r := launch(t, append(example.command, path)...)
			if example.follows {
				b.awaitCommits("billing")
				r.cancel()
			}
			r.wait()
			if !strings.Contains(r.out.String(), "two teas\n") {
				t.Fatalf("it printed %q", r.out.String())
			}
			if got := b.group("billing").Partitions; len(got) != 1 || got[0].Committed != 1 {
				t.Fatalf("it committed %+v", got)
			}
		})
	}
}
