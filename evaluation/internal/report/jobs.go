package report

import "github.com/weirmq/weir/evaluation/internal/result"

const jobFiles = "jobs*.json"

// jobs gives the verdicts on queues of jobs, and then the figures behind them.
func jobs(b *block) {
	runs := b.runs(jobFiles, "", "")
	for _, run := range runs {
		b.jobsGraph(run)
	}
	b.verdicts(runs)
	for _, run := range runs {
		b.table("Acknowledged jobs a second:", run.Table(result.Rate, []string{"jobs-1", "jobs-100", "retries-50k"}))
		for _, table := range result.JobTables {
			b.table(table.Title+":", withHeadings(run.Across("weir-sync", table.Workloads, table.Measures...)))
		}
		b.notes(run, run.Workloads()...)
	}
}
