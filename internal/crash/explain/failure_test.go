package explain

import (
	"io"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/vfs"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

func TestFailureKeepsTheEarlyEventsThatItsProblemNames(t *testing.T) {
	disk := simfs.New()
	if err := vfs.WriteFile(disk, "/unsynced-name", []byte("x")); err != nil {
		t.Fatal(err)
	}
	var r Recorder
	r.Start()
	r.Answer("batch 1", "acknowledged")
	r.Answer("batch 12", "acknowledged")
	for range shownEvents {
		r.Client("reading")
	}
	dir := t.TempDir()
	trail := r.Trail().WithPowerCut("then", disk, 0)
	if err := SaveFailure(dir, 7, trail, []string{"promise 1: a/0 lacks batch 12 at offset 3"}); err != nil {
		t.Fatal(err)
	}
	for _, all := range []bool{false, true} {
		var story strings.Builder
		if err := TellFailure(&story, dir, all); err != nil {
			t.Fatal(err)
		}
		wantWords(t, story.String(), "seed 7", "batch 12: acknowledged", "/unsynced-name: its name was not synced", "lacks batch 12")
		if strings.Contains(story.String(), "batch 1: acknowledged") != all {
			t.Errorf("with all=%v, the story is:\n%s", all, &story)
		}
	}
}

func TestDirectoryWithNoStoryIsRefused(t *testing.T) {
	if TellFailure(io.Discard, t.TempDir(), false) == nil {
		t.Error("an empty directory told a story")
	}
}
