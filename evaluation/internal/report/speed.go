package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// The comparison may be recorded whole or in parts. No table mixes two runs.
const speedFiles = "speed*.json"

const (
	rateTitle = "Acknowledged records a second:"
	p99Title  = "The wait for an acknowledgement, p99 in ms:"
)

var headings = map[string]string{
	result.Rate: "a second", result.P50: "p50, ms", result.P99: "p99, ms", result.Stolen: "CPU time stolen by the host, %",
	result.Start: "time to start, ms", result.Idle: "idle, MB", result.Loaded: "peak under load, MB",
	result.Journal: "journal at the cut, MB",
	result.CPU:     "processor time, ms a second", result.Traffic: "traffic, bytes a second",
	result.HeldTime: "the record it held, ms", result.NextTime: "a new record, ms",
	result.LeaderIdle: "the leader, MB", result.FollowerIdle: "a follower, MB",
	result.Backlog: "backlog, GB", result.VoterTime: "until it votes, s", result.LevelTime: "until no node lags, s",
	result.RateBefore: "producers before", result.RateDuring: "producers during", result.RateKept: "during / before",
	result.JoinerPeak: "the new node's peak, MB", result.JoinerGrowth: "over its peak in the first quarter",
	result.LeaderPeak: "the leader's peak, MB", result.LeaderGrowth: "over its peak before",
}

func (b *block) details(title string, run *result.Run, workload string, names ...string) {
	b.table(title, withHeadings(run.Details(workload, names...)))
}

// withHeadings puts words in place of the names of measurements in a table's header.
func withHeadings(rows [][]string) [][]string {
	for i := 1; len(rows) > 0 && i < len(rows[0]); i++ {
		rows[0][i] = headings[rows[0][i]]
	}
	return rows
}

// notes says how the systems with a choice sent their batches, and what could not be measured.
func (b *block) notes(run *result.Run, workloads ...string) {
	var chosen []string
	for _, s := range run.Systems {
		var styles []string
		for _, w := range workloads {
			i := slices.IndexFunc(run.Samples, func(x result.Sample) bool { return x.System == s.Name && x.Workload == w && x.Style != "" })
			if i >= 0 {
				styles = append(styles, w+" "+run.Samples[i].Style)
			}
		}
		if styles != nil {
			chosen = append(chosen, s.Name+": "+strings.Join(styles, ", "))
		}
	}
	if chosen != nil {
		b.say("The best way of batching, by trial. %s.", strings.Join(chosen, ". "))
	}
	for _, s := range run.Failures() {
		if slices.Contains(workloads, s.Workload) {
			b.say("**FAILED**, and left out: %s, %s, round %d: `%s`", s.System, s.Workload, s.Round, strings.ReplaceAll(s.Error, "`", "'"))
		}
	}
}

func (b *block) ratesAndWaits(run *result.Run, workloads ...string) {
	b.table(rateTitle, run.Table(result.Rate, workloads))
	b.table(p99Title, run.Table(result.P99, workloads))
	b.notes(run, workloads...)
}

func grid(b *block) {
	for _, run := range b.runs(speedFiles, "floor", "1x1") {
		b.ratesAndWaits(run, result.Grid...)
	}
}

func shapes(b *block) {
	for _, run := range b.runs(speedFiles, "", "keyed-8") {
		b.ratesAndWaits(run, "keyed-8", "keyed-64", "1KiB", "64KiB")
	}
}

func consume(b *block) {
	for _, run := range b.runs(speedFiles, "", "together") {
		b.table("Records a second that reach a reader:", run.Table(result.Rate, []string{"together", "catch-up"}))
		b.details("From when a record was due until its handler ran, at 10,000 a second:", run, "latency", result.P50, result.P99, result.Stolen)
		b.details("A write of 128 bytes and its fdatasync, over zeros that are already on disk:", run, "fsync-overwrite", result.P50, result.P99, result.Rate)
		b.details("The same, making the file longer:", run, "fsync-append", result.P50, result.P99, result.Rate)
		b.notes(run, "together", "catch-up", "latency", "fsync-append", "fsync-overwrite")
	}
}

func resources(b *block) {
	batches, commands := []string{"bytes-1", "bytes-10", "bytes-100"}, []string{"cli-produce", "cli-bench"}
	for _, run := range b.runs(speedFiles, "", "process") {
		b.table("On the wire, both ways, as a percentage on top of the 100-byte values, at batch 1, 10 and 100:", run.Table(result.Wire, batches))
		b.table("On disk, likewise:", run.Table(result.Disk, batches))
		b.details("A new server with no data:", run, "process", result.Start, result.Idle, result.Loaded)
		b.table("Records a second from `weir produce` of a file, and from `weir bench` at 16x100:", run.Table(result.Rate, commands))
		b.notes(run, slices.Concat(batches, commands, []string{"process"})...)
	}
}

func takeover(b *block) {
	for _, run := range b.runs("takeover*.json", "", "takeover") {
		b.details("From the kill until the other consumer handles:", run, "takeover", result.HeldTime, result.NextTime)
		b.notes(run, "takeover")
	}
}

