package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/units"
)

// originValue is a flag that names a place in a partition.
type originValue struct {
	text   string
	origin weir.Origin
	time   time.Time // zero unless the place is a time
}

func (v *originValue) String() string { return v.text }
func (v *originValue) Type() string   { return "where" }

func (v *originValue) Set(s string) (err error) {
	now := time.Now()
	*v = originValue{text: s}
	v.origin, err = parseOrigin(s, now)
	when, isTime := strings.CutPrefix(strings.TrimSpace(s), "@")
	if err == nil && isTime {
		v.time, err = parseTime(when, now)
	}
	return err
}

// parseOrigin reads start, end, N, -N or @TIME, and kcat's and Kafka's names for the first two.
func parseOrigin(s string, now time.Time) (weir.Origin, error) {
	s = strings.TrimSpace(s)
	switch strings.ToLower(s) {
	case "start", "beginning", "earliest":
		return weir.FromStart(), nil
	case "end", "latest":
		return weir.FromEnd(), nil
	}
	if when, ok := strings.CutPrefix(s, "@"); ok {
		t, err := parseTime(when, now)
		return weir.FromTime(t), err
	}
	digits, fromEnd := strings.CutPrefix(s, "-")
	n, err := parseCount(digits)
	switch {
	case err != nil:
		return weir.Origin{}, errors.New("write start, end, an offset, -N for the last N, or a time like @-2h or @2026-03-01T09:00:00Z")
	case fromEnd:
		return weir.FromLast(n), nil
	}
	return weir.FromOffset(n), nil
}

// parseTime reads what follows @. A time with no zone is in now's.
func parseTime(s string, now time.Time) (time.Time, error) {
	if ago, ok := strings.CutPrefix(s, "-"); ok {
		d, err := units.ParseDuration(ago)
		return now.Add(-d), err
	}
	if s == "now" {
		return now, nil
	}
	// Only these lengths are read as Unix times, so that 20260301 is not one in 1970.
	if n, err := strconv.ParseInt(s, 10, 64); err == nil && len(s) == len("1772355600") {
		return time.Unix(n, 0), nil
	} else if err == nil && len(s) == len("1772355600000") {
		return time.UnixMilli(n), nil
	}
	if t, err := units.ParseZonedTime(s); err == nil {
		return t, nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, units.NormalTime(s), now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write a time like @-2h, @2026-03-01, @2026-03-01T09:00:00Z, or Unix seconds or milliseconds")
}
