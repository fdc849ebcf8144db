// Package plant patches faults into Weir's source, for the tests that show that a checker catches them.
//
// To spare the time of many builds, one build has all the patches. The word PLANTED in a patch
// becomes a condition, which holds in a process whose environment has Choose of that patch's name.
package plant

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"
)

const variable = "CRASH_TEST_PLANTED" // the harness keeps variables that begin with WEIR_ from its children

// Choose is the entry of an environment that switches one patch on.
func Choose(name string) string { return variable + "=" + name }

// Section is the text of a section of an archive.
func Section(f txtar.File) string { return strings.TrimSpace(string(f.Data)) }

// Sources is patched source files, and one more for each of their packages, by absolute path.
type Sources map[string]string

// Patch adds a fault to the module at root. Its edits come in pairs: a section that is named after
// a source file and has text that occurs once in it, and a section with what replaces that text.
func (s Sources) Patch(root, name string, edits []txtar.File) error {
	const condition = "package %s\n\nimport \"os\"\n\nvar planted = os.Getenv(%q)\n"
	root, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	for i := 0; i < len(edits); i += 2 {
		path, old := filepath.Join(root, edits[i].Name), Section(edits[i])
		if s[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			s[path] = string(text)
		}
		if n := strings.Count(s[path], old); n != 1 {
			return fmt.Errorf("the planted fault %s no longer applies: %s has %q %d times", name, edits[i].Name, old, n)
		}
		patched := strings.ReplaceAll(Section(edits[i+1]), "PLANTED", fmt.Sprintf("(planted == %q)", name))
		s[path] = strings.Replace(s[path], old, patched, 1)
		dir := filepath.Dir(path)
		s[filepath.Join(dir, "planted.go")] = fmt.Sprintf(condition, filepath.Base(dir), variable)
	}
	return nil
}

// Overlay writes the sources into dir, and returns the file that go's -overlay flag takes.
func (s Sources) Overlay(dir string) (string, error) {
	replace := map[string]string{}
	for path, text := range s {
		replace[path] = filepath.Join(dir, strconv.Itoa(len(replace))+".go")
		if err := os.WriteFile(replace[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}