// peerCutRun joins the pieces in which the peers' power cuts were recorded. They are counts, so they may be added.
func (b *block) peerCutRun() *result.Run {
	all := new(result.Run)
	for _, run := range b.runs("cuts*.json", "", "power-cut") {
		all.Samples = append(all.Samples, run.Samples...)
		for _, s := range run.Systems {
			if !slices.ContainsFunc(all.Systems, func(known result.System) bool { return known.Name == s.Name }) {
				all.Systems = append(all.Systems, s)
			}
		}
	}
	return all
}

func peerCuts(b *block) {
	run := b.peerCutRun()
	rows := [][]string{{"system", "power cuts", "acknowledged", "lost", "cuts with a loss", "failed to start"}}
	for _, s := range run.Systems {
		sum := func(name string) string { return count(run.Stat(s.Name, "power-cut", name).Sum) }
		withLoss := 0
		for _, x := range run.Samples {
			if x.System == s.Name && x.Workload == "power-cut" && x.Error == "" && x.Values[result.Lost] > 0 {
				withLoss++
			}
		}
		cuts := run.Stat(s.Name, "power-cut", result.Records).N
		rows = append(rows, []string{s.Name, count(cuts), sum(result.Records), sum(result.Lost), count(withLoss), sum(result.NoStart)})
	}
	b.table("", rows)
	run.Systems = nil // they took their ways of batching in turn, so there is no best to name
	b.notes(run, "power-cut")
}

func verdictRow(v result.Verdict) []string {
	word := v.Word()
	if !v.Met {
		word = "**" + word + "**"
	}
	return []string{v.Target, v.Workload, result.Number(v.Got), result.Number(v.Bar), v.Against, v.Ratio(), word}
}

func targets(b *block) { b.verdicts(b.runs(speedFiles, "", "")) }

// verdicts puts the misses first.
func (b *block) verdicts(runs []*result.Run) {
	var all []result.Verdict
	for _, run := range runs {
		all = append(all, run.Judge()...)
	}
	if all == nil {
		return
	}
	var met, missed [][]string
	for _, v := range all {
		if v.Met {
			met = append(met, verdictRow(v))
		} else {
			missed = append(missed, verdictRow(v))
		}
	}
	header := [][]string{{"target", "workload", "Weir", "bar", "set by", "Weir / bar", "verdict"}}
	b.table(fmt.Sprintf("**%d missed, %d met.**", len(missed), len(met)), slices.Concat(header, missed, met))
	if open := result.Unjudged(runs[0].Suite, all); open != nil {
		b.say("**Not measured:** %s.", strings.Join(open, "; "))
	}
}

// losses lists each workload in which some peer, at any setting, beat Weir's default mode.
func losses(b *block) {
	rows := [][]string{{"workload", "measure", "weir-sync", "best peer", "its figure", "its acknowledgement survives"}}
	compared := false
	for _, run := range b.runs(speedFiles, "weir-sync", "") {
		compared = compared || slices.ContainsFunc(run.Systems, func(s result.System) bool { return len(s.Roles) > 0 })
		for _, w := range run.Workloads() {
			for _, name := range judgedBy(w) {
				ours := run.Stat("weir-sync", w, name)
				best, winner := ours, result.System{}
				for _, s := range run.Systems {
					if theirs := run.Stat(s.Name, w, name); len(s.Roles) > 0 && theirs.N > 0 && result.Better(name, theirs.Median, best.Median) {
						best, winner = theirs, s
					}
				}
				if ours.N > 0 && winner.Name != "" {
					rows = append(rows, []string{w, label(name), ours.String(), winner.Name, best.String(), winner.Ack})
				}
			}
		}
	}
	b.table("", rows)
	if len(rows) == 1 && compared {
		b.say("In these runs no peer was ahead of `weir-sync`.")
	}
}

func judgedBy(workload string) []string {
	switch workload {
	case "latency":
		return []string{result.P99}
	case "process":
		return []string{result.Start, result.Idle, result.Loaded}
	default:
		return []string{result.Rate, result.Wire, result.Disk}
	}
}

func label(name string) string {
	switch name {
	case result.Rate:
		return "records a second"
	case result.Wire:
		return "% extra on the wire"
	case result.Disk:
		return "% extra on disk"
	default:
		return headings[name]
	}
}

func systems(b *block) {
	b.describeSystems(slices.Concat(b.runs(speedFiles, "", ""), b.runs(steadyFiles, "", ""), b.runs(jobFiles, "", "")))
}

func (b *block) describeSystems(runs []*result.Run) {
	rows := [][]string{{"system", "setting", "an acknowledged record is meant to survive"}}
	versions := map[string]bool{}
	for _, run := range runs {
		for name, version := range run.Versions {
			versions[name+" "+version] = true
		}
		for _, s := range run.Systems {
			if s.Ack != "" && !slices.ContainsFunc(rows, func(row []string) bool { return row[0] == s.Name }) {
				rows = append(rows, []string{s.Name, s.Setting, s.Ack})
			}
		}
	}
	b.table("", rows)
	if len(versions) > 0 {
		b.say("Versions: %s.", strings.Join(slices.Sorted(maps.Keys(versions)), ", "))
	}
}
