package main

import "testing"

func TestWhatACopyLeavesOut(t *testing.T) {
	for name, want := range map[string]bool{
		"internal/record/batch.go":      true,
		"internal/record/batch.go~":     false,
		"internal/record/batch.go.orig": false,
		"internal/record/.batch.go.swp": false,
		"evaluation/results/sim.json":   true,
		"evaluation/go.mod":             false,
		".git":                          false,
	} {
		if got := isCopied(name); got != want {
			t.Errorf("%s is copied: %v", name, got)
		}
	}
}
