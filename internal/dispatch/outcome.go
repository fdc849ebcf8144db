package dispatch

import (
	"math/rand/v2"
	"time"
)

// Outcome is how an attempt ended.
type Outcome struct {
	Lease
	Kind  OutcomeKind
	Delay time.Duration // for FailedUntil
	Error string        // for the kinds of failure, and for Outage
}

// OutcomeKind says what happens to the record next.
type OutcomeKind uint8

// The kinds of outcome. A worker may report any kind except Gone.
const (
	Done          OutcomeKind = iota // the record is finished
	FailedOnce                       // it is tried again after the backoff, if it has attempts left
	FailedUntil                      // the same, but after the outcome's delay
	FailedForGood                    // it can never succeed
	Outage                           // the fault is not the record's: the attempt does not count, and the backoff applies
	GivenBack                        // the attempt does not count, and the record is ready at once
	Gone                             // the record has expired or is in a gap, and counts as missed
)

// Answer applies an outcome. It reports false, and changes nothing, if the lease has ended.
func (g *Group) Answer(now Time, o Outcome) bool {
	j := g.leased(o.Lease)
	if j == nil {
		return false
	}
	g.release(j)
	switch o.Kind {
	case Done:
		g.finish(j)
	case GivenBack:
		g.giveBack(now, j)
	case Outage:
		j.Attempts--
		j.Outages++
		j.Error = o.Error
		g.wait(now, j, j.backoff(now))
	case Gone:
		g.miss(j)
	default:
		g.fail(now, j, o)
	}
	return true
}

func (g *Group) fail(now Time, j *job, o Outcome) {
	j.partition.topic.counts.Failures++
	j.Error, j.Solo, j.Outages, j.Losses = o.Error, false, 0, 0
	switch {
	case o.Kind == FailedForGood || j.outOfAttempts():
		g.change(now, j, Failed)
	case o.Kind == FailedUntil:
		g.wait(now, j, o.Delay)
	default:
		g.wait(now, j, j.backoff(now))
	}
}

// promptLosses is how many leases in a row a job may lose and still be ready again at once, when
// attempts have no limit. A job that kills each worker that takes it would otherwise be first in
// line for ever, and no job that ran beside it would finish.
const promptLosses = 3

// lose counts an attempt whose worker never said how it ended. Perhaps the job killed the worker,
// and perhaps a job beside it did. So only a job that ran alone can fail for good this way. Any
// other job gets one more attempt, on a worker of its own.
func (g *Group) lose(now Time, j *job, why string) {
	t := j.partition.topic
	t.counts.Failures++
	j.Error, j.Outages = why, 0
	j.Losses++
	switch {
	case j.outOfAttempts() && j.Alone:
		j.Solo = false
		g.change(now, j, Failed)
	case t.settings.Attempts == 0 && j.Losses > promptLosses:
		g.wait(now, j, backoff(t.settings, j.Losses-promptLosses, j.seed(now)))
	default:
		j.Solo, j.resumed = j.outOfAttempts(), true
		g.wait(now, j, 0)
	}
}

// giveBack undoes a lease, as if it had never been given.
func (g *Group) giveBack(now Time, j *job) {
	j.Attempts--
	j.resumed = true
	j.Due = now
	g.change(now, j, j.stateWhenGivenBack())
}

func (j Job) stateWhenGivenBack() State {
	if j.Attempts == 0 && j.Outages == 0 {
		return Fresh
	}
	return Waiting
}

// miss finishes a job whose record can no longer be read.
func (g *Group) miss(j *job) {
	j.partition.missed++
	g.finish(j)
	g.log(j.partition.position(EntryPosition))
}

func (g *Group) wait(now Time, j *job, delay time.Duration) {
	j.Due = now + delay
	g.change(now, j, Waiting)
}

func (j *job) outOfAttempts() bool {
	limit := j.partition.topic.settings.Attempts
	return limit > 0 && j.Attempts >= limit
}

func (j *job) backoff(now Time) time.Duration {
	return backoff(j.partition.topic.settings, j.Attempts+j.Outages, j.seed(now))
}

// seed returns the source of a job's jitter. It differs between jobs, and is the same for the same events.
func (j *job) seed(now Time) *rand.PCG {
	return rand.NewPCG(uint64(now), uint64(j.offset)<<16^uint64(j.partition.index))
}

// backoff is the pause after the nth failure in a row. It doubles from the first backoff up to
// the longest. It varies at random by up to a fifth, within those two bounds, so that jobs that
// failed together drift apart.
func backoff(s Settings, n uint32, jitter *rand.PCG) time.Duration {
	d := s.FirstBackoff
	for ; n > 1 && d < s.MaxBackoff; n-- {
		d = min(2*d, s.MaxBackoff)
	}
	least, most := max(d-d/5, s.FirstBackoff), min(d+d/5, s.MaxBackoff)
	return least + time.Duration(jitter.Uint64()%uint64(most-least+1))
}
