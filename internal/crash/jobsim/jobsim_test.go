package jobsim

import (
	"errors"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/crash/explain"
	"github.com/weirmq/weir/internal/settings"
)

func TestSample(t *testing.T) {
	states := 3000
	if testing.Short() {
		states = 1
	}
	result, err := Run(t.Context(), Options{Seed: 1, States: states, Modes: []int64{settings.Sync, settings.Interval, settings.Fast}, Parallel: 2})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range result.Failures {
		t.Errorf("seed %d, %s: %q; the disk is in %s", f.Seed, f.Crash, f.Problems, f.Image)
	}
	result.Failures = nil
	t.Logf("%+v", result)
	if result.Tally.Confirmed == 0 || result.PowerCuts == 0 || result.FailedOperations == 0 {
		t.Error("the sample tested too little")
	}
}

// A crash can break a promise before any job has been produced.
func TestAStoryHasTheAnswersThatSetTheQueueUp(t *testing.T) {
	s := &simulation{Options: Options{Seed: 1, States: 1, Modes: []int64{settings.Sync}}, ctx: t.Context()}
	trial := s.nextTrial()
	w := trial.newWorld(trial.plan.beginning(), trial.seed)
	w.attempt(step{name: "start", do: (*world).start})
	w.stop()
	dir := t.TempDir()
	var story strings.Builder
	if err := errors.Join(explain.SaveFailure(dir, 1, w.recorder.Trail(), []string{"a problem"}), explain.TellFailure(&story, dir, true)); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"topic " + topic + ": it exists", "the group: its settings are confirmed", "start: done"} {
		if !strings.Contains(story.String(), want) {
			t.Errorf("%q is not in the story:\n%s", want, &story)
		}
	}
}
