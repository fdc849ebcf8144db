package report

import (
	"fmt"
	"strings"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/crash"
)

// edge gives the figures of evaluation/edge, and names the rows that have none.
func edge(b *block) {
	var figures []result.Figure
	var missing []string
	for _, row := range result.EdgeRows {
		files := recorded[[]result.Figure](b, result.EdgeFile(row))
		if len(files) == 0 {
			missing = append(missing, "`"+row+"`")
			continue
		}
		figures = append(figures, files[0]...)
	}
	b.table("", result.FigureTable(figures, verdict))
	if len(figures) > 0 && len(missing) > 0 {
		b.say("*Not measured yet: %s.*", strings.Join(missing, ", "))
	}
}

// forwardReports is like reports, for the subcommands that test forwarding.
func (b *block) forwardReports(pattern string) []crash.ForwardReport {
	b.reports(pattern)
	return recorded[crash.ForwardReport](b, pattern)
}

func forwardCrashes(b *block) {
	rows := [][]string{{"fault", "of the", "destination's mode", "runs", "crashes", "acknowledged", "lost", "altered", "out of order", "repeats", "runs that broke a promise"}}
	var all crash.ForwardCrashes
	add := func(c crash.ForwardCrashes) {
		rows = append(rows, []string{
			c.Fault, c.Victim, c.Durability, count(c.Runs), count(c.Crashes),
			count(c.Acknowledged), count(c.Lost), count(c.Altered), count(c.Reordered), count(c.Repeats), count(c.BrokenRuns),
		})
	}
	for _, r := range b.forwardReports("forward-crashes*.json") {
		for _, c := range r.Forwarding {
			c.Fault = faultOn(c.Fault, r.Filesystem)
			add(c)
			all.Add(c.Tally)
			all.Runs += c.Runs
			all.Crashes += c.Crashes
			all.BrokenRuns += c.BrokenRuns
		}
	}
	if all.Runs > 0 {
		all.Fault = "**all**"
		add(all)
	}
	b.table("", rows)
}

func flakyLink(b *block) {
	rows := [][]string{{"link", "breaks", "of them with bytes in flight", "backlog after the silence", "acknowledged", "lost", "altered", "out of order", "repeats"}}
	for _, r := range b.forwardReports("forward-link*.json") {
		if l := r.Link; l != nil {
			what := fmt.Sprintf("breaks every %g s, and is once silent for %g s", l.BreakEveryMs/1000, l.OutageMs/1000)
			rows = append(rows, []string{
				what, count(l.Breaks), count(l.BreaksInFlight), count(l.Backlog),
				count(l.Acknowledged), count(l.Lost), count(l.Altered), count(l.Reordered), count(l.Repeats),
			})
		}
	}
	b.table("", rows)
}
