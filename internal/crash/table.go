package crash

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// tables lays a report out for a person.
type tables struct{ *tabwriter.Writer }

func (r *Report) writeTables(w io.Writer) error {
	var text strings.Builder
	t := tables{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	t.crashes(r.Crashes)
	t.loss(r.Loss)
	if s := r.Sim; s != nil {
		t.begin("Simulated disk", "WORKLOADS", "CRASH STATES", "FAILED OPERATIONS", "LASTING FAULTS", "ACKNOWLEDGED", "LOST", "DUPLICATED", "FAILURES")
		t.row(s.Workloads, s.States, s.FailedOperations, s.Shortages+s.Harms, s.Acknowledged, s.Violations.Lost, s.Violations.Duplicated, len(s.Failures))
	}
	t.jobs(r.Jobs, r.JobSim)
	t.duplicates(r.Duplicates)
	t.rebalance(r.Rebalance)
	if c := r.Crowd; c != nil {
		t.begin("Members that join at once", "MEMBERS", "PARTITIONS", "SETTLED MS", "THEN WATCHED MS", "MOVES")
		t.row(c.Members, c.Partitions, c.SettleMs, c.StillMs, c.MovesAfter)
	}
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (t tables) begin(title string, columns ...any) {
	_, _ = fmt.Fprintf(t, "\n%s\n", title)
	t.row(columns...)
}

func (t tables) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch c := cell.(type) {
		case int:
			texts[i] = humanize.Comma(int64(c))
		case Spread:
			texts[i] = fmt.Sprintf("%g / %g / %g", c.P50, c.P99, c.Worst)
		default:
			texts[i] = fmt.Sprint(c)
		}
	}
	_, _ = fmt.Fprintln(t, strings.Join(texts, "\t"))
}

func (t tables) crashes(rows []Crashes) {
	if len(rows) == 0 {
		return
	}
	t.begin("Crashes of the broker (only fast mode may lose, and only to a power cut; times are median / p99 / worst)",
		"FAULT", "MODE", "RUNS", "CRASHES", "ACKNOWLEDGED", "LOST", "DUPLICATED", "RECOVERY MS", "BROKEN RUNS")
	for _, c := range rows {
		t.row(c.Fault, c.Durability, c.Runs, c.Crashes, c.Acknowledged, c.Lost, c.Duplicated, c.RecoveryMs, c.BrokenRuns)
	}
}

func (t tables) loss(rows []Loss) {
	if len(rows) == 0 {
		return
	}
	t.begin("What a power cut takes in fast mode (median / p99 / worst)", "SYNC INTERVAL MS", "RUNS", "RECORDS/S", "RECORDS LOST", "MS LOST")
	for _, l := range rows {
		t.row(l.SyncIntervalMs, l.Runs, l.RecordsPerSecond, l.Records, l.Ms)
	}
}

func (t tables) duplicates(d *Duplicates) {
	if d == nil {
		return
	}
	t.begin(fmt.Sprintf("A consumer killed every %g ms (%d records/s in batches of %d, %g ms handler, %g ms timer)",
		d.MeanLifeMs, d.RecordsPerSecond, d.Batch, d.HandlerMs, d.TimerMs),
		"COMMIT BY", "KILLS", "RECORDS", "MISSED", "DUPLICATES", "PER 10,000", "WORST PARTITION", "DRAIN/S", "WITH HANDLER")
	for _, s := range d.Strategies {
		t.row(s.Strategy, s.Kills, s.Records, s.Missed, s.Duplicates, s.Per10000, s.WorstPerPartition, s.DrainPerSecond, s.DrainWithHandlerPerSecond)
	}
}

func (t tables) rebalance(r *Rebalance) {
	if r == nil {
		return
	}
	t.begin(fmt.Sprintf("Rebalancing (%d members, %d partitions, %d records/s, %g ms session; median / p99 / worst)",
		r.Members, r.Partitions, r.RecordsPerSecond, r.SessionMs),
		"EVENT", "RUNS", "RESUME MS", "PEAK LAG", "UNMOVED GAP MS", "PAUSED", "WITH THE PRODUCER", "DUPLICATES")
	for _, e := range r.Events {
		t.row(e.Event, e.Runs, e.ResumeMs, e.PeakLag, e.UnmovedGapMs, e.UnmovedPaused, e.UnmovedStarved, e.Duplicates)
	}
}
