package report

import (
	"fmt"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/settings"
)

var modeWorkloads = []string{"16x1", "16x10", "16x100"}

func modes(b *block) {
	for i, run := range b.runs(speedFiles, "slow-sync", "16x1") {
		if i == 0 {
			here, slow := b.modesPanel(run, "This disk", "weir-", "floor-each"), b.modesPanel(run, "Simulated disk: 5 ms added to each sync", "slow-", "slow-each")
			shareAxes(here, slow)
			b.graph("modes", "Throughput against p99 for each mode, at batch 1, 10 and 100", 4.4, here, slow)
		}
		run.Systems = slices.DeleteFunc(run.Systems, func(s result.System) bool { return len(s.Roles) > 0 })
		b.ratesAndWaits(run, modeWorkloads...)
	}
}

func (b *block) modesPanel(run *result.Run, title, prefix, baseline string) *plot.Plot {
	p := panel(title, "acknowledged records a second, 16 connections", "p99 of the wait, ms")
	points := func(system string) (xys plotter.XYs, labels []string) {
		for _, w := range modeWorkloads {
			if rate := run.Stat(system, w, result.Rate); rate.N > 0 {
				xys = append(xys, plotter.XY{X: rate.Median, Y: run.Stat(system, w, result.P99).Median})
				labels = append(labels, strings.TrimPrefix(w, "16x"))
			}
		}
		return logs(xys), labels
	}
	for i, mode := range settings.DurabilityNames {
		xys, labels := points(prefix + mode)
		b.series(p, mode, i, xys, labels)
	}
	xys, labels := points(baseline)
	b.series(p, "one fsync per record", 3, xys, labels)
	logScale(&p.X)
	logScale(&p.Y)
	p.Y.Max += 0.3 // room for the legend
	return p
}

// peers draws the two ends of the grid. Each name carries what power cuts were seen to take from it.
func peers(b *block) {
	runs := b.runs(speedFiles, "kafka-default", "1x1")
	if runs == nil {
		return
	}
	run, lost := runs[0], b.lossNotes()
	shown := slices.DeleteFunc(slices.Clone(run.Systems), func(s result.System) bool {
		return len(s.Roles) == 0 && !slices.Contains([]string{"weir-sync", "weir-fast", "weir-kafka"}, s.Name)
	})
	slices.SortStableFunc(shown, func(a, b result.System) int {
		return int(run.Stat(b.Name, "16x100", result.Rate).Median - run.Stat(a.Name, "16x100", result.Rate).Median)
	})
	var panels []*plot.Plot
	for _, workload := range []string{"16x100", "1x1"} {
		var bars []bar
		for _, s := range shown {
			rate, colour := run.Stat(s.Name, workload, result.Rate), 2
			if s.Ack == result.SurvivesCut {
				colour = 0
			}
			one := bar{name: s.Name, value: rate.Median, note: result.Number(rate.Median), colour: colour, low: rate.Min, high: rate.Max}
			if panels == nil && lost[s.Name] != "" {
				one.note += "   " + lost[s.Name]
			}
			bars = append(bars, one)
		}
		connections, batch, _ := strings.Cut(workload, "x")
		panels = append(panels, b.bars(fmt.Sprintf("Connections: %s. Records in a batch: %s", connections, batch), "acknowledged records a second", bars))
	}
	panels[0].X.Max *= 1.9
	panels[1].Legend.Top = false
	panels[1].Legend.Add("meant to survive a power cut", swatch(0))
	panels[1].Legend.Add("only a kill", swatch(2))
	b.graph("peers", "Weir beside its peers, with what each acknowledgement survives", 4.6, panels...)
}

// lossNotes says, by system, whether its power cuts took acknowledged records. How many
// depends on the run, so shares could not be compared.
func (b *block) lossNotes() map[string]string {
	note := func(lost float64) string {
		if lost == 0 {
			return "power cuts lost none"
		}
		return "power cuts lost records"
	}
	notes := map[string]string{}
	cuts := b.peerCutRun()
	for _, s := range cuts.Systems {
		if lost := cuts.Stat(s.Name, "power-cut", result.Lost); lost.N > 0 {
			notes[s.Name] = note(lost.Sum)
		}
	}
	for _, c := range b.crashTotals() {
		if c.Fault == "power" {
			notes["weir-"+c.Durability] = note(float64(c.Lost))
		}
	}
	return notes
}
