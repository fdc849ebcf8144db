// Package units reads and writes durations, sizes and times as people type them,
// so that a flag and a parameter of an HTTP request take the same forms.
package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

var durationTerm = regexp.MustCompile(`^(\d*\.?\d+) *([a-zA-Zµμ]+) *`)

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

// ParseDuration reads 90s, 1h30m, 7d or "2 weeks". Only zero needs no unit.
func ParseDuration(s string) (time.Duration, error) {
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
		d, err := time.ParseDuration(term[1] + strings.TrimLeft(FormatDuration(step), "1"))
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

// FormatDuration writes 7d or 1h30m, and so that ParseDuration reads it back.
func FormatDuration(d time.Duration) string {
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
