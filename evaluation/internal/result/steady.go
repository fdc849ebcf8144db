package result

var (
	floors       = []string{"floor", "floor-ahead"}
	keyed8And64  = []string{"keyed-8", "keyed-64"}
	keyed64      = []string{"keyed-64"}
	otherSpreads = []string{"keyed-512", "keyed-16x1", "keyed-1x100", "topics-64"}
	keyedProcess = []string{"keyed-process"}
	weirSync     = []string{"weir-sync"}
)

// Long is the workloads that run for twenty times the usual duration.
var Long = []string{"long-1x1", "long-16x100", "long-keyed-64"}

// steadyTargets are those of the suite Steady.
var steadyTargets = []target{
	{"keyed: twice the best peer's safest setting", "weir-sync", []string{"keyed-8", "keyed-64", "long-keyed-64"}, Rate, safest, "", 2, 0},
	{"keyed: ahead of every peer's default", "weir-sync", keyed8And64, Rate, defaults, "", 1, 0},
	{"spread: ahead of every peer's safest setting", "weir-sync", otherSpreads, Rate, safest, "", 1, 0},
	{"Kafka listener: twice Kafka's safest setting", "weir-kafka", keyed64, Rate, []string{"kafka-safest"}, "", 2, 0},
	{"simulated 5 ms disk: 0.8 of the rate over one partition", "slow-sync", keyed64, Rate, []string{"slow-sync"}, "16x100", 0.8, 0},
	{"one partition: 0.9 of the floor", "weir-sync", Grid, Rate, floors, "", 0.9, 0},
	{"one partition: 0.9 of the floor", "weir-sync", []string{"64KiB", "long-1x1", "long-16x100"}, Rate, floors, "", 0.9, 0},
	{"produce and consume together: 0.75 of producing alone", "weir-sync", []string{"together"}, Rate, weirSync, "16x100", 0.75, 0},
	{"lone producer: p99 no worse than any peer's safest setting", "weir-sync", []string{"lone"}, P99, safest, "", 1, 0},
	{"fast: at least 0.5 of the floor without fsync", "weir-fast", []string{"1x1", "1x10", "1x100"}, Rate, []string{"floor-nosync"}, "", 0.5, 0},
	{"fast: ahead of every peer's default", "weir-fast", []string{"1x1"}, Rate, defaults, "", 1, 0},
	{"idle memory: no more than NATS", "weir-sync", keyedProcess, Idle, nats, "", 1, 0},
	{"memory under keyed load: no more than NATS", "weir-sync", keyedProcess, Loaded, nats, "", 1, 0},
	{"start after a power cut, with a full journal: 2 s", "weir-sync", []string{"restart"}, Start, nil, "", 0, 2000},
}
