package crash

import (
	"strings"
	"testing"
)

func TestJobsSample(t *testing.T) {
	t.Parallel()
	flags, modes := "--runs 2", 3
	if testing.Short() {
		flags, modes = "--runs 1 --durability fast", 1
	}
	for _, fault := range []string{faultKill, faultPower} {
		t.Run(fault, func(t *testing.T) {
			if fault == faultPower {
				needPower(t)
			}
			report := reportOf(t, 0, "--workload jobs --seed 1 --fault "+fault+" "+flags)
			if len(report.Jobs) != modes {
				t.Fatalf("the report has %d modes, want %d", len(report.Jobs), modes)
			}
			for _, c := range report.Jobs {
				if c.Crashes != c.Runs*jobLives || c.Confirmed == 0 || c.Scheduled == 0 || c.DeadLetters == 0 {
					t.Errorf("the sample tested too little: %+v", c)
				}
			}
		})
	}
}

func TestJobsTakeNoConsumerFault(t *testing.T) {
	if _, stderr := weirCrash(t, 2, "--workload jobs --fault consumer"); !strings.Contains(stderr, "--workload jobs takes") {
		t.Errorf("the error is %q", stderr)
	}
}
