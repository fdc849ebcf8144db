package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/forwardcheck"
	"github.com/weirmq/weir/internal/crash/link"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A forwardRun carries out one forwardPlan, with three real processes:
//
//	sensors -> source -> weir forward -> destination
//
// It starts them, disturbs them, lets the forwarder catch up, and only then reads
// the brokers. An earlier read of the destination could make it sync, and so hide a loss.
type forwardRun struct {
	plan                forwardPlan
	ledger              *forwardcheck.Ledger
	source, destination *station
	forwarder           *proc.Forwarder
	sensors             *sensors
	result              forwardOutcome
}

// forwardOutcome is what came of a forwardRun.
type forwardOutcome struct {
	tally    forwardcheck.Tally
	problems []string
	crashes  int
	kept     string // where a broken run's files are
}

// A disturbance is what a run does while the sensors produce. They are stopped when it returns.
type disturbance func(context.Context, *forwardRun) error

var errNothingAcknowledged = errors.New("the source acknowledged nothing, so the run proves nothing")

// executeForwarding carries out a plan. An error means that it could not be judged.
func executeForwarding(ctx context.Context, weirPath, filesystem string, p forwardPlan, disturb disturbance) (result forwardOutcome, err error) {
	diskIf := func(cut bool) string {
		if cut {
			return filesystem
		}
		return ""
	}
	r := &forwardRun{plan: p, ledger: forwardcheck.New(p.destination.partitions)}
	r.source, err = newStation(weirPath, "", diskIf(p.cutsSource()), link.Shape{})
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.source.close(result.kept != "")) }()
	r.destination, err = newStation(weirPath, forwardPrefix, diskIf(p.cutsDestination()), p.uplink)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.destination.close(result.kept != "")) }()

	err = r.play(ctx, disturb)
	if ctx.Err() != nil || errors.Is(err, errDisk) || errors.Is(err, errNothingAcknowledged) {
		return result, errors.Join(err, ctx.Err())
	}
	if err != nil {
		r.ledger.Violate(forwardcheck.Stopped, "%v", err)
	}
	r.result.problems = r.ledger.Problems()
	if len(r.result.problems) > 0 {
		r.result.kept = r.source.dir + " and " + r.destination.dir
		_, _ = fmt.Fprintf(r.source.log, "harness: the plan was %+v\n", p)
	}
	return r.result, nil
}

func (r *forwardRun) play(ctx context.Context, disturb disturbance) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	defer func() { _ = r.forwarder.Kill() }() // which fails if it has stopped, as it should have
	if err := r.underLoad(ctx, disturb); err != nil {
		return err
	}
	if err := r.awaitProgress(ctx, "the forwarder to catch up", uplinkProgress.caughtUp); err != nil {
		return err
	}
	if err := r.forwarder.Stop(); err != nil {
		return err
	}
	if r.plan.victim == victimDestination { // all is committed, so no forwarder may be needed to mend this crash
		if err := r.destination.crash(ctx); err != nil {
			return err
		}
		r.result.crashes++
	}
	return r.audit(ctx)
}

func (r *forwardRun) begin(ctx context.Context) error {
	if err := r.source.open(ctx, r.plan.source); err != nil {
		return err
	}
	if err := r.destination.open(ctx, r.plan.destination); err != nil {
		return err
	}
	return r.startForwarder()
}

// startForwarder puts the forwarder's messages in the source's log.
func (r *forwardRun) startForwarder() error {
	flags := []string{"-g", forwardGroup, "-b", r.source.link.Addr(), "--to", r.destination.link.Addr(), "--prefix", forwardPrefix}
	forwarder, err := proc.StartForwarder(r.source.weir, r.source.log, slices.Concat(forwardTopics, flags)...)
	if err != nil {
		return fmt.Errorf("start the forwarder: %w", err)
	}
	r.forwarder = forwarder
	return nil
}

func (r *forwardRun) underLoad(ctx context.Context, disturb disturbance) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r.sensors = startSensors(ctx, r.plan, r.ledger, r.source, fail)
	if err := disturb(ctx, r); err != nil {
		fail(err)
		_ = r.sensors.stop() // they only repeat err
		return err
	}
	return r.sensors.stop()
}

// uplinkProgress is the forwarder's group at the source, summed over all partitions.
type uplinkProgress struct {
	committed int64
	end       int64 // of the acknowledged records, which in fast mode is beyond the end that the source shows
}

func (p uplinkProgress) caughtUp() bool { return p.committed >= p.end }

// progress fails if the forwarder has ended.
func (r *forwardRun) progress(ctx context.Context) (p uplinkProgress, err error) {
	if err := r.forwarder.Running(); err != nil {
		return p, err
	}
	info, err := r.source.admin.DescribeGroup(ctx, forwardGroup)
	if err != nil && !errors.Is(err, weir.ErrUnknownGroup) {
		return p, err
	}
	for _, partition := range info.Partitions {
		p.committed += max(partition.Committed, 0)
	}
	p.end = r.sensors.acknowledgedEnd()
	return p, nil
}

func (r *forwardRun) awaitProgress(ctx context.Context, what string, enough func(uplinkProgress) bool) error {
	return poll(ctx, what, func() (bool, error) {
		p, err := r.progress(ctx)
		return enough(p), err
	})
}

func (r *forwardRun) audit(ctx context.Context) error {
	if err := r.source.readAll(ctx, r.ledger.AtSource); err != nil {
		return fmt.Errorf("read the source: %w", err)
	}
	if err := r.destination.readAll(ctx, r.ledger.AtDestination); err != nil {
		return fmt.Errorf("read the destination: %w", err)
	}
	r.result.tally = r.ledger.Finish(r.result.crashes > 0)
	if r.result.tally.Acknowledged == 0 {
		return errNothingAcknowledged
	}
	return errors.Join(r.source.stopAndVerify(), r.destination.stopAndVerify())
}
