package report

import (
	"fmt"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/crash"
)

func duplicates(b *block) {
	for _, r := range b.reports("duplicates.json") {
		d := r.Duplicates
		if d == nil {
			continue
		}
		names := map[string]string{"timer": fmt.Sprintf("every %g ms", d.TimerMs), "batch": "each batch", "record": "each record"}
		rows := [][]string{{"commit", "kills", "records", "duplicates", "per 10,000", "most of one partition in one kill", "missed", "records/s, handler does nothing", fmt.Sprintf("records/s, %g ms handler", d.HandlerMs)}}
		var bars [3][]bar
		for _, s := range d.Strategies {
			name := names[string(s.Strategy)]
			rows = append(rows, []string{name, count(s.Kills), count(s.Records), count(s.Duplicates), result.Number(s.Per10000), count(s.WorstPerPartition), count(s.Missed), count(s.DrainPerSecond), count(s.DrainWithHandlerPerSecond)})
			for i, v := range []float64{s.Per10000, float64(s.DrainPerSecond), float64(s.DrainWithHandlerPerSecond)} {
				bars[i] = append(bars[i], bar{name: name, value: v, note: result.Number(v), colour: []int{2, 0, 0}[i]})
			}
		}
		b.graph("duplicates", "Duplicates for each commit strategy, and what each costs in throughput", 2.6,
			b.bars("Handled twice", "duplicates per 10,000 records", bars[0]),
			b.bars("Speed, with an empty handler", "records a second", bars[1]),
			b.bars(fmt.Sprintf("Speed, with a %g ms handler", d.HandlerMs), "records a second", bars[2]))
		b.table(fmt.Sprintf("%s records a second, %d at a time, over %d partitions. The handler takes %g ms, and a consumer is killed after %g ms on average. The speeds are through a backlog.",
			count(d.RecordsPerSecond), d.Batch, d.Partitions, d.HandlerMs, d.MeanLifeMs), rows)
	}
}

func rebalance(b *block) {
	for _, report := range b.reports("rebalance.json") {
		if r := report.Rebalance; r != nil {
			b.graph("rebalance", "A group's lag through the death of a member, killed and frozen", 3.4, b.lagPanels(r)...)
			b.events(r)
		}
		if c := report.Crowd; c != nil {
			b.say("%d members that joined at once over %s partitions settled in %s ms, and %d partitions moved in the %s ms after. The target is 2,000 ms and none: %s.",
				c.Members, count(c.Partitions), count(c.SettleMs), c.MovesAfter, count(c.StillMs), verdict(c.SettleMs <= 2000 && c.MovesAfter == 0))
		}
	}
}

// lagPanels share their axes, as the contrast is the point.
func (b *block) lagPanels(r *crash.Rebalance) (panels []*plot.Plot) {
	for i, event := range []struct{ name, title string }{{"kill", "A member is killed"}, {"freeze", "A member is frozen"}} {
		at := slices.IndexFunc(r.Series, func(s crash.Series) bool { return s.Event == event.name && len(s.Lag) > 0 })
		if at < 0 {
			continue
		}
		var xys plotter.XYs
		for n, lag := range r.Series[at].Lag {
			xys = append(xys, plotter.XY{X: r.Series[at].FromMs + float64(n)*r.Series[at].StepMs, Y: float64(lag)})
		}
		p := panel(event.title, "ms since it happened", "lag, in records")
		b.line(p, "", 2*i, xys)
		p.Y.Min, p.Y.Max = 0, 1.2*max(1, p.Y.Max)
		if event.name == "freeze" {
			b.line(p, "the session timeout", 3, plotter.XYs{{X: r.SessionMs}, {X: r.SessionMs, Y: p.Y.Max}}).Dashes = dashes
			p.Legend.Left = true
		}
		panels = append(panels, p)
	}
	shareAxes(panels...)
	return panels
}

func (b *block) events(r *crash.Rebalance) {
	rows := [][]string{{"event", "runs", "time to resume, ms", "peak lag, records", "duplicates", "longest silence of a partition that stayed, ms", "runs in which one paused", "of them, with the producer stalled too", "target"}}
	for _, e := range r.Events {
		resume, target := spread(e.ResumeMs), ""
		switch limit := map[string]float64{"kill": 100, "freeze": r.SessionMs + 200}[e.Event]; {
		case e.Event == "none":
			resume, target = "-", "the control"
		case limit > 0:
			target = fmt.Sprintf("p99 within %s ms: %s", count(limit), verdict(e.ResumeMs.P99 <= limit))
		default:
			target = "no duplicate: " + verdict(e.Duplicates == 0)
		}
		rows = append(rows, []string{e.Event, count(e.Runs), resume, spread(e.PeakLag), count(e.Duplicates), spread(e.UnmovedGapMs), count(e.UnmovedPaused), count(e.UnmovedStarved), target})
	}
	b.table(fmt.Sprintf("%d members, %d partitions, %s records a second, and a session timeout of %s ms. A pause is a silence of over %s ms. Records missed: %d. Figures are median / p99 / worst, and the graph shows one run of each.",
		r.Members, r.Partitions, count(r.RecordsPerSecond), count(r.SessionMs), count(r.PauseThresholdMs), r.Missed), rows)
}
