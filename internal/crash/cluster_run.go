package crash

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// A clusterRun carries out one clusterPlan. It fills a plain broker, grows it to three nodes
// under load, inflicts and heals each fault, lets the groups catch up, and reads every replica.
type clusterRun struct {
	*testbed
	plan     clusterPlan
	history  *clusterHistory
	workload *clusterWorkload
	outcome  clusterOutcome
}

// A clusterOutcome is what came of one testbed.
type clusterOutcome struct {
	clustercheck.Result
	faults        []string // that were inflicted
	whileGrowing  int      // those of them that came before there were three voters
	leaderChanges int      // between one look at the status and the next
	acknowledged  int      // records, by the cluster rather than the broker that it grew from
	snapshots     int      // taken by nodes that had fallen behind, rather than new ones
	problems      []string
	kept          string // where a broken run's files are
}

var snapshotLine = regexp.MustCompile(`msg="catching up" from=[1-9]`)

var errClusterIdle = errors.New("the cluster acknowledged nothing, so the run proves nothing")

// executeCluster carries out a plan. An error means that it could not be judged.
func executeCluster(ctx context.Context, weirPath, filesystem string, p clusterPlan) (clusterOutcome, error) {
	t, err := newTestbed(weirPath, filesystem, p.flags()...)
	if err != nil {
		return clusterOutcome{}, err
	}
	t.relayed = p.relayed
	t.say("the plan is %+v", p)
	r := &clusterRun{testbed: t, plan: p, history: newClusterHistory()}
	err = t.conclude(ctx, &r.outcome, r.play(ctx))
	return r.outcome, err
}

// conclude closes the testbed after a run that ended with err, and notes the run's problems.
// It returns an error if the run could not be judged.
func (t *testbed) conclude(ctx context.Context, o *clusterOutcome, err error) error {
	if ctx.Err() != nil || errors.Is(err, errTestbed) || errors.Is(err, errClusterIdle) {
		return errors.Join(err, ctx.Err(), t.close(false))
	}
	log, readErr := os.ReadFile(t.log.Name())
	o.snapshots = len(snapshotLine.FindAll(log, -1))
	if err != nil {
		o.problems = lines(fmt.Errorf("stopped: %w", err))
	}
	for _, v := range o.Violations {
		o.problems = append(o.problems, v.String())
	}
	if len(o.problems) > 0 {
		o.kept = t.dir
	}
	return errors.Join(readErr, t.close(o.kept != ""))
}

func (r *clusterRun) play(ctx context.Context) error {
	err := r.found(ctx, func(client *weir.Client) error { return fillClusterTopics(ctx, client, r.plan, r.history) })
	if err != nil {
		return err
	}
	founded := r.history.now()
	err = r.underLoad(ctx)
	r.outcome.acknowledged = r.history.acknowledgedAfter(founded)
	// A cluster that has contradicted itself may never become whole, so the clients are judged first.
	r.outcome.Result = clustercheck.CheckClients(r.history.complete())
	if err != nil || len(r.outcome.Violations) > 0 {
		return err
	}
	if err := r.readLast(ctx); err != nil {
		return err
	}
	replicas, err := r.stopAndRead(ctx)
	if err != nil {
		return err
	}
	r.outcome.Result = clustercheck.Check(r.history.complete(replicas...))
	if r.outcome.acknowledged == 0 {
		return errClusterIdle
	}
	return r.workload.tasks.checkAllDone(replicas[0].Partitions[partitionOf(tasksTopic, 0)].End)
}

// underLoad returns once every client has ended.
func (r *clusterRun) underLoad(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r.workload = &clusterWorkload{testbed: r.testbed, plan: r.plan, history: r.history, fail: fail, tasks: taskLog{}}
	r.workload.start(ctx)
	if err := r.disturb(ctx); err != nil {
		fail(err)
	}
	r.workload.stopWriters()
	if err := r.drain(ctx); err != nil {
		fail(err)
	}
	r.workload.stopConsumers()
	r.workload.consumers.Wait()
	return context.Cause(ctx)
}

func (r *clusterRun) disturb(ctx context.Context) error {
	if err := r.grow(); err != nil {
		return err
	}
	previous := r.nodes[0]
	for i, s := range r.plan.strikes {
		leader, whole, err := r.awaitLeader(ctx, r.plan.mustBeWhole(i))
		if err != nil {
			return err
		}
		if i == 0 && !whole {
			r.outcome.whileGrowing++
		}
		if leader != previous {
			r.outcome.leaderChanges++
		}
		previous = leader
		victim := append([]*node{leader}, r.others(leader)...)[s.victim]
		if err := r.strike(ctx, s, victim); err != nil {
			return fmt.Errorf("%s of node %s: %w", s.fault, victim.name, err)
		}
	}
	return nil
}

// strike inflicts a fault and heals it, and returns once the cluster serves again.
func (r *clusterRun) strike(ctx context.Context, s clusterStrike, victim *node) error {
	r.workload.hurry(s.rush + 5*rushPace)
	if err := sleep(ctx, s.rush); err != nil {
		return err
	}
	if err := r.inflict(ctx, s, victim); err != nil {
		return err
	}
	r.outcome.faults = append(r.outcome.faults, s.fault)
	if s.outlast && s.fault != faultBlackout {
		if err := r.awaitService(ctx, "the other nodes to acknowledge a record"); err != nil {
			return err
		}
		r.workload.hurry(3 * rushPace) // whatever the victim would answer is stale from now on
	}
	if err := sleep(ctx, s.linger); err != nil {
		return err
	}
	if slices.ContainsFunc(r.nodes, func(n *node) bool { return n.process == nil }) {
		r.history.restarting()
	}
	if err := r.heal(s, victim); err != nil {
		return err
	}
	return r.awaitService(ctx, "the healed cluster to acknowledge a record")
}

func (r *clusterRun) awaitService(ctx context.Context, what string) error {
	began := r.history.now()
	err := r.await(ctx, what, func() (bool, error) { return r.history.servedAfter(began), nil })
	r.say("waited %v for %s", time.Duration(r.history.now()-began)*time.Microsecond, what)
	return err
}

// drain waits until every scheduled record is in its topic, and both groups have finished.
func (r *clusterRun) drain(ctx context.Context) error {
	err := r.ask(ctx, "the scheduled records to fall due", func() (bool, error) {
		for _, err := range r.admin.ListScheduled(ctx, tasksTopic) {
			return false, err
		}
		return true, nil
	})
	if err != nil {
		return err
	}
	return each([]string{orderedGroup, sharedGroup}, func(group string) error {
		return r.ask(ctx, "group "+group+" to catch up", func() (bool, error) {
			info, err := r.admin.DescribeGroup(ctx, group)
			if errors.Is(err, weir.ErrUnknownGroup) { // its member has yet to join
				return false, nil
			}
			behind := slices.ContainsFunc(info.Partitions, func(p weir.GroupPartition) bool { return p.Lag > 0 })
			return len(info.Partitions) > 0 && !behind, err
		})
	})
}

// readLast gives the checker each commit as it stands at the end.
func (r *clusterRun) readLast(ctx context.Context) error {
	return each([]string{orderedGroup, bookmarkGroup}, func(group string) error {
		_, err := r.history.readGroup(ctx, r.admin, group)
		return err
	})
}
