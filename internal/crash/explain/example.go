package explain

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs/simfs"
)

// DefaultSeed gives an example in which acknowledged records survive, and a torn tail is cut.
const DefaultSeed = 7

// crashAmong is how many of the workload's last events a crash may follow.
const crashAmong = 5

// A plan is the workload that a seed means: a few records for one partition, one after another.
type plan struct {
	mode         int64
	values       [][]byte // one for each record, and each record is a batch
	checkpointed int      // how many records are synced and checkpointed before the others are sent
}

func randomPlan(r *rand.Rand) plan {
	modes := []int64{settings.Sync, settings.Sync, settings.Interval, settings.Fast, settings.Fast}
	p := plan{mode: modes[r.IntN(len(modes))], checkpointed: 1}
	for i := range 3 + r.IntN(2) {
		letter := []byte{'a' + byte(i)}
		p.values = append(p.values, slices.Repeat(letter, 100*(1+r.IntN(6))))
	}
	return p
}

// An example is one crash, and all that was seen of it.
type example struct {
	plan
	seed  uint64
	power bool // the crash is a power cut, and not a kill

	segment string    // the path of the partition's one segment
	whole   []byte    // that file, had there been no crash
	before  []moment  // the workload, up to the crash
	crashed *simfs.FS // what the crash left

	survey   *commitlog.Survey // of the partition, on that disk
	recovery []moment
	served   [][]byte // the values that the new broker serves, by offset
	damage   []commitlog.Damage
}

// runSteadily runs an example in which the broker's timers play no part. They first fire after
// commitlog.UpkeepEvery, and would add a checkpoint to the story. An example takes milliseconds,
// so only a stalled machine needs a second try.
func runSteadily(ctx context.Context, seed uint64) (*example, error) {
	const tries = 10
	for range tries {
		began := time.Now()
		x, err := runExample(ctx, seed)
		if err != nil || time.Since(began) < commitlog.UpkeepEvery {
			return x, err
		}
	}
	return nil, errors.New("this machine is too busy to run the example without the broker's timers firing")
}

// runExample runs the whole workload, and then goes back to one of its moments to crash there.
func runExample(ctx context.Context, seed uint64) (*example, error) {
	r := rand.New(rand.NewPCG(seed, 0))
	x := &example{plan: randomPlan(r), seed: seed, power: r.IntN(5) > 0}
	moments, err := x.runWorkload(ctx)
	if err != nil {
		return nil, err
	}
	x.before = upToCrash(moments, r)
	disk := x.before[len(x.before)-1].disk
	if x.power {
		x.crashed = disk.PowerCut(r.Uint64())
	} else {
		x.crashed = disk.Kill()
	}
	return x, x.runRecovery()
}

// upToCrash chooses the last moment before the crash. Half of the crashes follow
// the last write, since only a write that is not yet synced can be torn.
func upToCrash(moments []moment, r *rand.Rand) []moment {
	if r.IntN(2) == 0 {
		return moments[:len(moments)-r.IntN(crashAmong)]
	}
	for moments[len(moments)-1].op != simfs.Write {
		moments = moments[:len(moments)-1]
	}
	return moments
}

// acknowledged reports whether the producer was told of a record before the crash.
func (x *example) acknowledged(offset int) bool {
	return slices.ContainsFunc(x.before, func(m moment) bool { return m.acknowledged == offset+1 })
}

// sent is how many records were sent before the crash.
func (x *example) sent() (n int) {
	for _, m := range x.before {
		n = max(n, m.sent)
	}
	return n
}

// mustSurvive reports whether promise 1 covers a record. In fast mode, a power cut may take one that was not yet synced.
func (x *example) mustSurvive(offset int) bool {
	if x.mode == settings.Fast && x.power {
		return offset < x.checkpointed
	}
	return x.acknowledged(offset)
}
