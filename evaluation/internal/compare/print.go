package compare

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

var absolutePath = regexp.MustCompile(`(^|[\s"'(=])/[^\s"':)]+`)

// withoutPaths is the first line of an error, fit to be published.
func withoutPaths(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return absolutePath.ReplaceAllString(line, "${1}PATH")
}

// say prints progress or help, the loss of which is no reason to stop measuring.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

func printSample(w io.Writer, s result.Sample, err error) {
	line := fmt.Sprintf("%s  round %d  %-15s %-16s %-6s", time.Now().Format(time.TimeOnly), s.Round, s.Workload, s.System, s.Style)
	for _, name := range slices.Sorted(maps.Keys(s.Values)) {
		line += fmt.Sprintf(" %s=%s", name, result.Number(s.Values[name]))
	}
	if err != nil {
		line += " FAILED: " + err.Error()
	}
	say(w, "%s\n", line)
}

// printRun shows the medians, each with half the range of its rounds, and the verdicts.
func printRun(out io.Writer, run *result.Run) error {
	var text strings.Builder
	table := func(title string, rows [][]string) {
		if len(rows) < 2 {
			return
		}
		rows[0][0] = title
		for _, row := range rows {
			text.WriteString(strings.Join(row, "\t") + "\n")
		}
		text.WriteString("\n")
	}
	for _, name := range []string{result.Rate, result.P99, result.Wire, result.Disk} {
		table(name, run.Table(name, run.Workloads()))
	}
	for _, name := range []string{"process", "keyed-process"} {
		table(name, run.Details(name, result.Start, result.Idle, result.Loaded))
	}
	for _, t := range result.JobTables {
		table("weir-sync", run.Across("weir-sync", t.Workloads, t.Measures...))
	}
	table("nodes-idle", run.Details("nodes-idle", result.LeaderIdle, result.FollowerIdle))
	table(join, run.Details(join, result.JoinPace...))
	table(join, run.Details(join, result.JoinMemory...))
	table(restart, run.Details(restart, result.Start, result.Journal))
	table(takeover, run.Details(takeover, result.HeldTime, result.NextTime))
	table(powerCut, run.Details(powerCut, result.Records, result.Lost, result.NoStart))
	rows := [][]string{{"", "workload", "got", "bar", "set by", "got / bar", "verdict"}}
	for _, v := range run.Verdicts {
		rows = append(rows, []string{v.Target, v.Workload, result.Number(v.Got), result.Number(v.Bar), v.Against, v.Ratio(), v.Word()})
	}
	table("target", rows)
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(w, text.String())
	return errors.Join(err, w.Flush())
}
