package crash

import (
	"encoding/json"
	"strings"
	"testing"
)

func forwardReportOf(t *testing.T, args string) (report ForwardReport) {
	t.Helper()
	stdout, _ := weirCrash(t, 0, args+" --format json")
	must(t, json.Unmarshal([]byte(stdout), &report))
	return report
}

func TestForwardingSample(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{faultKill, faultPower} {
		for _, victim := range allVictims {
			modes := []string{modeFast}
			if victim == victimDestination && !testing.Short() {
				modes = allModes
			}
			t.Run(fault+"/"+victim, func(t *testing.T) {
				if fault == faultPower {
					needPower(t)
				}
				t.Parallel()
				report := forwardReportOf(t, "forward --seed 1 --fault "+fault+" --victim "+victim+" --durability "+strings.Join(modes, ","))
				if len(report.Forwarding) != len(modes) {
					t.Fatalf("the report has %d modes, want %d", len(report.Forwarding), len(modes))
				}
				for _, c := range report.Forwarding {
					if c.Crashes < forwardLives || c.Acknowledged == 0 {
						t.Errorf("the sample tested too little: %+v", c)
					}
				}
			})
		}
	}
}

func TestForwardingOverAFlakyLink(t *testing.T) {
	if testing.Short() {
		t.Skip("it only drives other programs")
	}
	t.Parallel()
	l := forwardReportOf(t, "link --records 4000 --breaks 8 --break-every 400ms --outage 1s --seed 1").Link
	if l.Acknowledged != 4000 || l.Breaks < 8 {
		t.Errorf("the run tested too little: %+v", l)
	}
}

func TestForwardingUsage(t *testing.T) {
	for args, want := range map[string]string{
		"forward --fault sim":       "it takes kill, power",
		"forward --victim reader":   "it takes source, destination, forwarder",
		"forward --durability slow": "it takes sync",
		"forward --runs 0":          "--runs",
		"forward --filesystem xfs":  "needs --fault power",
		"link --records 0":          "--records",
		"link --breaks 0":           "--breaks",
		"link --break-every 1ms":    "--break-every",
		"link --outage -1s":         "--outage",
		"link --format xml":         "it takes table, json",
		"link --weir ./missing":     "--weir",
	} {
		if _, stderr := weirCrash(t, 2, args); !strings.Contains(stderr, want) {
			t.Errorf("%s: got %q, want %q in it", args, stderr, want)
		}
	}
}
