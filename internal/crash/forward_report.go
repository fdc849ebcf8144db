package crash

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// ForwardReport is what `weir-crash forward` and `weir-crash link` print with --format json.
type ForwardReport struct {
	*Report
	Forwarding []ForwardCrashes `json:"forwarding,omitempty"`
	Link       *FlakyLink       `json:"link,omitempty"`
}

func (r *ForwardReport) writeTables(w io.Writer) error {
	t := tables{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(r.Forwarding) > 0 {
		t.begin("Forwarding under crashes (the mode is the destination's; repeats are allowed)",
			"FAULT", "VICTIM", "MODE", "RUNS", "CRASHES", "ACKNOWLEDGED", "LOST", "ALTERED", "OUT OF ORDER", "REPEATS", "BROKEN RUNS")
	}
	for _, c := range r.Forwarding {
		t.row(c.Fault, c.Victim, c.Durability, c.Runs, c.Crashes, c.Acknowledged, c.Lost, c.Altered, c.Reordered, c.Repeats, c.BrokenRuns)
	}
	if l := r.Link; l != nil {
		t.begin(fmt.Sprintf("Forwarding over a link that breaks every %g s, and is once silent for %g s", l.BreakEveryMs/1000, l.OutageMs/1000),
			"BREAKS", "WITH BYTES IN FLIGHT", "BACKLOG AFTER THE SILENCE", "ACKNOWLEDGED", "LOST", "ALTERED", "OUT OF ORDER", "REPEATS")
		t.row(l.Breaks, l.BreaksInFlight, l.Backlog, l.Acknowledged, l.Lost, l.Altered, l.Reordered, l.Repeats)
	}
	return t.Flush()
}
