package units

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A comma only ever separates thousands. "1,5 GB" is refused, since dropping
// its comma would make it ten times what was meant.
var sizePattern = regexp.MustCompile(`^(\d*\.?\d+|[1-9]\d{0,2}(,\d{3})+(\.\d+)?) *[A-Za-z]*$`)

// ParseSize reads 4096, 10MB, "10 MiB" or 1.5g. Units with an i are powers of
// 1024 and the others powers of 1000.
func ParseSize(s string) (int64, error) {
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

// FormatSize writes a size so that ParseSize reads the same number back.
func FormatSize(n int64) string {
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
