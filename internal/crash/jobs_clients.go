package crash

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/jobcheck"
	"github.com/weirmq/weir/internal/crash/proc"
)

const (
	farOff  = 365 * 24 * time.Hour // the delay of a scheduled job that never falls due
	backlog = 24                   // jobs that the producers keep ahead of the workers

	ballast        = "ballast" // a topic, and its group
	ballastRecords = 300
)

// jobClients are the producers and workers of one broker. They reach it through
// relays, because its port may be anyone's once it is killed.
type jobClients struct {
	run    *jobRun
	ledger *jobcheck.Ledger

	ctx      context.Context
	fail     context.CancelCauseFunc
	running  sync.WaitGroup
	unwatch  func()
	crashing atomic.Bool // from now on, errors are expected

	native, web *relay
	http        *http.Client
}

func (r *jobRun) connect(ctx context.Context) (_ *jobClients, err error) {
	c := &jobClients{run: r, ledger: r.ledger, http: &http.Client{Transport: &http.Transport{}, Timeout: proc.Patience}}
	if c.native, err = relayTo(r.addr); err != nil {
		return nil, err
	}
	if c.web, err = relayTo(r.broker.HTTPAddr()); err != nil {
		return nil, errors.Join(err, c.native.close())
	}
	c.ctx, c.fail = context.WithCancelCause(ctx)
	c.unwatch = sync.OnceFunc(r.watchBroker(c.fail))
	return c, nil
}

func relayTo(target string) (*relay, error) {
	r, err := newRelay()
	if err == nil {
		r.point(target)
	}
	return r, err
}

// start runs a client again and again. An error before the crash fails the run.
func (c *jobClients) start(name string, client func() error) {
	c.running.Go(func() {
		for c.ctx.Err() == nil && !c.crashing.Load() {
			if err := client(); err != nil && !c.crashing.Load() {
				c.fail(fmt.Errorf("%s: %w", name, err))
			}
		}
	})
}

// expectCrash leaves the present connections open, and lets no new one through.
func (c *jobClients) expectCrash() {
	c.crashing.Store(true)
	c.unwatch()
	c.native.point("")
	c.web.point("")
}

// stop returns once no client will report anything more.
func (c *jobClients) stop() error {
	c.expectCrash()
	c.native.sever()
	c.web.sever()
	c.fail(nil)
	c.running.Wait()
	c.http.CloseIdleConnections()
	return errors.Join(c.native.close(), c.web.close())
}

// dial connects a client that logs nothing: it would log each of the failures that the workload asks for.
func (c *jobClients) dial(ctx context.Context, through *relay, retryFor time.Duration) (*weir.Client, error) {
	return weir.Dial(ctx, through.addr(), weir.Logger(slog.New(slog.DiscardHandler)), weir.RetryFor(retryFor))
}

// startProducers goes slowly at first, for a life that must last.
func (c *jobClients) startProducers(slowFor time.Duration) {
	began, delivered := time.Now(), c.ledger.Tally().Deliveries
	var sent atomic.Int64
	pause := func() error {
		if time.Since(began) < slowFor*9/10 {
			return sleep(c.ctx, 50*time.Millisecond)
		}
		return sleep(c.ctx, rand.N(2*time.Millisecond))
	}
	for _, send := range []func(*weir.Client) (int, error){c.produce, c.produce, c.schedule} {
		c.start("a producer", func() error {
			client, err := c.dial(c.ctx, c.native, 0) // with no retries, it has nothing left to send when it is closed
			if err != nil {
				return err
			}
			defer func() { _ = client.Close() }() // it repeats the error of a call
			for err == nil {
				if int(sent.Load())-(c.ledger.Tally().Deliveries-delivered) < backlog {
					var count int
					count, err = send(client)
					sent.Add(int64(count))
				}
				err = errors.Join(err, pause())
			}
			return err
		})
	}
}

func (c *jobClients) newJobs(count int, due int64) (jobs []jobcheck.Job, records []weir.Record) {
	for range count {
		key := ""
		if rand.IntN(2) == 0 {
			key = "key" + strconv.Itoa(rand.IntN(c.run.plan.keys))
		}
		j := c.ledger.NewJob(key, due)
		jobs, records = append(jobs, j), append(records, weir.Record{Key: j.Key, Value: j.Value})
	}
	return jobs, records
}

// produce sends some jobs, and returns how many the workers will get.
func (c *jobClients) produce(client *weir.Client) (int, error) {
	jobs, records := c.newJobs(1+rand.IntN(5), 0)
	positions, err := client.Produce(c.ctx, jobTopic, records...)
	for i, at := range positions {
		if at.Offset >= 0 {
			c.ledger.Stored(jobs[i], jobcheck.Place(at))
		}
	}
	return len(jobs), err
}

