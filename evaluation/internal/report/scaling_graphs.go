package report

import (
	"slices"
	"strings"

	"gonum.org/v1/plot"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// A ratePanel is one workload's bars.
type ratePanel struct{ workload, title string }

// ratePanels has a bar for each of the systems that ran the first workload, in the same order in every panel.
func (b *block) ratePanels(run *result.Run, unit string, systems []string, colour func(system string) int, wanted ...ratePanel) (panels []*plot.Plot) {
	rate := func(system string) float64 { return run.Stat(system, wanted[0].workload, result.Rate).Median }
	systems = slices.DeleteFunc(slices.Clone(systems), func(system string) bool { return rate(system) == 0 })
	slices.SortStableFunc(systems, func(x, y string) int { return int(rate(y) - rate(x)) })
	if len(systems) == 0 {
		return nil
	}
	for _, w := range wanted {
		var bars []bar
		for _, system := range systems {
			stat, note := run.Stat(system, w.workload, result.Rate), "not run"
			if stat.N > 0 {
				note = result.Number(stat.Median)
			}
			bars = append(bars, bar{name: system, value: stat.Median, note: note, colour: colour(system), low: stat.Min, high: stat.Max})
		}
		panels = append(panels, b.bars(w.title, unit, bars))
	}
	return panels
}

// weirOrPeer gives Weir's bars one colour, and every other system's another.
func weirOrPeer(system string) int {
	if strings.HasPrefix(system, "weir-") {
		return 0
	}
	return 2
}

// partitionsGraph shows how the systems that sync before they acknowledge fare as partitions are added.
func (b *block) partitionsGraph(run *result.Run) {
	safest := []string{"weir-sync", "kafka-safest", "nats-safest", "rabbitmq-quorum", "redis-safest"}
	panels := b.ratePanels(run, "acknowledged records a second", safest, weirOrPeer,
		ratePanel{"keyed-8", "8 partitions"}, ratePanel{"keyed-64", "64 partitions"}, ratePanel{"keyed-512", "512 partitions"})
	shareAxes(panels...)
	for _, p := range panels {
		p.X.Tick.Marker = plot.TickerFunc(sparseTicks)
	}
	b.graph("partitions", "Keyed load over 8, 64 and 512 partitions, with each system at its safest setting", 2.8, panels...)
}

// jobsGraph shows how fast 16 workers empty a backlog.
func (b *block) jobsGraph(run *result.Run) {
	var systems []string
	for _, s := range run.Systems {
		systems = append(systems, s.Name)
	}
	panels := b.ratePanels(run, "acknowledged jobs a second, 16 workers", systems, weirOrPeer,
		ratePanel{"jobs-1", "One job at a time"}, ratePanel{"jobs-100", "100 jobs at a time"})
	b.graph("jobs", "Jobs a second in Weir and its peers, taken one at a time and 100 at a time", 3.2, panels...)
}

// sparseTicks labels every other tick, for a narrow panel.
func sparseTicks(low, high float64) []plot.Tick {
	ticks := linearTicks(low, high)
	for i := 1; i < len(ticks); i += 2 {
		ticks[i].Label = ""
	}
	return ticks
}
