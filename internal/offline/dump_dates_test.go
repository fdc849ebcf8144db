package offline

import (
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

func TestDumpDates(t *testing.T) {
	f := newFixture(t)
	check(datadir.WriteDates(f.disk, dataDir, &datadir.Dates{Behind: true, Logs: map[commitlog.LogID][]commitlog.Dated{
		{Topic: 0xab}: {{From: 0, To: 5, Date: newYear}, {From: 5, To: commitlog.NoLimit, Date: commitlog.UnknownDate}},
	}}))
	const want = "dates:behind dated:00000000000000ab undated:00000000000000ab"
	if got, err := outline(f.disk, filepath.Join(dataDir, datadir.DatesName), false); err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
