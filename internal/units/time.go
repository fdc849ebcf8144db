package units

import (
	"strings"
	"time"
)

// ParseZonedTime reads RFC 3339, and the ways in which databases and date(1) bend it.
func ParseZonedTime(s string) (t time.Time, err error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04Z07:00"} {
		if t, err = time.Parse(layout, NormalTime(s)); err == nil {
			break
		}
	}
	return t, err
}

// NormalTime gives a date and a time the punctuation of RFC 3339.
func NormalTime(s string) string {
	s = strings.Replace(strings.ToUpper(strings.TrimSpace(s)), " ", "T", 1)
	return strings.Replace(strings.Replace(s, " UTC", "Z", 1), " ", "", 1)
}
