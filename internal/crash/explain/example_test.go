package explain

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/settings"
)

func storyOf(t *testing.T, seed uint64) string {
	t.Helper()
	var story strings.Builder
	if err := TellExample(t.Context(), &story, seed); err != nil {
		t.Fatalf("seed %d: %v\n%s", seed, err, &story)
	}
	return story.String()
}

func wantWords(t *testing.T, story string, wanted ...string) {
	t.Helper()
	for _, words := range wanted {
		if !strings.Contains(story, words) {
			t.Errorf("%q is not in:\n%s", words, story)
		}
	}
}

func TestDefaultExampleCutsATornTailAndKeepsAnAcknowledgedRecord(t *testing.T) {
	story := storyOf(t, DefaultSeed)
	wantWords(t, story, "in sync mode", "a TORN batch", `msg="cut a torn tail`, "truncate 0.log", "record 1 is there. It was acknowledged.")
	if lines := strings.Count(story, "\n"); lines > 70 {
		t.Errorf("the story has %d lines, which is more than two screens", lines)
	}
}

func TestASeedTellsOneStoryAndSeedsDiffer(t *testing.T) {
	var all strings.Builder
	for seed := range uint64(100) {
		story := storyOf(t, seed)
		if again := storyOf(t, seed); again != story {
			t.Fatalf("seed %d told two stories:\n%s\n%s", seed, story, again)
		}
		if strings.Contains(story, ": a torn tail") != strings.Contains(story, `msg="cut a torn tail`) {
			t.Errorf("the story and the broker's log disagree:\n%s", story)
		}
		all.WriteString(story)
	}
	for _, words := range []string{"is killed", "in interval mode", "fast mode allows", "stored twice", "the broker's memory", "never reached the disk"} {
		if !strings.Contains(all.String(), words) {
			t.Errorf("no seed's story has %q", words)
		}
	}
}

func TestVerdictFindsALostOrAlteredRecord(t *testing.T) {
	for words, served := range map[string][][]byte{"LOST": nil, "NOT WHAT WAS SENT": {[]byte("b")}} {
		x := example{
			plan:   plan{mode: settings.Sync, values: [][]byte{[]byte("a")}},
			before: []moment{{sent: 1}, {acknowledged: 1}},
			served: served,
		}
		var p page
		if x.tellVerdict(&p) == nil {
			t.Errorf("no promise was found broken:\n%s", &p)
		}
		wantWords(t, p.String(), words)
	}
}
