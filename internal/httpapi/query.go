package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/units"
)

// A query is a request's parameters. Its methods return a default for one that is
// absent or bad, and keep the first fault in err, which the handler then checks once.
type query struct {
	values url.Values
	err    error
}

// parseQuery refuses a parameter that is not among known, and any but header that is repeated.
func parseQuery(raw string, known []string) (query, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return query{}, errcode.New(errcode.Invalid, "cannot read the query: %v (write %% as %%25 and ; as %%3B)", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case !slices.Contains(known, name):
			return query{}, errcode.New(errcode.Invalid, "unknown parameter %.60q: this route takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case len(values[name]) > 1 && name != "header":
			return query{}, errcode.New(errcode.Invalid, "the parameter %s is given %d times: give it once", name, len(values[name]))
		}
	}
	return query{values: values}, nil
}

func (q *query) has(name string) bool { return q.values.Has(name) }

func (q *query) refuse(format string, args ...any) {
	if q.err == nil {
		q.err = errcode.New(errcode.Invalid, format, args...)
	}
}

// parameter parses one value, or returns fallback.
func parameter[T any](q *query, name string, fallback T, parse func(string) (T, error)) T {
	if !q.has(name) {
		return fallback
	}
	text := q.values.Get(name)
	value, err := parse(text)
	if err != nil {
		q.refuse("bad %s %.60q: %v", name, text, err)
		return fallback
	}
	return value
}

// bytes is nil if the parameter is absent.
func (q *query) bytes(name string) []byte {
	return parameter(q, name, nil, func(text string) ([]byte, error) { return append([]byte{}, text...), nil })
}

// choice defaults to the first of choices.
func (q *query) choice(name string, choices ...string) string {
	return parameter(q, name, choices[0], func(text string) (string, error) {
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("write %s", strings.Join(choices, " or "))
		}
		return text, nil
	})
}

func (q *query) number(name string, fallback, least, most int64) int64 {
	return parameter(q, name, fallback, func(text string) (int64, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("write a whole number from %d to %d", least, most)
		}
		return n, nil
	})
}

func (q *query) partition(fallback int32) int32 {
	return int32(q.number("partition", int64(fallback), 0, math.MaxInt32))
}

func (q *query) duration(name string, fallback, most time.Duration) time.Duration {
	return parameter(q, name, fallback, func(text string) (time.Duration, error) {
		if strings.HasPrefix(text, "-") {
			return 0, errors.New("it cannot be negative")
		}
		d, err := units.ParseDuration(text)
		switch {
		case d > most && most == limits.MaxDelay:
			return 0, errors.New("it can be 10 years at most")
		case d > most:
			return 0, fmt.Errorf("it can be %s at most", units.FormatDuration(most))
		}
		return d, err
	})
}

// wait is how long the request may wait for records. As on Weir's own protocol, a longer one is cut short.
func (q *query) wait() time.Duration {
	return min(q.duration("wait", 0, math.MaxInt64), limits.FetchWait)
}

// time needs a zone, since the broker's may not be the client's.
func (q *query) time(name string) time.Time {
	return parameter(q, name, time.Time{}, func(text string) (time.Time, error) {
		t, err := units.ParseZonedTime(text)
		if err != nil {
			return t, errors.New("write a time with its zone, like 2026-03-01T09:00:00Z, and a plus sign as %2B")
		}
		return t, nil
	})
}

func (q *query) headers() (headers []weir.Header) {
	for _, text := range q.values["header"] {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			q.refuse("bad header %.60q: write header=NAME=VALUE", text)
		}
		headers = append(headers, weir.Header{Key: name, Value: append([]byte{}, value...)})
	}
	return headers
}
