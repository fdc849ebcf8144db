package cli

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A comma only ever separates thousands.
var countPattern = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([,_ ]\d{3})+)$`)

// formatSize rounds a size for a listing.
func formatSize(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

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
