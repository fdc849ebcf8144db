package crash

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/proc"
)

const (
	topic = "records"
	group = "readers"
)

// A run carries out one plan on one data directory:
//
//	for each life:  load -> crash -> (start -> crash)... -> start -> audit
//	at last:        load -> the group catches up -> audit -> stop -> weir verify
//
// It ends at the first broken promise, so that the directory is kept as it was found.
type run struct {
	*site
	plan      plan
	ledger    *check.Ledger
	relay     *relay
	producers *producers
	members   []*proc.Member
	events    atomic.Int64 // from members
	watchdog  *time.Timer  // ends a run that makes no progress
	// purgeEnded is closed when the last purge has had its answer or its error. It is nil if there was none.
	purgeEnded <-chan struct{}
	result     outcome
}

// outcome is what came of a run.
type outcome struct {
	check.Verdict
	seed                                 uint64
	crashes, startupCrashes, memberKills int
	cuts                                 int  // of the crashes
	turnedOver                           bool // the journal was seen to drop a file under load
	recoveries                           []time.Duration
	kept                                 string // where a broken run's files are
}

// errDisk marks trouble with the harness's own disk, which says nothing of the broker.
var errDisk = errors.New("disk image")

// errBroken ends a run whose ledger already holds the reason.
var errBroken = errors.New("a promise was broken")

// execute carries out a plan. An error means that it could not be judged.
func execute(ctx context.Context, weirPath string, p plan) (result outcome, err error) {
	r := &run{plan: p, ledger: check.NewLedger(p.promises)}
	if r.site, err = newSite(weirPath); err != nil {
		return result, err
	}
	if p.journalBytes > 0 {
		r.flags = []string{"--journal-bytes", strconv.FormatInt(p.journalBytes, 10)}
	}
	if p.fault == faultPower {
		if err := r.mountDisk(p.filesystem); err != nil {
			return result, errors.Join(err, r.remove())
		}
		defer func() { err = errors.Join(err, r.disk.Close()) }()
	}
	if r.relay, err = newRelay(); err != nil {
		return result, errors.Join(err, r.remove())
	}
	err = r.play(ctx)
	if ctx.Err() != nil || errors.Is(err, errDisk) {
		return result, errors.Join(err, ctx.Err(), r.remove())
	}
	if err != nil && !errors.Is(err, errBroken) {
		r.ledger.Violate(check.Broker, err.Error())
	}
	result = r.result
	result.seed, result.cuts, result.Verdict = p.seed, r.cuts, r.ledger.Verdict()
	if len(result.Problems) == 0 {
		return result, r.remove()
	}
	result.kept = r.dir
	_, _ = fmt.Fprintf(r.log, "harness: the plan was %+v\n", p)
	return result, r.keep()
}

func (r *run) play(parent context.Context) (err error) {
	ctx, fail := context.WithCancelCause(parent)
	r.watchdog = time.AfterFunc(proc.Patience, func() { fail(errors.New("the run stopped making progress")) })
	defer func() {
		r.watchdog.Stop()
		fail(nil)
		r.relay.sever() // a producer whose connection was held would wait out its handshake
		r.killAll()
		if r.producers != nil {
			_ = r.producers.running.Wait() // they were cancelled just above
		}
		err = errors.Join(err, r.relay.close())
	}()
	if err := r.begin(ctx, fail); err != nil {
		return err
	}
	for _, l := range r.plan.lives {
		unwatch := r.watchBroker(fail)
		err := r.load(ctx, l)
		unwatch()
		if err != nil {
			return err
		}
		if err := r.crash(ctx, l); err != nil {
			return err
		}
		if err := r.audit(ctx); err != nil {
			return err
		}
		r.relay.point(r.addr)
	}
	defer r.watchBroker(fail)()
	return r.end(ctx)
}

// progress puts the watchdog off. On a busy machine a run may take any time, so only one step of it has a limit.
func (r *run) progress() { r.watchdog.Reset(proc.Patience + r.plan.syncInterval) }

// send returns once some producer has taken on one more batch.
func (r *run) send(ctx context.Context) error {
	defer r.progress()
	return r.producers.send(ctx)
}

