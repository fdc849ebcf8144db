package compare

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
	"github.com/weirmq/weir/evaluation/internal/workload"
)

// The experiments that are not rounds of a workload.
const (
	powerCut = "power-cut"
	takeover = "takeover"
	restart  = "restart"
	join     = "join"
)

// entry is some workloads on some systems, each a list of patterns.
type entry struct{ workloads, systems string }

const (
	grid  = "1x*,16x*"
	peers = "kafka-*,nats-*,rabbitmq-*,redis-*"
	// One setting of each, for what the setting does not change.
	products = "kafka-default,nats-default,rabbitmq-*,redis-default"
	safest   = "kafka-safest,nats-safest,redis-safest,rabbitmq-quorum"
	floors   = "floor,floor-ahead"
)

// part is what is run, and recorded, as one. Every target's two sides lie in the same part.
type part struct {
	name    string
	entries []entry
}

var parts = slices.Concat(standardParts, steadyParts, jobParts, clusterParts)

var standardParts = []part{
	{"grid", []entry{{grid, "floor,floor-ahead,floor-nosync,weir-sync,weir-fast,weir-kafka," + peers}}},
	{"shapes", []entry{
		{"keyed-8,keyed-64", "weir-sync,weir-kafka," + peers},
		{"*KiB", "floor,weir-sync,weir-fast," + peers},
	}},
	{"consume", []entry{
		{"together,latency", "weir-sync,weir-kafka," + peers},
		{"catch-up", "weir-sync,weir-kafka," + products},
		{"fsync-*", "disk"},
	}},
	{"resources", []entry{{"bytes-*,process", "weir-sync," + products}, {"cli-*", "weir-sync"}}},
	{"modes", []entry{
		{"16x*", "weir-sync,weir-interval,weir-fast,slow-sync,slow-interval,slow-fast"},
		{"16x1", "floor-each,slow-each"},
	}},
	{"cuts", []entry{{powerCut, "kafka-*,nats-*"}}},
	{"takeover", []entry{{takeover, "weir-sync,kafka-default,nats-default"}}},
}

// steadyParts have targets of their own, so no run mixes them with the others. A
// cell that two parts share is measured once.
var steadyParts = []part{
	{"keyed", []entry{{"keyed-8,keyed-64", "weir-sync," + peers}}},
	{"wide", []entry{{"keyed-512", "weir-sync," + safest}}},
	{"spread", []entry{{"keyed-16x1,keyed-1x100,topics-64", "weir-sync," + safest}}},
	{"listener", []entry{{"keyed-64", "weir-kafka,kafka-safest"}}},
	{"slow", []entry{{"16x100,keyed-64", "slow-sync"}}},
	{"floor", []entry{{grid, "weir-sync," + floors}}},
	{"large", []entry{{"64KiB", "weir-sync," + floors}}},
	{"together", []entry{{"16x100,together,keyed-64,keyed-together", "weir-sync"}}},
	{"lone", []entry{{"lone", "weir-sync," + safest}}},
	{"fast", []entry{{"1x*", "weir-fast,floor-nosync"}, {"1x1", products}}},
	{"memory", []entry{{"keyed-process", "weir-sync,nats-default"}}},
	{"restart", []entry{{restart, "weir-sync"}}},
	{"long", []entry{{"long-*", "weir-sync,kafka-*,redis-safest"}, {"long-1x1,long-16x100", floors}}},
}

// steadyAlias stands for shortSteadyParts.
const steadyAlias = "steady"

var shortSteadyParts = []string{"keyed", "wide", "spread", "listener", "slow", "floor", "large", "together", "lone", "fast", "memory"}

// jobParts have targets of their own too.
var jobParts = []part{
	{"workers", []entry{{"jobs-*", "weir-sync,weir-confirm,nats-*,rabbitmq-quorum,redis-*"}}},
	{"idle", []entry{{"idle-*", "weir-sync"}}},
	{"backlog", []entry{{"backlog-*", "weir-sync"}}},
	{"retries", []entry{{"jobs-1,retries-50k", "weir-sync"}}},
}

// jobsAlias stands for all of jobParts.
const jobsAlias = "jobs"

const headline = "1x1,16x1,16x100,keyed-64"

