package explain

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// storyName is the file that holds a failure's story, beside its data directory.
const storyName = "story.json"

// shownEvents is how many of the last events of each broker are told, unless all are asked for.
const shownEvents = 30

// A failure is what that file holds.
type failure struct {
	Seed     uint64   `json:"seed"`
	Events   []event  `json:"events"`
	Problems []string `json:"problems"`
}

// SaveFailure stores the story of a broken promise in the directory that holds its disk.
func SaveFailure(dir string, seed uint64, trail Trail, problems []string) error {
	data, err := json.Marshal(failure{seed, trail.events(), problems})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, storyName), data, 0o600)
}

// TellFailure tells the story that SaveFailure stored in dir. With all, it leaves out no event.
func TellFailure(w io.Writer, dir string, all bool) error {
	path := filepath.Join(dir, storyName)
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%s is not a directory that a failed simulation kept: %w", dir, err)
	}
	var f failure
	if err := json.Unmarshal(data, &f); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(f.Problems) == 0 {
		return fmt.Errorf("%s names no broken promise", path)
	}
	_, err = io.WriteString(w, f.tell(all))
	return err
}

func (f failure) tell(all bool) string {
	var p page
	p.line("A broken promise on a simulated disk (seed %d), as it was recorded. Paths are shortened.", f.Seed)
	for i, part := range splitAtStartsAndCrashes(f.Events) {
		switch {
		case part[0].Kind == kindCrash:
			p.section("The crash, and what the disk kept")
			f.tellPart(&p, part, true)
		case i == 0:
			p.section("The first broker")
			f.tellPart(&p, part, all)
		default:
			p.section("The next broker starts, and is checked")
			f.tellPart(&p, part, all)
		}
	}
	p.section("What the checker found")
	for _, problem := range f.Problems {
		p.line("   %s", problem)
	}
	p.line("\ndocs/durability.md gives each promise by its number.")
	return p.String()
}

func splitAtStartsAndCrashes(events []event) (parts [][]event) {
	for _, e := range events {
		if len(parts) == 0 || e.Kind == kindStart || e.Kind == kindCrash {
			parts = append(parts, nil)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], e)
	}
	return parts
}

// tellPart tells the last events, and any earlier one that may bear on the problems.
func (f failure) tellPart(p *page, events []event, all bool) {
	skipped := 0
	for i, e := range events {
		if e.Kind == kindStart {
			continue
		}
		if !all && i < len(events)-shownEvents && !f.bearsOnProblems(e) {
			skipped++
			continue
		}
		if skipped > 0 {
			p.line("           (%d left out; --all shows them)", skipped)
			skipped = 0
		}
		p.event(e)
	}
}

// bearsOnProblems reports whether an event is a fault, a warning, or about something that the first problem names.
func (f failure) bearsOnProblems(e event) bool {
	if slices.Contains([]kind{kindFault, kindLog}, e.Kind) {
		return true
	}
	if e.Subject == "" {
		return false
	}
	// "batch 1" must not match "batch 12", nor a directory the files in it.
	named, err := regexp.MatchString(regexp.QuoteMeta(e.Subject)+`($|[^\w/.])`, f.Problems[0])
	return named && err == nil
}
