package crash

import (
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/link"
)

// What a run of forwarding crashes.
const (
	victimSource      = "source"
	victimDestination = "destination"
	victimForwarder   = "forwarder"
)

const (
	forwardGroup  = "uplink"
	forwardPrefix = "site7."
	forwardLives  = 3 // crashes under load, in each run
)

var (
	allVictims    = []string{victimSource, victimDestination, victimForwarder}
	forwardTopics = []string{"readings", "alarms"}
)

// A forwardPlan is all that a seed decides of one run of forwarding.
type forwardPlan struct {
	seed                uint64
	fault, victim       string // both are empty if nothing crashes
	source, destination topicPlan
	uplink              link.Shape
	perSecond           int // records, of all topics together
	records             int // of all topics together; 0 means until the last crash is over
	lives               [forwardLives]forwardLife
}

// A topicPlan is the settings of one broker's topics.
type topicPlan struct {
	partitions   int
	durability   string
	syncInterval time.Duration
}

// A forwardLife is the time before one crash.
type forwardLife struct {
	committed int64         // records that the forwarder must first commit
	jitter    time.Duration // that then passes
}

func randomForwardPlan(seed uint64, fault, victim, durability string) forwardPlan {
	rng := newRand(seed, "forward"+fault+victim+durability)
	p := forwardPlan{seed: seed, fault: fault, victim: victim, perSecond: 1000 + rng.IntN(4000)}
	sourceModes := allModes
	if p.cutsSource() { // every acknowledgement must be one that the source has to keep
		sourceModes = []string{"sync", modeInterval}
	}
	p.source = topicPlan{1 + rng.IntN(4), sourceModes[rng.IntN(len(sourceModes))], 3 * time.Millisecond}
	p.destination = topicPlan{1 + rng.IntN(4), durability, 10 * time.Millisecond}
	if durability == modeFast { // long enough that a cut finds acknowledged records unsynced
		p.destination.syncInterval = 200*time.Millisecond + upTo(rng, 300*time.Millisecond).Truncate(time.Millisecond)
	}
	p.uplink.Delay = upTo(rng, 10*time.Millisecond)
	for i := range p.lives {
		p.lives[i] = forwardLife{committed: 20 + rng.Int64N(400), jitter: upTo(rng, 20*time.Millisecond)}
	}
	return p
}

// cutsSource is true of the forwarder's power cut too: it has no disk, and shares the source's machine.
func (p forwardPlan) cutsSource() bool { return p.fault == faultPower && p.victim != victimDestination }

func (p forwardPlan) cutsDestination() bool {
	return p.fault == faultPower && p.victim == victimDestination
}

func (t topicPlan) settings() []weir.TopicSetting {
	return []weir.TopicSetting{weir.Partitions(t.partitions), weir.Durability(t.durability), weir.SyncInterval(t.syncInterval), weir.SegmentBytes(256 << 10)}
}
