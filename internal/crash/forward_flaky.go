package crash

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/crash/forwardcheck"
	"github.com/weirmq/weir/internal/crash/link"
	"github.com/weirmq/weir/internal/crash/proc"
)

// flakyShape is slow enough that a break usually finds requests or their replies on the way.
var flakyShape = link.Shape{Delay: 25 * time.Millisecond, BitsPerSecond: 10_000_000}

// flakyOptions are the flags of `weir-crash link`.
type flakyOptions struct {
	records, breaks    int
	breakEvery, outage time.Duration
}

// FlakyLink is what came of forwarding over a link that keeps breaking, while no process crashes.
type FlakyLink struct {
	BreakEveryMs   float64 `json:"break_every_ms"` // on average
	OutageMs       float64 `json:"outage_ms"`
	Breaks         int     `json:"breaks"`           // besides the outage
	BreaksInFlight int     `json:"breaks_in_flight"` // those that discarded bytes
	Backlog        int     `json:"backlog"`          // records that were not committed when the outage ended
	forwardcheck.Tally
}

// A flakyRun disturbs a run's uplink:
//
//	half of the breaks -> a silent outage -> more breaks, until all is forwarded
type flakyRun struct {
	flakyOptions
	result FlakyLink
}

func (h *harness) flakyLink(ctx context.Context, o flakyOptions, report *ForwardReport) error {
	lasts := time.Duration(o.breaks)*o.breakEvery + o.outage
	p := forwardPlan{
		seed:        h.seed,
		source:      topicPlan{4, "sync", 10 * time.Millisecond},
		destination: topicPlan{4, "sync", 10 * time.Millisecond},
		uplink:      flakyShape,
		records:     o.records,
		perSecond:   max(1, int(float64(o.records)/lasts.Seconds())),
	}
	_, _ = fmt.Fprintf(h.stderr, "a flaky link, for about %v...\n", lasts)
	f := &flakyRun{flakyOptions: o, result: FlakyLink{BreakEveryMs: ms(o.breakEvery), OutageMs: ms(o.outage)}}
	outcome, err := executeForwarding(ctx, h.weir, "", p, f.disturb)
	if err != nil {
		return err
	}
	f.result.Tally = outcome.tally
	report.Link = &f.result
	if len(outcome.problems) > 0 {
		again := fmt.Sprintf("weir-crash link --records %d --breaks %d --break-every %v --outage %v --seed %d", o.records, o.breaks, o.breakEvery, o.outage, h.seed)
		return h.fail(Failure{Fault: "link", Seed: h.seed, Problems: outcome.problems, Again: again, Data: outcome.kept})
	}
	if f.result.BreaksInFlight == 0 {
		return errors.New("no break found anything in flight, so the run proves nothing")
	}
	return nil
}

func (f *flakyRun) disturb(ctx context.Context, r *forwardRun) error {
	rng := newRand(r.plan.seed, "breaks")
	// A forwarder that has not yet reached the destination has nothing in flight to lose.
	if err := r.awaitProgress(ctx, "the first commit", func(p uplinkProgress) bool { return p.committed > 0 }); err != nil {
		return err
	}
	var last uplinkProgress
	advanced := time.Now()
	for {
		if f.result.Breaks == f.breaks/2 {
			if err := f.silence(ctx, r); err != nil {
				return err
			}
			advanced = time.Now()
		}
		if err := sleep(ctx, f.breakEvery/2+upTo(rng, f.breakEvery)); err != nil {
			return err
		}
		f.breakOnce(r.destination.link)
		finished := r.sensors.finished() // first, so that the progress has their last record
		now, err := r.progress(ctx)
		switch {
		case err != nil:
			return err
		case finished && now.caughtUp() && f.result.Breaks >= f.breaks:
			return nil
		case now.committed > last.committed || now.caughtUp():
			last = now
			advanced = time.Now()
		case time.Since(advanced) > proc.Patience:
			return fmt.Errorf("the forwarder committed nothing for %v", proc.Patience)
		}
	}
}

func (f *flakyRun) breakOnce(uplink *link.Link) {
	if uplink.Break() > 0 {
		f.result.BreaksInFlight++
	}
	f.result.Breaks++
	uplink.Restore()
}

func (f *flakyRun) silence(ctx context.Context, r *forwardRun) error {
	r.destination.link.Silence()
	defer r.destination.link.Restore()
	if err := sleep(ctx, f.outage); err != nil {
		return err
	}
	p, err := r.progress(ctx)
	f.result.Backlog = int(p.end - p.committed)
	return err
}
