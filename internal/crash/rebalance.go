package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/crash/proc"
)

// What can happen to a group.
const (
	eventNone   = "none"
	eventKill   = "kill"
	eventFreeze = "freeze"
	eventLeave  = "leave"
	eventJoin   = "join"
)

const (
	groupSize      = 3
	session        = time.Second
	pauseThreshold = 100 * time.Millisecond
	aftermath      = 50 * time.Millisecond // watched once a group has settled
	seriesBefore   = 200 * time.Millisecond
	seriesAfter    = session + 300*time.Millisecond
	seriesStep     = 5 * time.Millisecond
)

// A trial is one event in a group, and what followed.
type trial struct {
	event              string
	resume, unmovedGap time.Duration
	ownGap             time.Duration // the most of such a gap that was not the producer's too
	peakLag            int
	duplicates         int
	series             []int
}

// A team is a group whose members come and go.
type team struct {
	*readers
	rng     *rand.Rand
	members []*reader
}

// rebalance takes a member from groups of three in each way, and adds one
// after each. All that it measures comes from the members' own reports.
func (h *harness) rebalance(ctx context.Context, at *site, runs int) error {
	cycle := []string{eventNone, eventKill, eventJoin, eventLeave, eventJoin}
	if proc.CanFreeze {
		cycle = append(cycle, eventFreeze, eventJoin)
	} else {
		h.skip("freezes need SIGSTOP, which this system lacks")
	}
	bar := h.startProgress("rebalancing", runs*len(cycle))
	defer bar.stop()
	s := &stream{topic: topic, partitions: 6, tick: 5 * time.Millisecond, perTick: 6}
	result := &Rebalance{Partitions: s.partitions, Members: groupSize, SessionMs: ms(session), PauseThresholdMs: ms(pauseThreshold)}
	var mu sync.Mutex // guards trials and result
	var trials []trial
	groups := min(h.parallel, runs)
	err := s.feed(ctx, at, groups, func(ctx context.Context, i int, g *readers) error {
		t := &team{readers: g, rng: newRand(h.seed+uint64(i), "rebalance")}
		done, err := t.undergo(ctx, slices.Repeat(cycle, share(runs, groups, i)), i == 0, bar)
		_, missed := g.totals()
		mu.Lock()
		defer mu.Unlock()
		trials, result.Missed = append(trials, done...), result.Missed+missed
		return err
	})
	if err != nil {
		return err
	}
	h.report.Rebalance, result.RecordsPerSecond = result, s.perSecond()
	return result.sumUp(trials)
}

// undergo forms the group and puts it through the events. If traced, the first kill and freeze keep their series.
func (t *team) undergo(ctx context.Context, events []string, traced bool, bar *progress) ([]trial, error) {
	for range groupSize {
		if _, err := t.try(ctx, eventJoin, false); err != nil {
			return nil, err
		}
	}
	var trials []trial
	for i, event := range events {
		trace := traced && (event == eventKill || event == eventFreeze) && slices.Index(events, event) == i
		result, err := t.try(ctx, event, trace)
		if err != nil {
			return nil, fmt.Errorf("group %s, %s: %w", t.group, event, err)
		}
		trials = append(trials, result)
		bar.add(1)
	}
	for _, m := range t.members {
		if err := m.Leave(); err != nil {
			return nil, err
		}
	}
	return trials, nil
}

