package jobsim

import (
	"testing"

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
