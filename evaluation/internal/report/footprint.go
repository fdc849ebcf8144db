package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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

func footprint(b *block) {
	for _, file := range []struct{ name, title string }{{"footprint.json", "Under load, and with much stored:"}, {"soak.json", "Through a long run:"}} {
		for _, w := range recorded[weighed](b, file.name) {
			rows := [][]string{{"what", "measured", "at most", "verdict"}}
			for _, t := range w.Targets {
				rows = append(rows, []string{t.Name, result.Number(t.Got) + " " + t.Unit, fmt.Sprintf("%g %s", t.Limit, t.Unit), verdict(t.Met)})
			}
			b.table(file.title, rows)
			var others []string
			for _, name := range slices.Sorted(maps.Keys(w.Values)) {
				others = append(others, fmt.Sprintf("`%s` %s", name, result.Number(w.Values[name])))
			}
			if others != nil {
				b.say("Also recorded: %s.", strings.Join(others, ", "))
			}
		}
	}
}
