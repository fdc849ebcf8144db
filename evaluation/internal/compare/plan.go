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

// The two experiments that are not rounds of a workload.
const (
	powerCut = "power-cut"
	takeover = "takeover"
)

// entry is some workloads on some systems, each a list of patterns.
type entry struct{ workloads, systems string }

const (
	grid  = "1x*,16x*"
	peers = "kafka-*,nats-*,rabbitmq-*,redis-*"
	// One setting of each, for what the setting does not change.
	products = "kafka-default,nats-default,rabbitmq-*,redis-default"
)

// part is what is run, and recorded, as one. Every target's two sides lie in the same part.
type part struct {
	name    string
	entries []entry
}

var parts = []part{
	{"grid", []entry{{grid, "floor,floor-zeroed,floor-nosync,weir-sync,weir-fast,weir-kafka," + peers}}},
	{"shapes", []entry{
		{"keyed-*", "weir-sync,weir-kafka," + peers},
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
	return append(names, powerCut, takeover)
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

// plan lists what the named parts hold, narrowed by the patterns.
func plan(partNames []string, systems, workloads string) ([]step, error) {
	var entries []entry
	for _, name := range partNames {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return nil, fmt.Errorf("no part is named %q: -help lists them, and flags come before them", name)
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
			planned := slices.ContainsFunc(entries, func(e entry) bool { return matches(e.workloads, w) && matches(e.systems, s.Name) })
			return !planned || !matches(systems, s.Name) || !matches(workloads, w)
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
