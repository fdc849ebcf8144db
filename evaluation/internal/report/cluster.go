package report

import (
	"slices"

	"gonum.org/v1/plot/plotter"

	"github.com/weirmq/weir/evaluation/internal/result"
)

const clusterFiles = "three-nodes*.json"

func clusterTargets(b *block) { b.verdicts(b.runs(clusterFiles, "", "")) }

// clusterSpeed compares the clusters, and says what each one's acknowledgement survives.
func clusterSpeed(b *block) {
	for _, run := range b.runs(clusterFiles, "weir3", "16x100") {
		run = run.Only(func(s result.System) bool { return s.Nodes > 1 })
		b.clusterGraph(run)
		b.ratesAndWaits(run, result.Headline...)
		b.describeSystems([]*result.Run{run})
	}
}

// clusterGraph has the colours of the graph of one-machine peers: blue syncs before it answers, and orange does not.
func (b *block) clusterGraph(run *result.Run) {
	var names []string
	colour := map[string]int{}
	for _, s := range run.Systems {
		names = append(names, s.Name)
		if s.Ack != result.SurvivesNodeAndCut {
			colour[s.Name] = 2
		}
	}
	panels := b.ratePanels(run, "acknowledged records a second", names, func(name string) int { return colour[name] },
		ratePanel{"16x100", "16 connections, batches of 100"}, ratePanel{"1x1", "One connection, one record at a time"})
	b.graph("three-nodes", "Three nodes of Weir and of its peers. Blue systems sync before they answer, and orange systems do not", 2.8, panels...)
}

func clusterJoin(b *block) {
	for _, run := range b.runs(clusterFiles, "", "join") {
		b.joinGraph(run)
		b.details("The catch-up, and the producers' records a second:", run, "join", result.JoinPace...)
		b.details("Resident memory during the catch-up:", run, "join", result.JoinMemory...)
		b.notes(run, "join")
	}
}

// joinGraph shows the round in which the producers kept the least of their rate.
func (b *block) joinGraph(run *result.Run) {
	least := run.Stat("weir3", "join", result.RateKept).Min
	i := slices.IndexFunc(run.Samples, func(s result.Sample) bool { return len(s.Timeline) > 0 && s.Values[result.RateKept] == least })
	if i < 0 {
		return
	}
	var rate, leader, joiner plotter.XYs
	for _, m := range run.Samples[i].Timeline {
		rate = append(rate, plotter.XY{X: m.Seconds, Y: m.Rate})
		leader = append(leader, plotter.XY{X: m.Seconds, Y: m.LeaderMB})
		if m.JoinerMB > 0 {
			joiner = append(joiner, plotter.XY{X: m.Seconds, Y: m.JoinerMB})
		}
	}
	const since = "seconds since the new node started"
	producers, memory := panel("The producers", since, "acknowledged records a second"), panel("Memory", since, "resident MB")
	b.line(producers, "", 0, rate)
	b.line(memory, "the leader", 0, leader)
	b.line(memory, "the new node", 2, joiner)
	producers.Y.Min, producers.Y.Max = 0, 1.1*max(1, producers.Y.Max)
	memory.Y.Min, memory.Y.Max = 0, 1.3*max(1, memory.Y.Max)
	b.graph("join", "The producers' rate and the nodes' memory while a new node catches up", 3, producers, memory)
}

func clusterMemory(b *block) {
	for _, run := range b.runs(clusterFiles, "", "nodes-idle") {
		b.details("A new cluster with one empty topic:", run, "nodes-idle", result.LeaderIdle, result.FollowerIdle)
		b.notes(run, "nodes-idle")
	}
}

// clusterCost compares one machine with what it was before Weir had clusters.
func clusterCost(b *block) {
	for _, run := range b.runs(clusterFiles, "weir-before", "") {
		run = run.Only(func(s result.System) bool { return s.Nodes == 0 })
		b.table(rateTitle, run.Table(result.Rate, result.Headline))
		b.details("A new server with no data:", run, "process", result.Start, result.Idle, result.Loaded)
		b.say("`weir-before` is commit %s.", run.Versions["weir-before"])
		b.notes(run, run.Workloads()...)
	}
}
