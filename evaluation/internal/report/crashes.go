package report

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/crash"
)

// reports reads weir-crash's files, and prints any broken promise in them before anything else.
func (b *block) reports(pattern string) []crash.Report {
	reports := recorded[crash.Report](b, pattern)
	for _, r := range reports {
		for _, f := range r.Failures {
			b.say("**A PROMISE WAS BROKEN** (%s %s, seed %d): %s", f.Fault, f.Durability, f.Seed, strings.Join(f.Problems, "; "))
		}
		for _, why := range r.Skipped {
			b.say("**Skipped:** %s", why)
		}
	}
	return reports
}

// crashTotals adds up each mode under each fault. Of the recovery times it keeps the worst file's.
func (b *block) crashTotals() (totals []crash.Crashes) {
	for _, report := range b.reports("crashes*.json") {
		for _, c := range report.Crashes {
			i := slices.IndexFunc(totals, func(t crash.Crashes) bool { return t.Fault == c.Fault && t.Durability == c.Durability })
			if i < 0 {
				totals = append(totals, c)
				continue
			}
			t := &totals[i]
			t.Runs, t.Crashes, t.Acknowledged = t.Runs+c.Runs, t.Crashes+c.Crashes, t.Acknowledged+c.Acknowledged
			t.Lost, t.Duplicated, t.BrokenRuns = t.Lost+c.Lost, t.Duplicated+c.Duplicated, t.BrokenRuns+c.BrokenRuns
			t.RecoveryMs.P99 = max(t.RecoveryMs.P99, c.RecoveryMs.P99)
		}
	}
	return totals
}

func spread(s crash.Spread) string {
	figure := func(v float64) string {
		if v >= 100 || v == float64(int(v)) {
			return count(v + 0.5)
		}
		return fmt.Sprintf("%.1f", v)
	}
	return figure(s.P50) + " / " + figure(s.P99) + " / " + figure(s.Worst)
}

func crashes(b *block) {
	totals := b.crashTotals()
	var loss []crash.Loss
	for _, r := range b.reports("fast-loss*.json") {
		loss = append(loss, r.Loss...)
	}
	var bars []bar
	rows := [][]string{{"fault", "mode", "runs", "crashes", "acknowledged", "lost", "stored twice", "runs that broke a promise", "recovery p99, ms"}}
	for _, c := range totals {
		rows = append(rows, []string{c.Fault, c.Durability, count(c.Runs), count(c.Crashes), count(c.Acknowledged), count(c.Lost), count(c.Duplicated), count(c.BrokenRuns), result.Number(c.RecoveryMs.P99)})
		bars = append(bars, bar{
			name: c.Durability + ", " + strings.Replace(c.Fault, "power", "power cut", 1), colour: 2,
			value: float64(c.Lost) / float64(max(1, c.Crashes)), note: count(c.Lost) + " of " + count(c.Acknowledged),
		})
	}
	var panels []*plot.Plot
	if bars != nil {
		panels = append(panels, b.bars("Acknowledged records that were lost", "records lost in a crash, on average", bars))
		panels[0].X.Max *= 1.6
	}
	if loss != nil {
		panels = append(panels, b.lossPanel(loss))
	}
	b.graph("crashes", "What a kill and a power cut lose in each mode, and fast mode's loss against its interval", 3.8, panels...)
	b.table("", rows)
	rows = [][]string{{"sync interval, ms", "power cuts", "records a second", "records lost", "ms lost"}}
	for _, l := range loss {
		rows = append(rows, []string{fmt.Sprint(l.SyncIntervalMs), count(l.Runs), count(l.RecordsPerSecond), spread(l.Records), spread(l.Ms)})
	}
	b.table("What a power cut takes from `fast` mode under a steady load (median / p99 / worst):", rows)
}

func (b *block) lossPanel(loss []crash.Loss) *plot.Plot {
	p := panel("fast mode under a power cut", "sync interval, ms", "acknowledged work lost, ms")
	var worst, median, interval plotter.XYs
	for _, l := range loss {
		worst = append(worst, plotter.XY{X: l.SyncIntervalMs, Y: l.Ms.Worst})
		median = append(median, plotter.XY{X: l.SyncIntervalMs, Y: l.Ms.P50})
		interval = append(interval, plotter.XY{X: l.SyncIntervalMs, Y: l.SyncIntervalMs})
	}
	b.series(p, "worst", 2, logs(worst), nil)
	b.series(p, "median", 0, logs(median), nil)
	b.line(p, "one interval", 3, logs(interval)).Dashes = dashes
	p.Legend.Left = true
	logScale(&p.X)
	logScale(&p.Y)
	return p
}

func simulation(b *block) {
	rows := [][]string{{"crash states", "of them power cuts", "of them after an earlier crash", "operations failed in turn", "faults that last", "acknowledged", "workloads that broke a promise"}}
	for _, r := range b.reports("sim*.json") {
		if s := r.Sim; s != nil {
			rows = append(rows, []string{count(s.States), count(s.PowerCuts), count(s.Repeated), count(s.FailedOperations), count(s.Shortages + s.Harms), count(s.Acknowledged), count(len(s.Failures))})
		}
	}
	b.table("", rows)
}

// faultOn names a fault, and for a power cut its file system too.
func faultOn(fault, filesystem string) string {
	if fault != "power" || filesystem == "" {
		return fault
	}
	return fault + ", " + filesystem
}

func jobCrashes(b *block) {
	live := [][]string{{"fault", "mode", "runs", "crashes under load", "jobs stored", "jobs scheduled", "acknowledgements confirmed", "dead letters", "runs that broke a promise"}}
	simulated := [][]string{{"simulated crash states", "of them power cuts", "of them after an earlier crash", "operations failed in turn", "workloads that broke a promise"}}
	for _, r := range b.reports("job-crashes*.json") {
		for _, c := range r.Jobs {
			live = append(live, []string{
				faultOn(c.Fault, r.Filesystem), c.Durability, count(c.Runs), count(c.Crashes), count(c.Stored), count(c.Scheduled), count(c.Confirmed), count(c.DeadLetters), count(c.BrokenRuns),
			})
		}
		if s := r.JobSim; s != nil {
			simulated = append(simulated, []string{count(s.States), count(s.PowerCuts), count(s.Repeated), count(s.FailedOperations), count(len(s.Failures))})
		}
	}
	b.table("", live)
	b.table("", simulated)
}

// cutSeries is what TestPowerCuts in compat records.
type cutSeries struct {
	Durability                                             string
	Cuts, Acknowledged, Commits, Lost, Skipped, Duplicates int
	LostCommits                                            int `json:"lost_commits"`
	ReusedIDs                                              int `json:"reused_producer_ids"`
	// Control is a series that ought to lose records.
	Control *cutSeries
}

func kafkaCuts(b *block) {
	rows := [][]string{{"mode", "power cuts", "acknowledged", "lost", "stored twice", "commits", "commits lost", "skipped by the group", "producer ids used twice"}}
	for _, series := range recorded[*cutSeries](b, "kafka-cuts*.json") {
		for s, note := series, ""; s != nil; s, note = s.Control, ", as a control" {
			rows = append(rows, []string{s.Durability + note, count(s.Cuts), count(s.Acknowledged), count(s.Lost), count(s.Duplicates), count(s.Commits), count(s.LostCommits), count(s.Skipped), count(s.ReusedIDs)})
		}
	}
	b.table("", rows)
}
