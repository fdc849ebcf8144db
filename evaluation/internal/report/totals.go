package report

import (
	"slices"

	"github.com/weirmq/weir/internal/crash"
)

// A cutTotal adds up the real power cuts of one workload on one file system.
type cutTotal struct {
	workload, filesystem string
	runs, cuts, broken   int
}

type cutTotals []cutTotal

func (ts *cutTotals) add(more cutTotal) {
	i := slices.IndexFunc(*ts, func(t cutTotal) bool { return t.workload == more.workload && t.filesystem == more.filesystem })
	if i < 0 {
		*ts = append(*ts, more)
		return
	}
	t := &(*ts)[i]
	t.runs, t.cuts, t.broken = t.runs+more.runs, t.cuts+more.cuts, t.broken+more.broken
}

func (b *block) cutTotals() (totals cutTotals) {
	for _, r := range b.reports("crashes*.json") {
		for _, c := range r.Crashes {
			if c.Fault == "power" {
				totals.add(cutTotal{"records, with compression and purges", r.Filesystem, c.Runs, c.PowerCuts, c.BrokenRuns})
			}
		}
	}
	for _, r := range b.reports("job-crashes*.json") {
		for _, c := range r.Jobs {
			if c.Fault == "power" { // where every crash is a cut
				totals.add(cutTotal{"jobs and scheduled records", r.Filesystem, c.Runs, c.Crashes + c.StartupCrashes, c.BrokenRuns})
			}
		}
	}
	for _, r := range recorded[crash.ForwardReport](b, "forward-crashes*.json") {
		for _, c := range r.Forwarding {
			if c.Fault == "power" {
				totals.add(cutTotal{"forwarding", r.Filesystem, c.Runs, c.Crashes, c.BrokenRuns})
			}
		}
	}
	return slices.DeleteFunc(totals, func(t cutTotal) bool { return t.cuts == 0 })
}

// powerCuts counts the real power cuts of every workload.
func powerCuts(b *block) {
	rows := [][]string{{"workload", "file system", "runs", "power cuts", "runs that broke a promise"}}
	all := cutTotal{workload: "**all**"}
	row := func(t cutTotal) {
		rows = append(rows, []string{t.workload, t.filesystem, count(t.runs), count(t.cuts), count(t.broken)})
	}
	for _, t := range b.cutTotals() {
		row(t)
		all.runs, all.cuts, all.broken = all.runs+t.runs, all.cuts+t.cuts, all.broken+t.broken
	}
	if all.cuts > 0 {
		row(all)
	}
	b.table("", rows)
}