// begin makes the topic and the group, and starts the clients.
func (r *run) begin(ctx context.Context, fail func(error)) error {
	if err := r.startBroker(ctx); err != nil {
		return err
	}
	if _, err := r.admin.CreateTopic(ctx, topic, r.plan.topicSettings()...); err != nil {
		return err
	}
	// With a commit at zero, the group must be told of whatever expires before it joins.
	if _, err := r.admin.SeekGroup(ctx, group, weir.Seek{Topic: topic, To: weir.FromStart()}); err != nil {
		return err
	}
	r.relay.point(r.addr)
	r.producers = startProducers(ctx, r.plan, r.ledger, func() (*weir.Client, error) { return r.dial(ctx, r.relay.addr()) }, fail)
	for range r.plan.members {
		if err := r.addMember(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) addMember() error {
	next := map[int]int64{} // the offset after the last that this member handled
	config := proc.MemberConfig{Addr: r.relay.addr(), Topic: topic, Group: group, Commit: r.plan.commit, Timer: 5 * time.Millisecond}
	m, err := r.startMember(config, func(e proc.Event) {
		defer r.events.Add(1)
		partition := int(e.Partition)
		if e.GapEnd > 0 {
			r.ledger.Expired(partition, e.Offset, e.GapEnd)
			delete(next, partition)
			return
		}
		r.ledger.Handled(check.Record{Partition: partition, Offset: e.Offset, ID: e.ID, Sum: e.Sum})
		// Such a member goes on to a record only once the commit of the one before is acknowledged.
		if config.Commit == proc.EachRecord && next[partition] == e.Offset {
			r.ledger.Committed(partition, e.Offset)
		}
		next[partition] = e.Offset + 1
	})
	if err == nil {
		r.members = append(r.members, m)
	}
	return err
}

// load sends a life's batches, and returns with the last of them in flight.
func (r *run) load(ctx context.Context, l life) error {
	before := r.events.Load()
	for range l.warmUp {
		if err := r.send(ctx); err != nil {
			return err
		}
	}
	if err := poll(ctx, "the group to consume", func() (bool, error) { return l.warmUp == 0 || r.events.Load() > before, nil }); err != nil {
		return err
	}
	if l.probe {
		if err := r.probeWindow(ctx); err != nil {
			return err
		}
	}
	if l.turnOver {
		if err := r.turnJournalOver(ctx); err != nil {
			return err
		}
	}
	if l.compress {
		if err := r.awaitCompression(ctx); err != nil {
			return err
		}
	}
	return r.sendLastBatches(ctx, l)
}

func (r *run) sendLastBatches(ctx context.Context, l life) (err error) {
	began := time.Now().Add(l.rest)
	for i := range l.batches {
		time.Sleep(time.Until(began.Add(time.Duration(i) * l.pace)))
		if i+1 == l.purgeAt {
			if r.purgeEnded, err = r.startPurge(ctx); err != nil {
				return err
			}
		}
		if i == l.killMember {
			if err := r.replaceMember(); err != nil {
				return err
			}
		}
		if err := r.send(ctx); err != nil {
			return err
		}
	}
	time.Sleep(l.jitter)
	return nil
}

func (r *run) replaceMember() error {
	victim := r.members[0]
	r.members = r.members[1:]
	r.result.memberKills++
	if err := victim.Kill(); err != nil {
		return fmt.Errorf("kill a consumer: %w", err)
	}
	return r.addMember()
}

// crash ends a life, interrupts as many start-ups as it asks for, and leaves the broker ready.
func (r *run) crash(ctx context.Context, l life) error {
	r.relay.point("")
	at := time.Now()
	err := r.strike(l.cut)
	r.closeAdmin()
	if r.purgeEnded != nil {
		<-r.purgeEnded
	}
	if err != nil {
		return err
	}
	r.ledger.Crashed(at)
	r.result.crashes++
	for _, fraction := range l.restarts {
		if err := r.spawnBroker(); err != nil {
			return err
		}
		time.Sleep(time.Duration(fraction * float64(r.startup)))
		if err := r.strike(r.disk != nil); err != nil {
			return err
		}
		r.result.crashes++
		if !r.broker.WasReady() {
			r.result.startupCrashes++
		}
	}
	if err := r.startBroker(ctx); err != nil {
		return err
	}
	r.result.recoveries = append(r.result.recoveries, r.startup)
	return nil
}

func (r *run) audit(ctx context.Context) error {
	r.progress()
	defer r.progress()
	logs, err := readLogs(ctx, r.admin, r.plan.promises.Partitions, func(damage error) {
		r.ledger.Violate(check.Broker, "read back: "+damage.Error())
	})
	if err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	r.ledger.Audit(logs)
	problems, err := r.admin.Health(ctx)
	if err != nil {
		return err
	}
	for _, problem := range problems {
		r.ledger.Violate(check.Broker, "the broker is not healthy: "+problem)
	}
	if len(r.ledger.Verdict().Problems) > 0 {
		return errBroken
	}
	return nil
}

// end shows that the last recovery left a broker that works, and files that are whole.
func (r *run) end(ctx context.Context) error {
	for range r.plan.producers {
		if err := r.send(ctx); err != nil {
			return err
		}
	}
	if err := r.producers.finish(); err != nil {
		return err
	}
	if err := awaitGroup(ctx, r.admin, r.progress); err != nil {
		return err
	}
	for _, m := range r.members {
		if err := m.Leave(); err != nil {
			return err
		}
	}
	if err := r.audit(ctx); err != nil {
		return err
	}
	r.ledger.AuditGroup()
	if r.ledger.Verdict().Acknowledged == 0 {
		return errors.New("nothing was acknowledged, so the run proves nothing")
	}
	r.relay.point("")
	r.closeAdmin()
	if err := r.broker.Stop(); err != nil {
		return err
	}
	return proc.Verify(r.weir, r.data)
}
