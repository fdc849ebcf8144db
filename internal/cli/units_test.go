package cli

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// checkParser wants each of good to give its value, and each of bad an error with its text.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), good map[string]T, bad map[string]string) {
	t.Helper()
	for text, want := range good {
		if got, err := parse(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
	for text, want := range bad {
		if got, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestParseCount(t *testing.T) {
	checkParser(t, parseCount,
		map[string]int64{"0": 0, "010": 10, "10000": 10000, "10,000": 10000, "1_000_000": 1e6},
		map[string]string{"": "whole", "-1": "whole", "1,5": "whole", "1.000": "whole", "0x10": "whole", "99999999999999999999": "whole"})
}

func TestCountsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(0, math.MaxInt64).Draw(t, "n")
		if got, err := parseCount(formatCount(n)); got != n || err != nil {
			t.Fatalf("count %s came back as %d, %v", formatCount(n), got, err)
		}
	})
}
