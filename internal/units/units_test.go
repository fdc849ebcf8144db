package units

import (
	"math"
	"strings"
	"testing"
	"time"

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

func TestParseSize(t *testing.T) {
	checkParser(t, ParseSize, map[string]int64{
		"0": 0, "4096": 4096, "10MB": 10e6, "10 MiB": 10 << 20, "1g": 1e9, "1.5GiB": 3 << 29, "4Ki": 4096,
		" 64\u00a0kb ": 64e3, "1,024": 1024, ".5k": 500, "010": 10,
	}, map[string]string{
		"": "like", "-1": "like", "1,5GB": "like", "0,500GB": "like", "MB": "like", "1e3": "like",
		"10 parsecs": "KiB", "9EiB": "below", "99999999999999999999": "below", "0.5": "add a unit",
	})
}

func TestParseDuration(t *testing.T) {
	checkParser(t, ParseDuration, map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "7d": 7 * day, "7D": 7 * day, "1h30m": 90 * time.Minute, "1h 30min": 90 * time.Minute,
		"1.5d": 36 * time.Hour, "2 weeks": 14 * day, "10ms": 10 * time.Millisecond, "250µs": 250 * time.Microsecond, "1y": 365 * day,
	}, map[string]string{
		"30": "needs a unit", "": "like", "1.5": "like", "-1h": "like", "1h30": "like", "1,5h": "like",
		"6M": "unknown unit", "1 month": "unknown unit", "300y": "at most", "200y200y": "at most",
	})
}

func TestUnitsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.Int64Range(0, math.MaxInt64>>20).Draw(t, "n") * rapid.SampledFrom([]int64{1, 1000, 1024, 1e6, 1 << 20}).Draw(t, "unit")
		if got, err := ParseSize(FormatSize(n)); got != n || err != nil {
			t.Fatalf("size %s came back as %d, %v", FormatSize(n), got, err)
		}
		d := time.Duration(n)
		if got, err := ParseDuration(FormatDuration(d)); got != d || err != nil {
			t.Fatalf("duration %s came back as %v, %v", FormatDuration(d), got, err)
		}
	})
}

func FuzzUnits(f *testing.F) {
	for _, seed := range []string{"10 MiB", "1h30m", "1,000", "1.5d", "2026-03-01 09:00:00.5 +0100"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if n, err := ParseSize(s); err == nil {
			if again, err := ParseSize(FormatSize(n)); again != n || err != nil {
				t.Errorf("size %q: %d, then %d, %v", s, n, again, err)
			}
		}
		if when, err := ParseZonedTime(s); err == nil && when.UTC().Year() >= 0 && when.UTC().Year() <= 9999 {
			if again, err := ParseZonedTime(when.UTC().Format(time.RFC3339Nano)); again.UnixMilli() != when.UnixMilli() || err != nil {
				t.Errorf("time %q: %v, then %v, %v", s, when, again, err)
			}
		}
		if d, err := ParseDuration(s); err == nil {
			if again, err := ParseDuration(FormatDuration(d)); again != d || err != nil {
				t.Errorf("duration %q: %v, then %v, %v", s, d, again, err)
			}
		}
	})
}
