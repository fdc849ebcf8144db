package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

const (
	steadyTopic = "steady"
	// failoverPace is the pause between one acknowledgement and the next record.
	failoverPace = 5 * time.Millisecond
	// steadyAcks is how many acknowledgements a trial waits for, before its fault and after it.
	steadyAcks = 10
	// heartbeatSpread varies where between two heartbeats a fault falls.
	heartbeatSpread = 200 * time.Millisecond
)

// A failoverRun is one cluster that loses its leader again and again, to the same fault.
type failoverRun struct {
	*testbed
	fault   string
	rng     *rand.Rand
	history *clusterHistory
	trials  []FailoverTrial
	outcome clusterOutcome
}

// executeFailover makes that many trials on one cluster. An error means that they could not be judged.
func executeFailover(ctx context.Context, weirPath, filesystem, fault string, seed uint64, trials int) ([]FailoverTrial, clusterOutcome, error) {
	t, err := newTestbed(weirPath, filesystem)
	if err != nil {
		return nil, clusterOutcome{}, err
	}
	r := &failoverRun{testbed: t, fault: fault, rng: newRand(seed, "failover"), history: newClusterHistory()}
	err = t.conclude(ctx, &r.outcome, r.play(ctx, trials))
	return r.trials, r.outcome, err
}

func (r *failoverRun) play(ctx context.Context, trials int) error {
	err := r.found(ctx, func(client *weir.Client) error {
		_, err := client.CreateTopic(ctx, steadyTopic)
		return err
	})
	if err != nil {
		return err
	}
	if err := r.grow(); err != nil {
		return err
	}
	for range trials {
		if err := r.trial(ctx); err != nil {
			return err
		}
	}
	replicas, err := r.stopAndRead(ctx)
	if err != nil {
		return err
	}
	r.outcome.Result = clustercheck.Check(r.history.complete(replicas...))
	return nil
}

// trial strikes the leader under a new producer with the default options. The leader stays
// down until the producer is being served again.
func (r *failoverRun) trial(ctx context.Context) error {
	if err := r.awaitApplied(ctx, fmt.Sprintf("trial-%d", len(r.trials))); err != nil {
		return err
	}
	leader, _, err := r.awaitLeader(ctx, true)
	if err != nil {
		return err
	}
	first := pick(r.rng, r.nodes...)
	client, err := r.dial(ctx, "producer", r.addrs(first))
	if err != nil {
		return err
	}
	strike := clusterStrike{fault: r.fault}
	producer := startSteadyProducer(ctx, client, r.history)
	err = r.strikeUnder(ctx, producer, strike, leader)
	if err := errors.Join(err, producer.stop()); err != nil {
		return err
	}
	r.trials = append(r.trials, FailoverTrial{GapMs: ms(producer.longestGap), Errors: producer.errors, DialledLeader: first == leader})
	r.say("the longest gap was %v", producer.longestGap)
	return r.heal(strike, leader)
}

func (r *failoverRun) strikeUnder(ctx context.Context, producer *steadyProducer, strike clusterStrike, leader *node) error {
	awaitAcks := func(when string) error {
		enough := producer.acks.Load() + steadyAcks
		return r.await(ctx, "acknowledgements "+when, func() (bool, error) { return producer.acks.Load() >= enough, nil })
	}
	if err := awaitAcks("before the fault"); err != nil {
		return err
	}
	if err := sleep(ctx, time.Duration(r.rng.Int64N(int64(heartbeatSpread)))); err != nil {
		return err
	}
	producer.measuring.Store(true)
	if err := r.inflict(ctx, strike, leader); err != nil {
		return fmt.Errorf("%s of node %s: %w", r.fault, leader.name, err)
	}
	return awaitAcks("after the fault")
}

// A steadyProducer sends one record at a time, and times the gaps between acknowledgements.
type steadyProducer struct {
	client    *weir.Client
	acks      atomic.Int64
	measuring atomic.Bool // gaps that end from now on count
	stopping  atomic.Bool
	running   sync.WaitGroup

	// These may be read after stop.
	longestGap time.Duration
	errors     int
}

func startSteadyProducer(ctx context.Context, client *weir.Client, history *clusterHistory) *steadyProducer {
	p := &steadyProducer{client: client}
	p.running.Go(func() {
		lastAck := time.Now()
		for !p.stopping.Load() && sleep(ctx, failoverPace) == nil {
			if err := history.produce(ctx, client, steadyTopic, nil); err != nil {
				p.errors++
				continue
			}
			now := time.Now()
			if p.measuring.Load() {
				p.longestGap = max(p.longestGap, now.Sub(lastAck))
			}
			lastAck = now
			p.acks.Add(1)
		}
	})
	return p
}

func (p *steadyProducer) stop() error {
	p.stopping.Store(true)
	p.running.Wait()
	return p.client.Close()
}
