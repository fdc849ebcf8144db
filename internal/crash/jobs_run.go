package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A jobRun carries out one jobPlan on one data directory:
//
//	for each life:  audit -> load -> crash -> (start -> crash) -> start
//	at last:        audit -> the group finishes every job -> audit -> stop -> weir verify
//
// Each broker has clients of its own (jobs_clients.go), so none of them acts during an audit.
type jobRun struct {
	*site
	plan   jobPlan
	ledger *jobcheck.Ledger
	ended  []string // the names of leases that the last crash ended
	result jobOutcome
}

// jobOutcome is what came of a jobRun.
type jobOutcome struct {
	tally                   jobcheck.Tally
	problems                []string
	crashes, startupCrashes int
	snapshotted, dropped    bool
	kept                    string // where a broken run's files are
}

// executeJobs carries out a plan. An error means that it could not be judged.
func executeJobs(ctx context.Context, weirPath, filesystem string, p jobPlan) (result jobOutcome, err error) {
	r := &jobRun{plan: p, ledger: jobcheck.New(p.rules)}
	if r.site, err = newSite(weirPath); err != nil {
		return result, err
	}
	r.flags = []string{"--http", "127.0.0.1:0", "--max-pending", strconv.Itoa(p.rules.MaxPending)}
	if !p.ballast { // which would turn so small a journal over hundreds of times
		r.flags = append(r.flags, "--journal-bytes", "64KiB")
	}
	if p.fault == faultPower {
		if err := r.mountDisk(filesystem); err != nil {
			return result, errors.Join(err, r.remove())
		}
		defer func() { err = errors.Join(err, r.disk.Close()) }()
	}
	err = r.play(ctx)
	if ctx.Err() != nil || errors.Is(err, errDisk) {
		return result, errors.Join(err, ctx.Err(), r.remove())
	}
	if err != nil && !errors.Is(err, errBroken) {
		r.ledger.Violate(jobcheck.BrokerWorks, "%v", err)
	}
	result = r.result
	result.tally, result.problems = r.ledger.Tally(), r.ledger.Problems()
	if len(result.problems) == 0 {
		return result, r.remove()
	}
	result.kept = r.dir
	_, _ = fmt.Fprintf(r.log, "harness: the plan was %+v\n", p)
	return result, r.keep()
}

func (r *jobRun) play(ctx context.Context) error {
	defer r.killAll()
	if err := r.begin(ctx); err != nil {
		return err
	}
	for _, l := range r.plan.lives {
		if err := r.withClients(ctx, func(c *jobClients) error { return r.loadAndCrash(c, l) }); err != nil {
			return err
		}
		if err := r.restart(ctx, l); err != nil {
			return err
		}
	}
	if err := r.withClients(ctx, r.finishJobs); err != nil {
		return err
	}
	return r.end(ctx)
}

// begin makes the topics and the group. The dead-letter topic syncs only when the broker asks it to.
func (r *jobRun) begin(ctx context.Context) error {
	if err := r.startBroker(ctx); err != nil {
		return err
	}
	if _, err := r.admin.CreateTopic(ctx, jobTopic, r.plan.topicSettings()...); err != nil {
		return err
	}
	if _, err := r.admin.CreateTopic(ctx, deadTopic, weir.Durability(modeFast), weir.SyncInterval(time.Minute)); err != nil {
		return err
	}
	s := r.plan.settings
	changes := weir.GroupChanges{Topic: jobTopic, Attempts: &s.Attempts, DeadLetter: &s.DeadLetter, FirstBackoff: time.Millisecond, MaxBackoff: 8 * time.Millisecond}
	r.ledger.Altering(s)
	if err := r.admin.AlterGroup(ctx, jobGroup, changes); err != nil || !r.plan.ballast {
		return err
	}
	if _, err := r.admin.CreateTopic(ctx, ballast); err != nil {
		return err
	}
	_, err := r.admin.Produce(ctx, ballast, make([]weir.Record, ballastRecords)...)
	return err
}

