package crash

import (
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/jobsim"
	"github.com/weirmq/weir/internal/crash/proc"
	"github.com/weirmq/weir/internal/crash/sim"
)

// Report is what `weir-crash --format json` prints. What was not run is left out.
type Report struct {
	Seed       uint64         `json:"seed"`
	Parallel   int            `json:"parallel"`
	Seconds    float64        `json:"seconds"`
	Filesystem string         `json:"filesystem,omitempty"` // of the power cuts
	Skipped    []string       `json:"skipped,omitempty"`
	Failures   []Failure      `json:"failures"`
	Crashes    []Crashes      `json:"crashes,omitempty"`
	Loss       []Loss         `json:"loss,omitempty"`
	Sim        *sim.Result    `json:"sim,omitempty"`
	Jobs       []JobCrashes   `json:"jobs,omitempty"`
	JobSim     *jobsim.Result `json:"job_sim,omitempty"`
	Duplicates *Duplicates    `json:"duplicates,omitempty"`
	Rebalance  *Rebalance     `json:"rebalance,omitempty"`
	Crowd      *Crowd         `json:"crowd,omitempty"`
}

// Failure is a run in which a promise was broken.
type Failure struct {
	Fault      string   `json:"fault"`
	Durability string   `json:"durability,omitempty"`
	Seed       uint64   `json:"seed"`
	Problems   []string `json:"problems"`
	Again      string   `json:"again"`             // the command that repeats it
	Explain    string   `json:"explain,omitempty"` // of a simulation: the command that tells its story
	Data       string   `json:"data"`              // where its files were kept
}

// Crashes sums up the runs of one mode under one fault.
type Crashes struct {
	Fault            string             `json:"fault"`
	Durability       string             `json:"durability"`
	Runs             int                `json:"runs"`
	Crashes          int                `json:"crashes"`
	PowerCuts        int                `json:"power_cuts"`        // of the crashes; a run under power cuts has some kills too
	JournalTurnovers int                `json:"journal_turnovers"` // runs in which the journal was seen to fill a file and drop it
	StartupCrashes   int                `json:"startup_crashes"`   // those that came before the broker was ready
	ConsumerKills    int                `json:"consumer_kills"`
	Acknowledged     int                `json:"acknowledged"`
	Lost             int                `json:"lost"`        // allowed only in fast mode under a power cut
	Duplicated       int                `json:"duplicated"`  // stored twice by a producer's retry
	Redelivered      int                `json:"redelivered"` // handled twice by the group
	RunsWithLoss     int                `json:"runs_with_loss"`
	BrokenRuns       int                `json:"broken_runs"`
	Violations       map[check.Kind]int `json:"violations"`
	RecoveryMs       Spread             `json:"recovery_ms"` // from starting the process to "ready"
	Each             []Run              `json:"each"`
}

// Run is one run, in brief.
type Run struct {
	Seed         uint64  `json:"seed"`
	Crashes      int     `json:"crashes"`
	Acknowledged int     `json:"acknowledged"`
	Lost         int     `json:"lost"`
	LossMs       float64 `json:"loss_ms,omitempty"`
}

// Loss is what a power cut takes from a steady load in fast mode.
type Loss struct {
	SyncIntervalMs   float64 `json:"sync_interval_ms"`
	Runs             int     `json:"runs"`
	RecordsPerSecond int     `json:"records_per_second"`
	Records          Spread  `json:"records"`
	Ms               Spread  `json:"ms"` // from the acknowledgement of the first lost record to the cut
	Each             []Run   `json:"each"`
}

// Duplicates is what killing a consumer costs under each commit strategy.
type Duplicates struct {
	Partitions       int        `json:"partitions"`
	RecordsPerSecond int        `json:"records_per_second"` // the lowest that any strategy was given
	Batch            int        `json:"batch"`              // records arrive this many at a time
	HandlerMs        float64    `json:"handler_ms"`
	TimerMs          float64    `json:"timer_ms"`
	MeanLifeMs       float64    `json:"mean_life_ms"` // of a consumer, from its first record to its kill
	Strategies       []Strategy `json:"strategies"`
}

// Strategy is one row of Duplicates.
type Strategy struct {
	Strategy          proc.Strategy `json:"strategy"`
	Kills             int           `json:"kills"`
	Records           int           `json:"records"`
	Duplicates        int           `json:"duplicates"`
	Per10000          float64       `json:"per_10000"`
	WorstPerPartition int           `json:"worst_per_partition"` // repeated after one kill
	Missed            int           `json:"missed"`
	// Records a second through a backlog, with a handler that costs nothing and with one that costs HandlerMs.
	DrainPerSecond            int `json:"drain_per_second"`
	DrainWithHandlerPerSecond int `json:"drain_with_handler_per_second"`
}

// Rebalance is how a group takes the coming and going of a member.
type Rebalance struct {
	Partitions       int      `json:"partitions"`
	Members          int      `json:"members"`
	RecordsPerSecond int      `json:"records_per_second"`
	SessionMs        float64  `json:"session_ms"`
	PauseThresholdMs float64  `json:"pause_threshold_ms"`
	Events           []Event  `json:"events"`
	Missed           int      `json:"missed"`
	Series           []Series `json:"series"`
}

// Event is one row of Rebalance. The event "none" shows what the machine's own noise looks like.
type Event struct {
	Event          string `json:"event"`
	Runs           int    `json:"runs"`
	ResumeMs       Spread `json:"resume_ms"`       // until every moved partition's new owner has handled a record
	PeakLag        Spread `json:"peak_lag"`        // records acknowledged and not yet handled
	UnmovedGapMs   Spread `json:"unmoved_gap_ms"`  // the longest silence of a partition that stayed
	UnmovedPaused  int    `json:"unmoved_paused"`  // runs in which that passed the threshold
	UnmovedStarved int    `json:"unmoved_starved"` // those of them in which the producer had stalled for about as long
	Duplicates     int    `json:"duplicates"`
}

// Series is a group's lag through one event, which happens at 0 ms.
type Series struct {
	Event  string  `json:"event"`
	FromMs float64 `json:"from_ms"`
	StepMs float64 `json:"step_ms"`
	Lag    []int   `json:"lag"`
}

// Crowd is how a group takes many members that join at once.
type Crowd struct {
	Members    int     `json:"members"`
	Partitions int     `json:"partitions"`
	SettleMs   float64 `json:"settle_ms"`
	StillMs    float64 `json:"still_ms"` // how long it was then watched
	MovesAfter int     `json:"moves_after"`
}

// Spread is the median, 99th percentile and maximum of a sample, by nearest rank.
type Spread struct {
	P50   float64 `json:"p50"`
	P99   float64 `json:"p99"`
	Worst float64 `json:"worst"`
}

func spreadOf(sample []float64) Spread {
	if len(sample) == 0 {
		return Spread{}
	}
	sorted := slices.Sorted(slices.Values(sample))
	rank := func(percent int) float64 { return sorted[(len(sorted)*percent+99)/100-1] }
	return Spread{rank(50), rank(99), rank(100)}
}

// ms gives a duration in milliseconds, to a tenth.
func ms(d time.Duration) float64 { return math.Round(d.Seconds()*1e4) / 10 }
