package crash

import (
	"slices"
	"strconv"
	"time"
)

// strikesPerRun keeps a run to a few seconds, most of them spent waiting for elections.
const strikesPerRun = 3

// A clusterPlan is all that a seed decides of a cluster's run.
type clusterPlan struct {
	seed         uint64
	durability   string
	compression  string
	journalBytes int
	segmentBytes int64
	capacity     int64 // of the ring
	oldRecords   int   // written before the broker becomes a cluster
	growing      bool  // the first strike does not wait for three voters
	relayed      bool  // clients cannot follow a hint to the leader
	strikes      []clusterStrike
}

// A clusterStrike is one fault, from its beginning to its healing.
type clusterStrike struct {
	fault  string
	victim int           // 0 is the leader, and 1 and 2 are the others
	rush   time.Duration // how long the clients hurry before it, so that it finds requests in flight
	// outlast keeps the fault until the other nodes have acknowledged a record. It lasts for linger after that.
	outlast bool
	linger  time.Duration
	onePeer bool // a partition leaves the victim its link to the third node
	deaf    bool // a one-way partition drops what is sent to the victim, rather than what it sends
}

func randomClusterPlan(seed uint64, faults []string) clusterPlan {
	rng := newRand(seed, "cluster")
	upTo := func(ms int) time.Duration { return time.Duration(rng.IntN(ms*1000)) * time.Microsecond }
	p := clusterPlan{
		seed:         seed,
		durability:   pick(rng, allModes...),
		compression:  pick(rng, "none", "none", "none", "zstd"),
		journalBytes: pick(rng, 2<<10, 8<<10, 256<<10),
		segmentBytes: pick[int64](rng, 4<<10, 16<<10, 256<<10),
		capacity:     pick[int64](rng, 5, 50),
		oldRecords:   pick(rng, 10, 100, 1000),
		growing:      rng.IntN(4) == 0,
		relayed:      rng.IntN(3) == 0,
	}
	for range strikesPerRun {
		p.strikes = append(p.strikes, clusterStrike{
			fault:   pick(rng, faults...),
			victim:  pick(rng, 0, 0, 0, 0, 1, 2),
			rush:    10*time.Millisecond + upTo(50),
			outlast: rng.IntN(4) != 0,
			linger:  upTo(400),
			onePeer: rng.IntN(4) == 0,
			deaf:    rng.IntN(2) == 0,
		})
	}
	// Until it has three voters, a cluster can spare neither a node nor a disk.
	first := &p.strikes[0]
	if p.growing && !slices.Contains([]string{faultWipe, faultTerm}, first.fault) {
		first.outlast = false
	} else {
		p.growing = false
	}
	return p
}

// mustBeWhole reports whether strike i waits for three healthy voters. Most strikes may find a
// node still catching up. But a new or wiped node has no vote yet, so no other can be spared.
func (p clusterPlan) mustBeWhole(i int) bool {
	if i == 0 {
		return !p.growing
	}
	return p.strikes[i].fault == faultWipe || p.strikes[i-1].fault == faultWipe || i == 1 && p.growing
}

func (p clusterPlan) flags() []string {
	return []string{"--journal-bytes", strconv.Itoa(p.journalBytes), "--segment-bytes", strconv.FormatInt(p.segmentBytes, 10),
		"--durability", p.durability, "--compression", p.compression}
}