// withClients audits a broker that has just started, and calls use while workers run on it.
func (r *jobRun) withClients(ctx context.Context, use func(*jobClients) error) error {
	c, err := r.connect(ctx)
	if err != nil {
		return err
	}
	held, err := r.takeAllReady(c)
	if err == nil {
		c.startWorkers(held)
		err = use(c)
	}
	return errors.Join(err, c.stop(), r.verdict())
}

func (r *jobRun) verdict() error {
	if len(r.ledger.Problems()) > 0 {
		return errBroken
	}
	return nil
}

// takeAllReady leases records until the broker has no more to give, and checks that it kept none back.
func (r *jobRun) takeAllReady(c *jobClients) (held [][]httpLease, err error) {
	before, err := r.audit(c.ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range r.ended {
		if err := c.answerLate(name); err != nil {
			return nil, err
		}
	}
	r.ended = nil
	for {
		leases, err := c.lease(8, 0)
		if err != nil {
			return nil, err
		}
		if len(leases) == 0 {
			break
		}
		held = append(held, leases)
	}
	after, err := r.audit(c.ctx)
	if err != nil {
		return nil, err
	}
	r.ledger.Idle(before, after)
	return held, r.verdict()
}

func (r *jobRun) loadAndCrash(c *jobClients, l jobLife) error {
	c.startProducers(l.least)
	if err := sleep(c.ctx, l.least); err != nil {
		return err
	}
	goal := r.ledger.Tally().Confirmed + l.confirmed
	if err := poll(c.ctx, "acknowledgements", func() (bool, error) { return r.ledger.Tally().Confirmed >= goal, r.verdict() }); err != nil {
		return err
	}
	if l.snapshot {
		if err := r.awaitSnapshot(c.ctx); err != nil {
			return err
		}
	}
	time.Sleep(l.jitter)
	r.closeAdmin()
	c.expectCrash()
	r.result.crashes++
	return r.strike(r.disk != nil)
}

// awaitSnapshot returns once __queues has a new segment, which is how a snapshot begins.
func (r *jobRun) awaitSnapshot(ctx context.Context) error {
	var first string
	err := poll(ctx, "a snapshot of __queues", func() (bool, error) {
		segments, err := filepath.Glob(filepath.Join(r.data, "__queues", "*.log"))
		if len(segments) == 0 {
			return false, err
		}
		newest := segments[len(segments)-1]
		first = cmp.Or(first, newest)
		return newest != first, nil
	})
	r.result.snapshotted = err == nil
	return err
}

// restart follows a crash, once its broker's clients have stopped.
func (r *jobRun) restart(ctx context.Context, l jobLife) error {
	r.ledger.Crashed(r.disk != nil)
	if l.restart > 0 {
		if err := r.spawnBroker(); err != nil {
			return err
		}
		time.Sleep(time.Duration(l.restart * float64(r.startup)))
		if err := r.strike(r.disk != nil); err != nil {
			return err
		}
		r.result.startupCrashes++
	}
	return r.startBroker(ctx)
}

// finishJobs waits until every scheduled job that will fall due has done so, and the group has no lag.
func (r *jobRun) finishJobs(c *jobClients) error {
	return poll(c.ctx, "the group to finish every job", func() (bool, error) {
		for first, err := range r.admin.ListScheduled(c.ctx, jobTopic) {
			if err != nil || time.Until(first.Due) < farOff/2 {
				return false, err
			}
			break
		}
		var s jobcheck.State
		err := r.readGroup(c.ctx, &s)
		return s.Lag() == 0, errors.Join(err, r.verdict())
	})
}

// end shows that the last recovery left a broker that works, and files that are whole.
func (r *jobRun) end(ctx context.Context) error {
	if _, err := r.audit(ctx); err != nil {
		return err
	}
	if r.ledger.Tally().Confirmed == 0 {
		return errNothingConfirmed
	}
	r.closeAdmin()
	if err := r.broker.Stop(); err != nil {
		return err
	}
	return proc.Verify(r.weir, r.data)
}
