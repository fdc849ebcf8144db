package result

var (
	// JobBatches is the workloads in which workers take one job at a time, and 100.
	JobBatches = []string{"jobs-1", "jobs-100"}

	idleWorkers = []string{"idle-workers"}
	idleSilent  = []string{"idle-silent"}
	longBacklog = []string{"backlog-10M"}
)

// jobTargets are those of the suite Jobs.
var jobTargets = []target{
	{"jobs: ahead of every peer's default", "weir-sync", JobBatches, Rate, defaults, "", 1, 0},
	{"jobs with CommitEachRecord: ahead of every peer's safest setting", "weir-confirm", JobBatches, Rate, safest, "", 1, 0},
	{"1,000 idle workers: no traffic but heartbeats", "weir-sync", idleSilent, Traffic, nil, "", 0, 0},
	{"1,000 idle workers: 1% of a core, heartbeats aside", "weir-sync", idleSilent, CPU, nil, "", 0, 10},
	{"1,000 idle workers: a job starts within twice an ordered consumer's p50", "weir-sync", idleWorkers, P50, weirSync, "idle-ordered", 2, 0},
	{"1,000 idle workers: a job starts within twice an ordered consumer's p99", "weir-sync", idleWorkers, P99, weirSync, "idle-ordered", 2, 0},
	{"a backlog of 10 million: the memory of 10,000, within 10%", "weir-sync", longBacklog, Loaded, weirSync, "backlog-10k", 1.1, 0},
	{"a backlog of 10 million: the time to start of 10,000, within 10%", "weir-sync", longBacklog, Start, weirSync, "backlog-10k", 1.1, 0},
	{"a backlog of 10 million: the rate of 10,000, within 10%", "weir-sync", longBacklog, Rate, weirSync, "backlog-10k", 0.9, 0},
	{"50,000 waiting to be retried: 0.8 of the rate with none", "weir-sync", []string{"retries-50k"}, Rate, weirSync, "jobs-1", 0.8, 0},
}

// JobTables lay out the workloads that Weir runs alone, for Run.Across.
var JobTables = []struct {
	Title               string
	Workloads, Measures []string
}{
	{"Idle members, and a job's time to reach one", []string{"idle-ordered", "idle-workers", "idle-silent"}, []string{P50, P99, CPU, Traffic, Idle}},
	{"A start on a backlog", []string{"backlog-10k", "backlog-10M"}, []string{Start, Rate, Loaded}},
}
