package crash

import (
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/jobcheck"
)

const (
	jobTopic  = "jobs"
	deadTopic = "jobs.dead"
	jobGroup  = "workers"

	jobLives = 5 // crashes under load, in each run
)

// A jobPlan is all that a seed decides of one run of a job queue.
type jobPlan struct {
	seed              uint64
	fault, durability string
	rules             jobcheck.Rules
	settings          jobcheck.Settings
	keys              int  // among the jobs that have one
	dropFinished      bool // the topic's setting
	ballast           bool // a second group fills __queues, so that it takes snapshots
	lives             [jobLives]jobLife
}

// A jobLife is one broker's time under load, and its crash.
type jobLife struct {
	least     time.Duration // that it lasts
	confirmed int           // acknowledgements that it then waits for
	snapshot  bool          // it then waits until __queues begins a snapshot
	jitter    time.Duration // before the crash
	restart   float64       // if not 0, the next start is crashed too, after this part of a start's time
}

func randomJobPlan(seed uint64, fault, durability string) jobPlan {
	r := newRand(seed, "jobs")
	p := jobPlan{
		seed: seed, fault: fault, durability: durability,
		rules:    jobcheck.Rules{Partitions: 1 + r.IntN(4), Fast: durability == modeFast, MaxPending: []int{16, 125_000, 125_000}[r.IntN(3)]},
		settings: jobcheck.Settings{Attempts: 2 + r.IntN(2), DeadLetter: deadTopic},
		keys:     2 + r.IntN(12), dropFinished: r.IntN(2) == 0,
	}
	p.ballast = p.rules.MaxPending > ballastRecords && r.IntN(4) == 0
	for i := range p.lives {
		l := &p.lives[i]
		l.confirmed, l.jitter = 3+r.IntN(25), time.Duration(r.Int64N(int64(3*time.Millisecond)))
		if r.IntN(5) == 0 {
			l.restart = 0.3 + r.Float64()
		}
	}
	p.lives[r.IntN(jobLives)].snapshot = p.ballast
	if p.dropFinished && !p.ballast && r.IntN(3) == 0 { // the broker drops them once a second
		p.lives[r.IntN(jobLives)].least = time.Second
	}
	return p
}

func (p jobPlan) topicSettings() []weir.TopicSetting {
	return []weir.TopicSetting{
		weir.Partitions(p.rules.Partitions), weir.Durability(p.durability), weir.SyncInterval(3 * time.Millisecond),
		weir.SegmentBytes(8 << 10), weir.DropFinished(p.dropFinished),
	}
}

// A fate is what a worker does with one attempt.
type fate int

const (
	succeeds fate = iota
	fails
	failsUntil
	failsForGood
	meetsOutage
	killsWorker
)

// fateOf makes about one job in five fail at least once, and one in 64 kill every worker that runs it.
func fateOf(id, attempt int) fate {
	switch kind := id % 32; {
	case id%64 == 16:
		return killsWorker
	case kind == 5:
		return failsForGood
	case kind == 10, kind%8 == 3 && attempt == 1:
		return fails
	case kind == 20 && attempt == 1:
		return failsUntil
	case kind == 25 && rand.IntN(2) == 0:
		return meetsOutage
	}
	return succeeds
}

func (f fate) outcome() jobcheck.Outcome {
	switch f {
	case succeeds:
		return jobcheck.Done
	case failsForGood:
		return jobcheck.Permanent
	case meetsOutage:
		return jobcheck.GivenBack
	default:
		return jobcheck.Failed
	}
}