func (t *team) try(ctx context.Context, event string, trace bool) (trial, error) {
	quiet, watch := upTo(t.rng, aftermath), time.Duration(0)
	switch {
	case trace:
		quiet, watch = seriesBefore, seriesAfter
	case event == eventFreeze: // anywhere between two heartbeats
		quiet = upTo(t.rng, session/3)
	}
	if err := sleep(ctx, quiet); err != nil {
		return trial{}, err
	}
	t.mu.Lock()
	before, duplicates := slices.Clone(t.tenures), t.duplicates
	t.mu.Unlock()
	from := time.Now()
	frozen, err := t.cause(event)
	if err != nil {
		return trial{}, err
	}
	if err := t.await(ctx, "the group to settle", t.settled); err != nil {
		return trial{}, err
	}
	if frozen != nil {
		err = frozen.Kill()
	}
	err = errors.Join(err, t.catchUp(ctx), sleep(ctx, max(aftermath, time.Until(from.Add(watch)))))
	to := time.Now()
	if err := errors.Join(err, t.catchUp(ctx)); err != nil {
		return trial{}, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	result := t.measure(before, from, to)
	result.event, result.duplicates = event, t.duplicates-duplicates
	for d := -seriesBefore; trace && d <= seriesAfter; d += seriesStep {
		result.series = append(result.series, t.lagAt(from.Add(d)))
	}
	return result, nil
}

// cause makes the event happen, and returns the member that it froze, if any.
func (t *team) cause(event string) (frozen *reader, err error) {
	switch event {
	case eventNone:
		return nil, nil
	case eventJoin:
		r, err := t.start(proc.MemberConfig{Commit: proc.EachBatch, Session: session})
		t.members = append(t.members, r)
		return nil, err
	}
	i := t.rng.IntN(len(t.members))
	victim := t.members[i]
	t.members = slices.Delete(t.members, i, i+1)
	switch event {
	case eventKill:
		return nil, victim.Kill()
	case eventLeave:
		return nil, victim.Leave()
	default:
		return victim, victim.Freeze()
	}
}

// settled reports whether each member has handled an equal share of the partitions last.
func (t *team) settled() bool {
	owned := map[*reader]int{}
	for _, tenure := range t.tenures {
		owned[tenure.owner]++
	}
	return !slices.ContainsFunc(t.members, func(m *reader) bool { return owned[m] != len(t.tenures)/len(t.members) })
}

func (t *team) measure(before []tenure, from, to time.Time) (result trial) {
	for p, now := range t.tenures {
		if now.owner != before[p].owner {
			result.resume = max(result.resume, time.Duration(now.since-from.UnixNano()))
		} else {
			handling, producing := t.silences(p, from, to)
			result.unmovedGap, result.ownGap = max(result.unmovedGap, handling), max(result.ownGap, handling-producing)
		}
	}
	for at := from; at.Before(to); at = at.Add(time.Millisecond) {
		result.peakLag = max(result.peakLag, t.lagAt(at))
	}
	return result
}

// sumUp fills in the rows, and returns the promises that they break. Times are
// only reported, as a busy machine can stretch any of them.
func (r *Rebalance) sumUp(trials []trial) error {
	var broken []error
	if r.Missed > 0 {
		broken = append(broken, fmt.Errorf("%d records were never handled", r.Missed))
	}
	for _, event := range []string{eventNone, eventKill, eventFreeze, eventLeave, eventJoin} {
		row := Event{Event: event}
		var resumes, lags, gaps []float64
		for _, t := range trials {
			if t.event != event {
				continue
			}
			row.Runs++
			row.Duplicates += t.duplicates
			if t.unmovedGap > pauseThreshold {
				row.UnmovedPaused++
				if t.ownGap < pauseThreshold/2 {
					row.UnmovedStarved++
				}
			}
			resumes, lags, gaps = append(resumes, ms(t.resume)), append(lags, float64(t.peakLag)), append(gaps, ms(t.unmovedGap))
			if t.series != nil {
				r.Series = append(r.Series, Series{Event: event, FromMs: -ms(seriesBefore), StepMs: ms(seriesStep), Lag: t.series})
			}
		}
		row.ResumeMs, row.PeakLag, row.UnmovedGapMs = spreadOf(resumes), spreadOf(lags), spreadOf(gaps)
		r.Events = append(r.Events, row)
		if row.Duplicates > 0 && event != eventKill && event != eventFreeze {
			broken = append(broken, fmt.Errorf("the event %q caused %d duplicates", event, row.Duplicates))
		}
	}
	return errors.Join(broken...)
}
