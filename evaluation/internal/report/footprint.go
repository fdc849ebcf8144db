package report

import (
	"fmt"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// weighed is what evaluation/footprint records.
type weighed struct {
	Targets []struct {
		Name, Unit string
		Got, Limit float64
		Met        bool
	}
	Values map[string]float64
}

// unjudged are the values that have no target and are worth showing.
var unjudged = []struct{ key, what, unit string }{
	{"scraped_mb", "memory, idle after 200 scrapes of /metrics", "MB"},
	{"stalled_other_client_p99_ms", "another client's p99 beside the stalled consumers", "ms"},
	{"wide_peak_mb", "peak memory with 1,000 partitions", "MB"},
	{"wide_start_ms", "start after a kill, 1,000 partitions", "ms"},
	{"minutes", "length", "minutes"},
	{"records", "produced", "records"},
	{"members", "came and went", "members"},
	{"vanished", "vanished", "clients"},
	{"topics_made_and_deleted", "made and deleted", "topics"},
}

func footprint(b *block) {
	for _, file := range []struct{ name, title string }{{"footprint.json", "Under load, and with much stored:"}, {"soak.json", "Through a long run:"}} {
		for _, w := range recorded[weighed](b, file.name) {
			rows := [][]string{{"what", "measured", "at most", "verdict"}}
			for _, t := range w.Targets {
				rows = append(rows, []string{t.Name, result.Number(t.Got) + " " + t.Unit, fmt.Sprintf("%g %s", t.Limit, t.Unit), verdict(t.Met)})
			}
			for _, other := range unjudged {
				if v, ok := w.Values[other.key]; ok {
					rows = append(rows, []string{other.what, result.Number(v) + " " + other.unit, "-", "-"})
				}
			}
			b.table(file.title, rows)
		}
	}
}
