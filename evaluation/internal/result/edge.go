package result

import "fmt"

// EdgeRows name the measurements of evaluation/edge, in the order in which they are shown.
var EdgeRows = []string{"loopback", "link", "memory", "disk", "produce", "read"}

// EdgeFile is the name of the file that holds a row's figures.
func EdgeFile(row string) string { return "edge-" + row + ".json" }

// A Figure is one measurement with a target. Exactly one of AtLeast and AtMost is set.
type Figure struct {
	What   string    `json:"what"`
	Unit   string    `json:"unit"`
	Rounds []float64 `json:"rounds"`
	// If there is a baseline, the target is for the ratio of the two medians.
	Against  string    `json:"against,omitempty"`
	Baseline []float64 `json:"baseline,omitempty"`
	AtLeast  float64   `json:"at_least,omitempty"`
	AtMost   float64   `json:"at_most,omitempty"`
}

// judged is the value that the target is for.
func (f Figure) judged() float64 {
	value := Summarize(f.Rounds).Median
	if len(f.Baseline) > 0 {
		value /= Summarize(f.Baseline).Median
	}
	return value
}

// Met reports whether the figure reaches its target. One with no rounds does not.
func (f Figure) Met() bool {
	switch {
	case len(f.Rounds) == 0:
		return false
	case f.AtMost > 0:
		return f.judged() <= f.AtMost
	default:
		return f.judged() >= f.AtLeast
	}
}

// FigureTable lays figures out, the header first. verdict words a target as met or missed.
func FigureTable(figures []Figure, verdict func(met bool) string) [][]string {
	rows := [][]string{{"what", "measured", "against", "ratio", "target", "verdict"}}
	for _, f := range figures {
		against, ratio := "-", "-"
		target := fmt.Sprintf("at least %.3g", f.AtLeast)
		if f.AtMost > 0 {
			target = fmt.Sprintf("at most %.3g", f.AtMost)
		}
		if len(f.Baseline) > 0 {
			against = fmt.Sprintf("%s: %v", f.Against, Summarize(f.Baseline))
			ratio = Number(f.judged())
		} else {
			target += " " + f.Unit
		}
		rows = append(rows, []string{f.What, fmt.Sprintf("%v %s", Summarize(f.Rounds), f.Unit), against, ratio, target, verdict(f.Met())})
	}
	return rows
}
