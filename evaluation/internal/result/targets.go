package result

import (
	"fmt"
	"slices"
)

// Grid is the standard workloads: connections x records in a batch.
var Grid = []string{"1x1", "1x10", "1x100", "16x1", "16x10", "16x100"}

// Verdict is one target in one cell, judged on the medians of one run.
type Verdict struct {
	Target   string  `json:"target"`
	Workload string  `json:"workload"`
	Measure  string  `json:"measure"`
	Got      float64 `json:"got"`
	// Bar is what had to be reached, or not passed, and Against is what set it.
	Bar     float64 `json:"bar"`
	Against string  `json:"against"`
	Met     bool    `json:"met"`
	// Close means that the ranges of the rounds overlap, so another run may judge otherwise.
	Close bool `json:"close,omitempty"`
}

// target holds a system's measurement against a bar: scale times the best of its rivals, plus add.
type target struct {
	text       string
	system     string
	workloads  []string
	measure    string
	rivals     []string // systems or roles; with none the bar is add alone
	rivalsLoad string   // the rivals' workload, if it is another
	scale, add float64
}

// Better reports whether a beats b: rates are to be high, and everything else low.
func Better(measure string, a, b float64) bool {
	if measure == Rate || measure == RateKept {
		return a > b
	}
	return a < b
}

var (
	defaults = []string{string(Default)}
	safest   = []string{string(Safest)}
	peers    = []string{string(Default), string(Safest)}
	busiest  = []string{"16x100"}
	process  = []string{"process"}
	nats     = []string{"nats-default"}
)

var targets = []target{
	{"sync: at least 0.8 of the fsync floor", "weir-sync", Grid, Rate, []string{"floor"}, "", 0.8, 0},
	{"sync: ahead of every peer's safest setting", "weir-sync", Grid, Rate, safest, "", 1, 0},
	{"sync: p99 no worse than any peer's safest setting", "weir-sync", Grid, P99, safest, "", 1, 0},
	{"sync: ahead of every peer's default", "weir-sync", busiest, Rate, defaults, "", 1, 0},
	{"sync: 5 times NATS's default", "weir-sync", busiest, Rate, nats, "", 5, 0},
	{"fast: at least 0.5 of the floor without fsync", "weir-fast", Grid, Rate, []string{"floor-nosync"}, "", 0.5, 0},
	{"fast: ahead of every peer's default", "weir-fast", Grid, Rate, defaults, "", 1, 0},
	{"produce and consume together: ahead of every peer", "weir-sync", []string{"together"}, Rate, peers, "", 1, 0},
	{"catch-up read: ahead of every peer", "weir-sync", []string{"catch-up"}, Rate, peers, "", 1, 0},
	{"produce to handler: p99 within twice one fsync's, plus 1 ms", "weir-sync", []string{"latency"}, P99, []string{"disk"}, "fsync-overwrite", 2, 1},
	{"keyed: ahead of every peer's safest setting", "weir-sync", []string{"keyed-8", "keyed-64"}, Rate, safest, "", 1, 0},
	{"Kafka listener: ahead of Kafka's safest setting", "weir-kafka", Grid, Rate, []string{"kafka-safest"}, "", 1, 0},
	{"wire, both ways: at most 2% beyond the values", "weir-sync", []string{"bytes-100"}, Wire, nil, "", 0, 2},
	{"disk: at most 2% beyond the values", "weir-sync", []string{"bytes-100"}, Disk, nil, "", 0, 2},
	{"idle memory: no more than NATS", "weir-sync", process, Idle, nats, "", 1, 0},
	{"loaded memory: no more than NATS", "weir-sync", process, Loaded, nats, "", 1, 0},
	{"time to start: no more than NATS", "weir-sync", process, Start, nats, "", 1, 0},
	{"weir produce: at least half of weir bench", "weir-sync", []string{"cli-produce"}, Rate, []string{"weir-sync"}, "cli-bench", 0.5, 0},
}

var targetsOf = map[Suite][]target{Standard: targets, Steady: steadyTargets, Jobs: jobTargets, Cluster: clusterTargets}

// Judge gives a verdict on each target for which the run has both sides. A rival
// that failed in every round withholds the verdict: a missing peer is not a beaten one.
func (r *Run) Judge() []Verdict {
	var verdicts []Verdict
	for _, t := range targetsOf[r.Suite] {
		for _, workload := range t.workloads {
			if v, ok := r.judge(t, workload); ok {
				verdicts = append(verdicts, v)
			}
		}
	}
	return verdicts
}

func (r *Run) judge(t target, workload string) (Verdict, bool) {
	got := r.Stat(t.system, workload, t.measure)
	name, rival, ok := r.bestRival(t, workload)
	if got.N == 0 || !ok {
		return Verdict{}, false
	}
	bar := func(v float64) float64 { return v*t.scale + t.add }
	return Verdict{
		Target: t.text, Workload: workload, Measure: t.measure, Got: got.Median, Bar: bar(rival.Median), Against: name,
		Met:   !Better(t.measure, bar(rival.Median), got.Median),
		Close: got.Min <= bar(rival.Max) && bar(rival.Min) < got.Max,
	}, true
}

func (r *Run) bestRival(t target, workload string) (name string, best Stat, ok bool) {
	if t.rivals == nil {
		return "the limit", Stat{}, true
	}
	if t.rivalsLoad != "" {
		workload = t.rivalsLoad
	}
	for _, s := range r.Systems {
		plays := slices.ContainsFunc(s.Roles, func(role Role) bool { return slices.Contains(t.rivals, string(role)) })
		tried := slices.ContainsFunc(r.Samples, func(x Sample) bool { return x.System == s.Name && x.Workload == workload })
		if !tried || !plays && !slices.Contains(t.rivals, s.Name) {
			continue
		}
		stat := r.Stat(s.Name, workload, t.measure)
		if stat.N == 0 {
			return "", Stat{}, false
		}
		if !ok || Better(t.measure, stat.Median, best.Median) {
			name, best, ok = s.Name, stat, true
		}
	}
	if t.rivalsLoad != "" {
		name = t.rivalsLoad
	}
	return name, best, ok
}

// Unjudged lists the targets, with their workloads, on which there is no verdict.
func Unjudged(suite Suite, verdicts []Verdict) []string {
	var missing []string
	for _, t := range targetsOf[suite] {
		for _, w := range t.workloads {
			if !slices.ContainsFunc(verdicts, func(v Verdict) bool { return v.Target == t.text && v.Workload == w }) {
				missing = append(missing, fmt.Sprintf("%s (%s)", t.text, w))
			}
		}
	}
	return missing
}

// Ratio is what was measured, over the bar.
func (v Verdict) Ratio() string {
	if v.Bar == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f", v.Got/v.Bar)
}

// Word is the verdict as a table shows it.
func (v Verdict) Word() string {
	word := "MISSED"
	if v.Met {
		word = "met"
	}
	if v.Close {
		word += ", within the spread"
	}
	return word
}
