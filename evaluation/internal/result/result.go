// Package result is what the comparison records, and how it is summed up and judged.
package result

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Run is one JSON file: what one command measured.
type Run struct {
	Provenance
	Suite    Suite             `json:"suite,omitempty"`
	Versions map[string]string `json:"versions"`
	Systems  []System          `json:"systems"`
	// Trials are the short tries that chose each system's best way of batching.
	Trials   []Sample  `json:"trials,omitempty"`
	Samples  []Sample  `json:"samples"`
	Verdicts []Verdict `json:"verdicts,omitempty"`
}

// Suite is a table of targets, and the parts of the comparison that measure them.
type Suite string

const (
	Standard Suite = ""
	Steady   Suite = "steady"
	Jobs     Suite = "jobs"
	Cluster  Suite = "cluster"
)

// Role is the part that a system plays in the targets.
type Role string

const (
	Default Role = "default"
	Safest  Role = "safest"
)

// What an acknowledged record is meant to survive.
const (
	SurvivesKill = "a kill"
	SurvivesCut  = "a power cut"
)

// System is a product at one setting.
type System struct {
	Name    string `json:"name"`
	Setting string `json:"setting"`
	// Ack is what its documentation says an acknowledged record survives.
	Ack string `json:"ack"`
	// Nodes is the size of a cluster, and 0 for a lone server.
	Nodes int `json:"nodes,omitempty"`
	// Roles is empty for all but peers.
	Roles []Role `json:"roles,omitempty"`
}

// Values are measurements by name.
type Values map[string]float64

// The names of measurements.
const (
	Rate     = "per_second"
	P50      = "p50_ms"
	P99      = "p99_ms"
	Records  = "records"
	Stolen   = "stolen_percent" // of CPU time, by a virtual machine's host
	Sent     = "sent_percent"   // these three: bytes beyond the values
	Wire     = "wire_percent"
	Disk     = "disk_percent"
	Start    = "start_ms"
	Idle     = "idle_mb"
	Loaded   = "loaded_mb"
	Journal  = "journal_mb"
	CPU      = "cpu_ms_per_second"
	Traffic  = "bytes_per_second"
	Lost     = "lost"
	NoStart  = "failed_starts"
	HeldTime = "held_ms"
	NextTime = "next_ms"
)

// Sample is one system under one workload, once.
type Sample struct {
	System   string `json:"system"`
	Workload string `json:"workload"`
	Round    int    `json:"round"`
	Style    string `json:"style,omitempty"`
	Values   Values `json:"values,omitempty"`
	Error    string `json:"error,omitempty"`
	// Timeline is empty for all but a new node's catch-up.
	Timeline []Moment `json:"timeline,omitempty"`
}

// Stat sums up the rounds of one measurement. N is 0 if there were none.
type Stat struct {
	Median, Min, Max, Sum float64
	N                     int
}

// Summarize gives the median and range of some values.
func Summarize(values []float64) Stat {
	n := len(values)
	if n == 0 {
		return Stat{}
	}
	sorted := slices.Sorted(slices.Values(values))
	s := Stat{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1], N: n}
	for _, v := range values {
		s.Sum += v
	}
	return s
}

// Stat sums up one measurement over the rounds that succeeded.
func (r *Run) Stat(system, workload, name string) Stat {
	var values []float64
	for _, s := range r.Samples {
		if v, ok := s.Values[name]; ok && s.System == system && s.Workload == workload && s.Error == "" {
			values = append(values, v)
		}
	}
	return Summarize(values)
}

// Only gives the run with just the systems that keep accepts, and their samples.
func (r *Run) Only(keep func(System) bool) *Run {
	only := *r
	only.Systems = slices.DeleteFunc(slices.Clone(r.Systems), func(s System) bool { return !keep(s) })
	only.Samples = slices.DeleteFunc(slices.Clone(r.Samples), func(x Sample) bool {
		return !slices.ContainsFunc(only.Systems, func(s System) bool { return s.Name == x.System })
	})
	return &only
}

// Workloads lists the workloads that were run, in order.
func (r *Run) Workloads() []string {
	var names []string
	for _, s := range r.Samples {
		if !slices.Contains(names, s.Workload) {
			names = append(names, s.Workload)
		}
	}
	return names
}

// Failures lists the samples that ended in an error.
func (r *Run) Failures() []Sample {
	return slices.DeleteFunc(slices.Clone(r.Samples), func(s Sample) bool { return s.Error == "" })
}

// Recorded is the JSON that another program printed, with its provenance.
type Recorded[T any] struct {
	Provenance
	Result T `json:"result"`
}

// Write saves any result.
func Write(path string, v any) error {
	data, err := json.MarshalIndent(v, "", " ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

// Read loads any JSON result into v.
func Read(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
