package crash

import (
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A plan is every choice of one run, drawn from its seed. The same seed gives
// the same workload and faults; the timing of real processes still differs.
type plan struct {
	seed              uint64
	fault, durability string
	filesystem        string // under a power cut; empty for the default
	promises          check.Promises
	syncInterval      time.Duration
	segmentBytes      int64
	journalBytes      int64 // zero for the default
	compressed        bool  // the topic has compression, and the values can shrink

	producers int
	window    int  // batches in flight for each
	batch     span // records in a batch
	value     span // bytes in a value
	keyed     bool

	members int
	commit  proc.Strategy

	lives []life
}

// A life is the broker's time between a start and a crash. Its length is
// counted in batches, so that a slow machine does the same work as a fast one.
type life struct {
	warmUp     int           // batches after which to wait until the group is consuming
	probe      bool          // then check that fast mode syncs at its interval
	turnOver   bool          // then go on until the journal has dropped a file
	compress   bool          // then go on until a segment is being compressed
	rest       time.Duration // of silence after that
	batches    int           // the crash follows the last of these, while it is in flight
	pace       time.Duration // between them; zero for flat out
	jitter     time.Duration // from the last to the crash
	purgeAt    int           // begin a purge before this batch, counted from 1; zero for never
	killMember int           // kill a consumer before this batch; negative for never
	cut        bool          // the crash is a power cut
	restarts   []float64     // crash again after each of these fractions of a start-up
}

type span struct{ least, most int }

func (s span) draw(rng *rand.Rand) int { return s.least + rng.IntN(s.most-s.least+1) }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// newRand gives each use of a seed its own sequence.
func newRand(seed uint64, use string) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(use)))))
}

func upTo(rng *rand.Rand, d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) }

// randomPlan varies all that it can.
func randomPlan(seed uint64, fault, durability string) plan {
	rng := newRand(seed, fault+durability)
	p := plan{
		seed: seed, fault: fault, durability: durability,
		promises:     check.Promises{Partitions: pick(rng, 1, 1, 2, 3, 8), LosesUnsynced: fault == faultPower && durability == modeFast},
		syncInterval: pick[time.Duration](rng, 1, 2, 5, 10) * time.Millisecond,
		segmentBytes: pick[int64](rng, 4<<10, 16<<10, 128<<10, 1<<20, 64<<20),
		producers:    span{1, 4}.draw(rng),
		window:       pick(rng, 1, 1, 3, 8),
		batch:        span{1, pick(rng, 1, 10, 100)},
		value:        span{8, pick(rng, 16, 200, 2000, 40_000)},
		keyed:        rng.IntN(2) == 0,
		members:      pick(rng, 1, 1, 2),
		commit:       pick(rng, proc.EachRecord, proc.EachRecord, proc.EachBatch, proc.OnTimer),
	}
	p.journalBytes = pick[int64](rng, 1<<10, 4<<10)
	if rng.IntN(2) == 0 { // keyed load over dozens of partitions, most of which goes through the journal
		p.promises.Partitions, p.keyed = pick(rng, 24, 36, 64), true
		p.batch.most = pick(rng, 10, 100)
		p.journalBytes = pick[int64](rng, 4<<10, 16<<10, 64<<10)
	}
	p.batch.most = min(p.batch.most, 80_000/p.value.most)
	if p.commit == proc.EachRecord { // each record will cost an fsync, which only other partitions share
		p.batch.most = min(p.batch.most, max(4, p.promises.Partitions/2))
	}
	switch rng.IntN(16) {
	case 0, 1, 2:
		p.promises.Capacity = int64(span{1, 10 * p.batch.most}.draw(rng))
	case 3, 4:
		p.segmentBytes = 4 << 10
		p.promises.RetentionBytes = int64(p.promises.Partitions) * 16 << 10
	case 5:
		p.segmentBytes = 4 << 10
		p.promises.Retention = pick[time.Duration](rng, 20, 100) * time.Millisecond
	}
	p.lives = make([]life, span{1, 3}.draw(rng))
	for i := range p.lives {
		// Some cuts follow a kill, which leaves data that looks safe in the page cache.
		p.lives[i] = randomLife(rng, fault == faultPower && (i == len(p.lives)-1 || rng.IntN(4) > 0))
	}
	p.lives[rng.IntN(len(p.lives))].turnOver = true
	if p.promises.Retention > 0 {
		p.lives[0].lengthen(rng)
	}
	p.lives[len(p.lives)-1].probe = durability == modeFast
	p.promises.SegmentBytes = p.segmentBytes
	if p.promises.RetentionBytes > 0 && p.promises.Partitions <= 8 {
		p.pressOnCap(rng)
	}
	if p.promises.Capacity == 0 && p.promises.RetentionBytes == 0 && p.promises.Retention == 0 {
		p.addDayTwo(rng)
	}
	return p
}