// schedule schedules some jobs, and sometimes cancels one just as it falls due. It returns as produce does.
func (c *jobClients) schedule(client *weir.Client) (int, error) {
	delay := []time.Duration{time.Millisecond, 3 * time.Millisecond, 20 * time.Millisecond, 150 * time.Millisecond, farOff}[rand.IntN(5)]
	jobs, records := c.newJobs(1+rand.IntN(3), time.Now().Add(delay).UnixMilli())
	ids, err := client.Schedule(c.ctx, jobTopic, weir.After(delay), records...)
	if err != nil {
		return 0, err
	}
	for _, j := range jobs {
		c.ledger.Scheduled(j.ID)
	}
	coming := len(jobs)
	if rand.IntN(2) == 0 {
		c.ledger.Cancelling(jobs[0].ID)
		was, err := client.CancelScheduled(c.ctx, jobTopic, ids[0])
		if err != nil {
			return 0, err
		}
		c.ledger.Cancelled(jobs[0].ID, was)
		coming--
	}
	if delay == farOff {
		return 0, nil
	}
	return coming, nil
}

// startWorkers starts one worker of each kind. The one that uses HTTP begins with the leases in held.
func (c *jobClients) startWorkers(held [][]httpLease) {
	c.start("a worker", func() error { return c.work(false) })
	c.start("a worker that commits each record", func() error { return c.work(true) })
	c.start("a worker over HTTP", func() (err error) {
		var leases []httpLease
		if len(held) > 0 {
			leases, held = held[0], held[1:]
		} else if leases, err = c.lease(1+rand.IntN(3), time.Second); err != nil {
			return err
		}
		return c.workOverHTTP(leases)
	})
	if c.run.plan.ballast {
		c.start("the ballast's worker", c.failBallast)
	}
}

var errJob = errors.New("the job failed")

// work runs one worker, until a job kills it. It is killed by cutting its
// connection, which is all that a broker sees of a death.
func (c *jobClients) work(confirms bool) error {
	line, err := relayTo(c.native.addr())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	w := &jobWorker{ledger: c.ledger, id: c.ledger.NewWorker(), confirms: confirms, die: func() {
		line.sever()
		cancel()
	}}
	options := []weir.Option{weir.Shared(), weir.SessionTimeout(time.Hour), weir.Concurrency(4)}
	if confirms {
		options = append(options, weir.Concurrency(1), weir.CommitEachRecord())
	}
	client, err := c.dial(ctx, line, proc.Patience)
	if err == nil {
		err = errors.Join(client.Consume(ctx, jobGroup, []string{jobTopic}, w.handle, options...), client.Close())
	}
	if ctx.Err() != nil {
		err = nil
	}
	w.die()
	return errors.Join(err, line.close())
}

// A jobWorker is the handler of one connection.
type jobWorker struct {
	ledger   *jobcheck.Ledger
	id       jobcheck.Worker
	confirms bool // it runs one job at a time, each once the outcome of the last is on the disk
	die      func()

	last    jobcheck.Lease // if it confirms
	outcome jobcheck.Outcome
}

func (w *jobWorker) handle(_ context.Context, m weir.Message) error {
	r := seen(m)
	lease := jobcheck.Lease{Place: r.Place, Worker: w.id, Attempt: m.Attempt}
	if w.last.Attempt > 0 {
		w.ledger.Confirmed(w.last, w.outcome)
		w.last = jobcheck.Lease{}
	}
	f := fateOf(jobcheck.IDOf(m.Value), m.Attempt)
	if !w.ledger.Delivered(lease, r) || f == killsWorker {
		w.ledger.Losing(w.id)
		w.die()
		return errJob
	}
	time.Sleep(rand.N(time.Millisecond)) // so that jobs run side by side
	w.ledger.Answering(lease, f.outcome())
	if w.confirms {
		w.last, w.outcome = lease, f.outcome()
	}
	return map[fate]error{
		fails: errJob, failsUntil: weir.RetryAfter(5*time.Millisecond, errJob), failsForGood: weir.Permanent(errJob), meetsOutage: weir.Outage(errJob),
	}[f]
}

// failBallast fails the same records again and again, with long errors. Those soon
// take __queues past the size at which it takes a snapshot of every group.
func (c *jobClients) failBallast() error {
	client, err := c.dial(c.ctx, c.native, proc.Patience)
	if err != nil {
		return err
	}
	long := weir.RetryAfter(10*time.Millisecond, errors.New(strings.Repeat("ballast ", 120)))
	failAll := func(context.Context, []weir.Message) error { return long }
	return errors.Join(client.ConsumeBatches(c.ctx, ballast, []string{ballast}, failAll, weir.Shared(), weir.SessionTimeout(time.Hour)), client.Close())
}