// clusterParts have targets of their own, and run one after the other.
var clusterParts = []part{
	{"before", []entry{{headline + ",process", "weir-sync,weir-before"}}},
	{"nodes", []entry{{"nodes-idle", "weir3,nats3-default"}}},
	{"three", []entry{{headline, "weir3,kafka3-*,nats3-*,rabbitmq3-*"}}},
	{"join", []entry{{join, "weir3"}}},
}

// clusterAlias stands for all of clusterParts.
const clusterAlias = "cluster"

func namesOf(parts []part) (names []string) {
	for _, p := range parts {
		names = append(names, p.name)
	}
	return names
}

func suiteOf(name string) result.Suite {
	named := func(p part) bool { return p.name == name }
	switch {
	case slices.ContainsFunc(steadyParts, named):
		return result.Steady
	case slices.ContainsFunc(jobParts, named):
		return result.Jobs
	case slices.ContainsFunc(clusterParts, named):
		return result.Cluster
	default:
		return result.Standard
	}
}

// speedParts are those that want a quiet machine and no root.
var speedParts = []string{"grid", "shapes", "consume", "resources", "modes"}

var disk = system.System{System: result.System{Name: "disk", Setting: "a write of 128 bytes and an fdatasync, with no server"}}

func allSystems() []system.System { return append(system.All(), disk) }

func systemNames() (names []string) {
	for _, s := range allSystems() {
		names = append(names, s.Name)
	}
	return names
}

func workloadNames() (names []string) {
	for _, w := range workload.All() {
		names = append(names, w.Name)
	}
	return append(names, powerCut, takeover, restart, join)
}

func matches(patterns, name string) bool {
	return slices.ContainsFunc(strings.Split(patterns, ","), func(pattern string) bool {
		ok, _ := path.Match(strings.TrimSpace(pattern), name) // checkPatterns reports a bad one
		return ok
	})
}

func checkPatterns(kind, patterns string, names []string) error {
	for pattern := range strings.SplitSeq(patterns, ",") {
		if !slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) }) {
			return fmt.Errorf("no %s matches %q: choose from %s", kind, pattern, strings.Join(names, " "))
		}
	}
	return nil
}

// step is one workload, and the systems that take turns at it.
type step struct {
	workload string
	systems  []system.System
}

// stages splits a plan into those whose servers are up at the same time. Only a
// cluster's parts are kept apart, as even idle nodes take a share of two cores.
func stages(suite result.Suite, steps []step) (all [][]step) {
	if suite != result.Cluster {
		return [][]step{steps}
	}
	for _, p := range clusterParts {
		var stage []step
		for _, st := range steps {
			st.systems = slices.DeleteFunc(slices.Clone(st.systems), func(s system.System) bool { return !planned(p.entries, st.workload, s) })
			if len(st.systems) > 0 {
				stage = append(stage, st)
			}
		}
		all = append(all, stage)
	}
	return all
}

func planned(entries []entry, workload string, s system.System) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return matches(e.workloads, workload) && matches(e.systems, s.Name) })
}

// plan lists what the named parts hold, narrowed by the patterns.
func plan(partNames []string, systems, workloads string) ([]step, error) {
	var entries []entry
	for _, name := range partNames {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no part is named %q: -help lists them, and flags come before them", name)
		}
		if suiteOf(name) != suiteOf(partNames[0]) {
			return nil, fmt.Errorf("%s and %s have different targets: run them one after the other", partNames[0], name)
		}
		entries = append(entries, parts[i].entries...)
	}
	if err := checkPatterns("system", systems, systemNames()); err != nil {
		return nil, err
	}
	if err := checkPatterns("workload", workloads, workloadNames()); err != nil {
		return nil, err
	}
	var steps []step
	for _, w := range workloadNames() {
		chosen := slices.DeleteFunc(allSystems(), func(s system.System) bool {
			return !planned(entries, w, s) || !matches(systems, s.Name) || !matches(workloads, w)
		})
		if len(chosen) > 0 {
			steps = append(steps, step{w, chosen})
		}
	}
	if steps == nil {
		return nil, fmt.Errorf("none of those systems runs those workloads in %s", strings.Join(partNames, ", "))
	}
	return steps, nil
}
