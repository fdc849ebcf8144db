package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// A comma only ever separates thousands. "1,5 GB" is refused, since dropping
// its comma would make it ten times what was meant.
var (
	sizePattern  = regexp.MustCompile(`^(\d*\.?\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?) *[A-Za-z]*$`)
	countPattern = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([,_ ]\d{3})+)$`)
	durationTerm = regexp.MustCompile(`^(\d*\.?\d+) *([a-zA-Zµμ]+) *`)
)

// parseSize reads 4096, 10MB, "10 MiB" or 1.5g. Units with an i are powers of
// 1024 and the others powers of 1000.
func parseSize(s string) (int64, error) {
	s = strings.Join(strings.Fields(s), " ")
	if !sizePattern.MatchString(s) {
		return 0, errors.New("write a size like 4096, 10MB or 1.5GiB")
	}
	n, err := humanize.ParseBytes(s)
	if err != nil || n > math.MaxInt64 {
		return 0, errors.New("write a size below 8EiB, in B, kB, MB, GB, TB, KiB, MiB, GiB or TiB")
	}
	// Zero often means "no limit", which nobody means by 0.5.
	if n == 0 && strings.ContainsAny(s, "123456789") {
		return 0, errors.New("that is less than one byte: add a unit, as in 0.5GB")
	}
	return int64(n), nil
}

// formatSize rounds a size for a listing.
func formatSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

// formatExactSize writes a size so that parseSize reads the same number back.
func formatExactSize(n int64) string {
	units := []struct {
		name string
		size int64
	}{
		{"TB", 1e12}, {"TiB", 1 << 40}, {"GB", 1e9}, {"GiB", 1 << 30},
		{"MB", 1e6}, {"MiB", 1 << 20}, {"KiB", 1 << 10}, {"kB", 1e3},
	}
	for _, u := range units {
		if n > 0 && n%u.size == 0 {
			return strconv.FormatInt(n/u.size, 10) + u.name
		}
	}
	return strconv.FormatInt(n, 10) + "B"
}

// parseCount reads 10000, 10,000 or 10_000: always decimal, never negative.
func parseCount(s string) (int64, error) {
	s = strings.TrimSpace(s)
	n, err := strconv.ParseInt(strings.NewReplacer(",", "", "_", "", " ", "").Replace(s), 10, 64)
	if err != nil || !countPattern.MatchString(s) {
		return 0, errors.New("write a whole number like 10000 or 10,000")
	}
	return n, nil
}

// formatCount writes 10000 as 10,000.
func formatCount[T ~int | ~int32 | ~int64 | ~uint32 | ~uint64](n T) string {
	return humanize.Comma(int64(n))
}

// plural writes "1 record" or "10,000 records".
func plural[T ~int | ~int32 | ~int64 | ~uint32 | ~uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return formatCount(n) + " " + noun
}

// durationUnit returns 0 for an unknown name. A lone M could be months as well
// as minutes, and a retention of 6M must not erase all but six minutes.
func durationUnit(name string) time.Duration {
	if name == "M" {
		return 0
	}
	switch strings.ToLower(name) {
	case "ns":
		return time.Nanosecond
	case "us", "µs", "μs":
		return time.Microsecond
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	case "y", "year", "years":
		return 365 * day
	}
	return 0
}

// parseDuration reads 90s, 1h30m, 7d or "2 weeks". Only zero needs no unit.
func parseDuration(s string) (time.Duration, error) {
	s = strings.Join(strings.Fields(s), " ")
	if s == "0" {
		return 0, nil
	}
	if _, err := strconv.ParseUint(s, 10, 64); err == nil {
		return 0, fmt.Errorf("a duration needs a unit, as in %[1]sms, %[1]ss or %[1]sd", s)
	}
	var total time.Duration
	for {
		term := durationTerm.FindStringSubmatch(s)
		if term == nil {
			return 0, errors.New("write a duration like 90s, 1h30m or 7d")
		}
		unit := durationUnit(term[2])
		if unit == 0 {
			return 0, fmt.Errorf("unknown unit %q: use ms, s, m (minutes), h, d, w or y", term[2])
		}
		// Package time scales a decimal exactly, but has no unit above an hour.
		step := min(unit, time.Hour)
		d, err := time.ParseDuration(term[1] + strings.TrimLeft(formatDuration(step), "1"))
		if err != nil || d > (math.MaxInt64-total)/(unit/step) {
			return 0, errors.New("a duration can be 292 years at most")
		}
		total += d * (unit / step)
		s = s[len(term[0]):]
		if s == "" {
			return total, nil
		}
	}
}

// formatDuration writes 7d or 1h30m, and so that parseDuration reads it back.
func formatDuration(d time.Duration) string {
	var s string
	for _, name := range []string{"d", "h", "m"} {
		if unit := durationUnit(name); d >= unit {
			s += strconv.FormatInt(int64(d/unit), 10) + name
			d %= unit
		}
	}
	if d != 0 || s == "" {
		s += d.String()
	}
	return s
}