// addDayTwo gives some plans a crash during compression, and some a purge.
func (p *plan) addDayTwo(rng *rand.Rand) {
	if p.promises.Partitions <= 8 && rng.IntN(3) == 0 {
		p.compressed, p.segmentBytes = true, 4<<10
		p.batch, p.value = span{1, 4}, span{100, 2000}
		p.promises.SegmentBytes = p.segmentBytes
		l := &p.lives[rng.IntN(len(p.lives))]
		l.compress, l.batches, l.killMember, l.rest, l.pace = true, span{1, 3}.draw(rng), -1, 0, 0
	}
	if rng.IntN(4) == 0 {
		l := &p.lives[rng.IntN(len(p.lives))]
		l.purgeAt = span{1, l.batches}.draw(rng)
	}
}

// pressOnCap sends more than the cap before the first crash. Most such plans keep their
// batches small beside the cap, so that the checker can tell what had to be removed.
func (p *plan) pressOnCap(rng *rand.Rand) {
	if rng.IntN(4) > 0 {
		p.window, p.batch, p.value = 1, span{1, 4}, span{8, 1000}
	}
	meanBatch := (p.batch.least + p.batch.most) * (p.value.least + p.value.most) / 4
	p.lives[0].warmUp += min(200, int(p.promises.RetentionBytes*3/2)/meanBatch)
}

func randomLife(rng *rand.Rand, cut bool) life {
	l := life{
		warmUp:  span{1, 3}.draw(rng),
		batches: span{1, 20}.draw(rng),
		pace:    pick(rng, 0, 0, time.Millisecond),
		jitter:  pick(rng, 0, upTo(rng, 500*time.Microsecond), upTo(rng, 3*time.Millisecond)),
		cut:     cut,
	}
	l.killMember = pick(rng, -1, rng.IntN(l.batches))
	if rng.IntN(25) == 0 {
		l.lengthen(rng)
	}
	for range pick(rng, 0, 0, 0, 0, 1, 2) {
		l.restarts = append(l.restarts, 0.5+rng.Float64()/2)
	}
	return l
}

// lengthen makes a life end during or after what the broker does once a
// second: checkpoints, and retention by age.
func (l *life) lengthen(rng *rand.Rand) {
	length := 950*time.Millisecond + upTo(rng, 150*time.Millisecond)
	l.rest, l.pace = length, 0
	if rng.IntN(2) == 0 {
		l.rest, l.pace = 0, length/time.Duration(max(1, l.batches-1))
	}
}

// The load under which fast mode's loss is measured: 10,000 records a second.
const (
	steadyBatch = 10
	steadyPace  = time.Millisecond
)

// steadyPlan cuts the power once under a steady load in fast mode, at a moment
// spread evenly over the sync interval.
func steadyPlan(seed uint64, interval time.Duration) plan {
	length := 50*time.Millisecond + interval + upTo(newRand(seed, interval.String()), interval)
	return plan{
		seed: seed, fault: faultPower, durability: modeFast,
		promises:     check.Promises{Partitions: 1, LosesUnsynced: true},
		syncInterval: interval, segmentBytes: 64 << 20,
		producers: 1, window: 8, batch: span{steadyBatch, steadyBatch}, value: span{100, 100},
		members: 1, commit: proc.EachBatch,
		lives: []life{{batches: int(length / steadyPace), pace: steadyPace, jitter: length % steadyPace, killMember: -1, cut: true}},
	}
}

func (p plan) topicSettings() []weir.TopicSetting {
	compression := "none"
	if p.compressed {
		compression = "zstd"
	}
	return []weir.TopicSetting{
		weir.Partitions(p.promises.Partitions), weir.Durability(p.durability), weir.SyncInterval(p.syncInterval),
		weir.SegmentBytes(p.segmentBytes), weir.Capacity(p.promises.Capacity), weir.Compression(compression),
		weir.Retention(p.promises.Retention), weir.RetentionBytes(p.promises.RetentionBytes),
	}
}
