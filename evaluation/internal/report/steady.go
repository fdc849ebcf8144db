package report

import (
	"slices"

	"github.com/weirmq/weir/evaluation/internal/result"
)

const steadyFiles = "steady*.json"

// steady gives the verdicts on the steady state, and then the figures behind them.
func steady(b *block) {
	runs := b.runs(steadyFiles, "", "")
	for _, run := range runs {
		b.partitionsGraph(run)
	}
	b.verdicts(runs)
	spread := []string{"keyed-8", "keyed-64", "keyed-512", "keyed-16x1", "keyed-1x100", "topics-64", "keyed-together"}
	single := slices.Concat(result.Grid, []string{"64KiB", "together"})
	for _, run := range runs {
		b.table("Acknowledged records a second, over many partitions:", run.Table(result.Rate, spread))
		b.table("Acknowledged records a second, over one partition:", run.Table(result.Rate, single))
		b.table("Acknowledged records a second, in a long run:", run.Table(result.Rate, result.Long))
		b.details("The wait of a lone producer, and the rate of the keyed load beside it:", run, "lone", result.P50, result.P99, result.Rate)
		b.details("Memory, idle and under keyed load with a group consuming:", run, "keyed-process", result.Idle, result.Loaded)
		b.details("A start after a power cut, with 1,000 partitions:", run, "restart", result.Start, result.Journal)
		b.notes(run, run.Workloads()...)
	}
}
