package result

// What an acknowledged record is meant to survive in a cluster.
const (
	SurvivesNode       = "the loss of a node, but not a power cut of all"
	SurvivesNodeAndCut = "the loss of a node, and a power cut of all"
)

// The names of a cluster's measurements.
const (
	LeaderIdle   = "leader_idle_mb"
	FollowerIdle = "follower_idle_mb"

	// These describe a new node's catch-up.
	Backlog      = "backlog_gb"
	VoterTime    = "voter_s"
	LevelTime    = "level_s"
	RateBefore   = "before_per_second"
	RateDuring   = "during_per_second"
	RateKept     = "kept_share"
	JoinerPeak   = "joiner_mb"
	LeaderPeak   = "leader_mb"
	JoinerGrowth = "joiner_growth"
	LeaderGrowth = "leader_growth"
)

// A Moment is a reading of a cluster that a new node joins.
type Moment struct {
	// Seconds count from the new node's start, so the first are negative.
	Seconds float64 `json:"seconds"`
	// Rate is the producers' since the reading before.
	Rate     float64 `json:"per_second"`
	LeaderMB float64 `json:"leader_mb"`
	JoinerMB float64 `json:"joiner_mb,omitempty"`
}

var (
	// Headline is the workloads at which clusters are compared, and one machine with its past.
	Headline = []string{"1x1", "16x1", "16x100", "keyed-64"}
	// JoinPace and JoinMemory are the measurements of a catch-up, for Run.Details.
	JoinPace   = []string{Backlog, VoterTime, LevelTime, RateBefore, RateDuring, RateKept}
	JoinMemory = []string{JoinerPeak, JoinerGrowth, LeaderPeak, LeaderGrowth}

	join        = []string{"join"}
	idleNodes   = []string{"nodes-idle"}
	natsCluster = []string{"nats3-default"}
	weirBefore  = []string{"weir-before"}
)

// clusterTargets are those of the suite Cluster.
var clusterTargets = []target{
	{"three nodes: ahead of every peer's safest setting", "weir3", Headline, Rate, safest, "", 1, 0},
	{"three nodes: ahead of NATS's default", "weir3", busiest, Rate, natsCluster, "", 1, 0},
	{"a new node catches up: producers keep half their rate", "weir3", join, RateKept, nil, "", 0, 0.5},
	{"a new node catches up: its memory is flat, within a fifth", "weir3", join, JoinerGrowth, nil, "", 0, 1.2},
	{"a new node catches up: the leader's memory is flat, within a fifth", "weir3", join, LeaderGrowth, nil, "", 0, 1.2},
	{"an idle leader's memory: no more than NATS", "weir3", idleNodes, LeaderIdle, natsCluster, "", 1, 0},
	{"an idle follower's memory: no more than NATS", "weir3", idleNodes, FollowerIdle, natsCluster, "", 1, 0},
	{"one machine: no slower than before", "weir-sync", Headline, Rate, weirBefore, "", 1, 0},
	{"one machine: idle memory no larger than before", "weir-sync", process, Idle, weirBefore, "", 1, 0},
	{"one machine: loaded memory no larger than before", "weir-sync", process, Loaded, weirBefore, "", 1, 0},
}
