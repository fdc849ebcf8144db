package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/units"
)

// backoffRange is the pause after a record's first failure, and the most that it doubles to.
type backoffRange struct{ first, most time.Duration }

// backoffValue is a flag that takes FIRST,MOST, as in 1s,10m. Its default is *target.
func backoffValue(target *backoffRange) pflag.Value {
	return parsedValue[backoffRange]{target, "first,most", parseBackoff, backoffRange.String}
}

func (b backoffRange) String() string {
	return units.FormatDuration(b.first) + "," + units.FormatDuration(b.most)
}

func parseBackoff(s string) (b backoffRange, err error) {
	first, most, ok := strings.Cut(s, ",")
	if !ok {
		return b, errors.New("write the first pause and the longest, as in 1s,10m")
	}
	if b.first, err = units.ParseDuration(first); err != nil {
		return b, err
	}
	if b.most, err = units.ParseDuration(most); err != nil {
		return b, err
	}
	if b.first < time.Millisecond || b.most < b.first || b.most > limits.MaxDelay {
		return b, errors.New("the pauses must be from 1ms to 10 years, and the first no longer than the second")
	}
	return b, nil
}
