// Package report fills in the generated blocks of a Markdown page, and draws its
// graphs. The prose around them is left alone, and holds no measured figure.
package report

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// blocks are by the name that the page gives. One that writes nothing has nothing recorded.
var blocks = map[string]func(*block){
	"modes":          modes,
	"crashes":        crashes,
	"power-cuts":     powerCuts,
	"simulation":     simulation,
	"job-crashes":    jobCrashes,
	"kafka-cuts":     kafkaCuts,
	"duplicates":     duplicates,
	"rebalance":      rebalance,
	"peers":          peers,
	"peer-cuts":      peerCuts,
	"takeover":       takeover,
	"grid":           grid,
	"shapes":         shapes,
	"consume":        consume,
	"resources":      resources,
	"footprint":      footprint,
	"steady":         steady,
	"jobs":           jobs,
	"edge":           edge,
	"forwarding":     forwardCrashes,
	"flaky-link":     flakyLink,
	"three-crashes":  clusterCrashes,
	"three-sim":      clusterSimulation,
	"three-failover": clusterFailover,
	"three-targets":  clusterTargets,
	"three-speed":    clusterSpeed,
	"three-join":     clusterJoin,
	"three-memory":   clusterMemory,
	"three-cost":     clusterCost,
	"targets":        targets,
	"losses":         losses,
	"systems":        systems,
}

var (
	opening = regexp.MustCompile(`(?m)^<!-- generated: ([\w-]+) -->\r?$`)
	closing = regexp.MustCompile(`(?m)^<!-- end -->\r?$`)
)

// Draw rewrites a page from the results, and names the blocks that have none. After an error the page is unchanged.
func Draw(results, page string) (empty []string, _ error) {
	data, err := os.ReadFile(page)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(results); err != nil {
		return nil, err
	}
	var out strings.Builder
	rest := string(data)
	for at := opening.FindStringSubmatchIndex(rest); at != nil; at = opening.FindStringSubmatchIndex(rest) {
		name, after := rest[at[2]:at[3]], rest[at[1]:]
		end := closing.FindStringIndex(after)
		if end == nil || opening.MatchString(after[:end[0]]) {
			return nil, fmt.Errorf("%s: the block %s has no <!-- end -->", page, name)
		}
		if blocks[name] == nil {
			return nil, fmt.Errorf("%s: no block is named %s", page, name)
		}
		b := &block{results: results, pageDir: filepath.Dir(page)}
		blocks[name](b)
		if b.err != nil {
			return nil, fmt.Errorf("%s: %w", name, b.err)
		}
		if b.text.Len() == 0 {
			empty = append(empty, name)
			b.say("*Not measured yet.*")
		}
		b.cite()
		out.WriteString(rest[:at[1]] + "\n\n" + b.text.String())
		rest = after[end[0]:]
	}
	return empty, os.WriteFile(page, []byte(out.String()+rest), 0o644)
}

// block is one generated stretch of the page. It ends with the source of all that was read for it.
type block struct {
	results, pageDir string
	text             strings.Builder
	sources          []source
	err              error
}

type source struct {
	file string
	result.Provenance
}

func (b *block) fail(err error) { b.err = errors.Join(b.err, err) }

// say adds a paragraph.
func (b *block) say(format string, args ...any) { fmt.Fprintf(&b.text, format+"\n\n", args...) }

// table adds rows, of which the first is the header, if there are any more.
func (b *block) table(title string, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	if title != "" {
		b.say("%s", title)
	}
	for i, row := range rows {
		for _, cell := range row {
			b.text.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		b.text.WriteString("|\n")
		if i == 0 {
			b.text.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	b.text.WriteString("\n")
}

func (b *block) use(file string, p result.Provenance) {
	if p.Command == "" || p.Commit == "" || p.Hardware == "" {
		b.fail(fmt.Errorf("%s lacks its command, commit or hardware: make it with `compare record`", file))
	}
	if s := (source{file, p}); !slices.Contains(b.sources, s) {
		b.sources = append(b.sources, s)
	}
}

// cite folds the list away if it is long.
func (b *block) cite() {
	var lines []string
	for _, s := range b.sources {
		lines = append(lines, fmt.Sprintf("[%s](../evaluation/results/%[1]s): `%s`, at commit %s on %s; %s.", s.file, s.Command, s.Commit, s.Date, s.Hardware))
	}
	switch {
	case len(lines) > 3:
		b.say("<details><summary>Commands, commits and hardware</summary>\n\n- %s\n\n</details>", strings.Join(lines, "\n- "))
	case len(lines) > 0:
		b.say("<sub>%s</sub>", strings.Join(lines, "<br>\n"))
	}
}

// load reads the files that match a pattern, and gives their names too.
func load[T any](b *block, pattern string) (values []*T, files []string) {
	entries, err := os.ReadDir(b.results)
	b.fail(err)
	for _, entry := range entries {
		if ok, _ := filepath.Match(pattern, entry.Name()); ok { // the patterns are constants
			v := new(T)
			b.fail(result.Read(filepath.Join(b.results, entry.Name()), v))
			values, files = append(values, v), append(files, entry.Name())
		}
	}
	return values, files
}

// recorded gives other programs' results, and cites them.
func recorded[T any](b *block, pattern string) (results []T) {
	values, files := load[result.Recorded[T]](b, pattern)
	for i, v := range values {
		b.use(files[i], v.Provenance)
		results = append(results, v.Result)
	}
	return results
}

// runs gives the comparison's runs in which a workload was tried, or all of them, and cites those.
func (b *block) runs(pattern, system, workload string) (kept []*result.Run) {
	runs, files := load[result.Run](b, pattern)
	for i, run := range runs {
		if slices.ContainsFunc(run.Samples, func(s result.Sample) bool {
			return (system == "" || s.System == system) && (workload == "" || s.Workload == workload)
		}) {
			b.use(files[i], run.Provenance)
			kept = append(kept, run)
		}
	}
	return kept
}

// count writes a whole number in full, with commas.
func count[N int | float64](n N) string { return humanize.Comma(int64(n)) }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**MISSED**"
}
