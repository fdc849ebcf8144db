package cli

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestParseOrigin(t *testing.T) {
	nine := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	now := nine.Add(2 * time.Hour).In(time.FixedZone("east", 3600))
	at := weir.FromTime(nine)
	checkParser(t, func(s string) (weir.Origin, error) { return parseOrigin(s, now) }, map[string]weir.Origin{
		"start": weir.FromStart(), "beginning": weir.FromStart(), "END": weir.FromEnd(),
		"0": weir.FromOffset(0), "1,500": weir.FromOffset(1500), "-10": weir.FromLast(10),
		"@-2h": at, "@2026-03-01T09:00:00Z": at, "@2026-03-01t09:00:00.000z": at, "@2026-03-01 09:00:00 UTC": at,
		"@2026-03-01 11:00:00+02": at, "@2026-03-01 11:00:00 +0200": at, "@2026-03-01 10:00": at, "@1772355600": at, "@1772355600000": at,
		"@2026-03-01": weir.FromTime(nine.Add(-10 * time.Hour)), "@now": weir.FromTime(now),
	}, map[string]string{
		"": "write start", "-2h": "@-2h", "2026-03-01": "@2026", "--1": "write start",
		"@-2": "needs a unit", "@2h": "write a time", "@20260301": "write a time", "@01/03/2026": "write a time", "@2026-02-30": "write a time",
	})
}
