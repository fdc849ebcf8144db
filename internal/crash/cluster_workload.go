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
	"github.com/weirmq/weir/internal/crash/proc"
)

// The topics and groups of a cluster's workload.
const (
	keyedTopic  = "keyed"  // gets batches from keyed producers, and has a reader
	ringTopic   = "ring"   // has a capacity, a reader, and purges
	ordersTopic = "orders" // gets a record through each node, and has the ordered group
	tasksTopic  = "tasks"  // gets plain and scheduled records, and has the shared group
	churnTopic  = "churn"  // is deleted and made again

	orderedGroup  = "billing"
	sharedGroup   = "workers"
	bookmarkGroup = "bookmark" // has no members, and is moved by seeks
)

// Clients are slow for most of a run, so that many runs fit on one machine.
const (
	strollPace = 300 * time.Millisecond
	rushPace   = 4 * time.Millisecond
)

// A clusterWorkload is the clients of a run. Each is a goroutine with a weir.Client of its own.
type clusterWorkload struct {
	*testbed
	plan    clusterPlan
	history *clusterHistory
	fail    context.CancelCauseFunc // ends the run

	rushing   atomic.Pointer[rush]
	finishing chan struct{} // closed when the writers are to stop
	writers   sync.WaitGroup

	stopConsumers context.CancelFunc
	consumers     sync.WaitGroup
	tasks         taskLog
}

// A rush is a short time in which the writers hurry.
type rush struct {
	until time.Time
	next  chan struct{} // closed when another rush begins
}

// fillClusterTopics makes the topics that last, and gives them their first records.
func fillClusterTopics(ctx context.Context, client *weir.Client, p clusterPlan, history *clusterHistory) error {
	history.note(func(h *clustercheck.History) { h.Capacities = map[string]int64{ringTopic: p.capacity} })
	fill := func(topic string, records int, settings ...weir.TopicSetting) error {
		if _, err := client.CreateTopic(ctx, topic, settings...); err != nil {
			return err
		}
		return history.produce(ctx, client, topic, randomKeys(newRand(p.seed, topic), records)...)
	}
	return errors.Join(
		fill(keyedTopic, p.oldRecords, weir.Partitions(3)),
		fill(ringTopic, p.oldRecords, weir.Capacity(p.capacity)),
		fill(ordersTopic, 4, weir.Partitions(2)),
		fill(tasksTopic, 4),
	)
}

func randomKeys(rng *rand.Rand, n int) (keys [][]byte) {
	for range n {
		keys = append(keys, fmt.Appendf(nil, "key-%d", rng.IntN(16)))
	}
	return keys
}

// start runs the clients. Their lists of addresses begin at different nodes.
func (w *clusterWorkload) start(ctx context.Context) {
	w.finishing = make(chan struct{})
	w.rushing.Store(&rush{next: make(chan struct{})})
	a, b, c := w.nodes[0], w.nodes[1], w.nodes[2]

	w.write(ctx, "keyed-1", w.addrs(a), proc.Patience, w.producer(keyedTopic, 8))
	w.write(ctx, "keyed-2", w.addrs(b), proc.Patience, w.producer(keyedTopic, 8))
	w.write(ctx, "ring", w.addrs(c), proc.Patience, w.producer(ringTopic, 8))
	w.write(ctx, "tasks", w.addrs(a), proc.Patience, w.produceOrSchedule)
	w.write(ctx, "operator", w.addrs(b), 0, newClusterOperator(w.history).step) // which must make one try of each request
	for _, n := range w.nodes {
		w.write(ctx, "orders-"+n.name, n.addr, proc.Patience, w.producer(ordersTopic, 1))
		w.write(ctx, "observer-"+n.name, n.addr, proc.Patience, w.observe)
	}

	ctx, w.stopConsumers = context.WithCancel(ctx)
	w.consume(ctx, "reader", w.addrs(c), w.read)
	w.consume(ctx, orderedGroup, w.addrs(a), w.consumeInOrder)
	w.consume(ctx, sharedGroup, w.addrs(b), w.work)
}

// A writer is a client that takes a step now and then.
type writer struct {
	*weir.Client
	name string
	rng  *rand.Rand
}

// write has a client take steps until the writers are to stop. An error of step ends the run.
func (w *clusterWorkload) write(ctx context.Context, name, addrs string, retryFor time.Duration, step func(context.Context, writer) error) {
	w.writers.Go(func() {
		self := writer{name: name, rng: newRand(w.plan.seed, name)}
		for self.Client == nil {
			if !w.pause(ctx, self.rng) {
				return
			}
			self.Client, _ = w.dial(ctx, name, addrs, weir.RetryFor(retryFor)) // a fault may be in the way
		}
		for w.pause(ctx, self.rng) {
			if err := step(ctx, self); err != nil {
				w.fail(fmt.Errorf("client %s: %w", name, err))
			}
		}
		// The history has the outcome of each record.
		_ = self.Flush(ctx)
		_ = self.Close()
	})
}

// pause waits for a writer's next step, and reports false if there is to be none.
func (w *clusterWorkload) pause(ctx context.Context, rng *rand.Rand) bool {
	current, pace := w.rushing.Load(), strollPace
	if time.Now().Before(current.until) {
		pace = rushPace
	}
	select {
	case <-time.After(time.Duration(rng.Int64N(int64(2 * pace)))):
		return true
	case <-current.next:
		return true
	case <-w.finishing:
		return false
	case <-ctx.Done():
		return false
	}
}

// hurry has the writers take their steps quickly for a while.
func (w *clusterWorkload) hurry(d time.Duration) {
	previous := w.rushing.Swap(&rush{until: time.Now().Add(d), next: make(chan struct{})})
	close(previous.next)
}

// consume runs a consumer until stopConsumers. No fault may end it sooner.
func (w *clusterWorkload) consume(ctx context.Context, name, addrs string, run func(context.Context, *weir.Client) error) {
	w.consumers.Go(func() {
		client, err := w.dial(ctx, name, addrs, weir.RetryFor(proc.Patience))
		if err == nil {
			err = errors.Join(run(ctx, client), client.Close())
		}
		if ctx.Err() == nil {
			w.fail(errors.Join(fmt.Errorf("client %s ended by itself", name), err))
		}
	})
}

// stopWriters returns once each of their requests has its outcome.
func (w *clusterWorkload) stopWriters() {
	close(w.finishing)
	w.writers.Wait()
}

// producer returns a step that sends up to that many keyed records, and does not wait for the answer.
func (w *clusterWorkload) producer(topic string, most int) func(context.Context, writer) error {
	return func(ctx context.Context, self writer) error {
		like := clustercheck.Produce{Partition: clustercheck.Partition{Topic: topic}, Stream: self.name}
		s := w.history.send(like, randomKeys(self.rng, 1+self.rng.IntN(most))...)
		return self.ProduceAsync(ctx, topic, func(positions []weir.Position, err error) {
			w.history.answer(s, positions, err)
			if err != nil { // no fault lasts as long as the producer retries
				w.fail(fmt.Errorf("client %s: %w", self.name, err))
			}
		}, s.records...)
	}
}

func (w *clusterWorkload) produceOrSchedule(ctx context.Context, self writer) error {
	if self.rng.IntN(2) == 0 {
		return w.producer(tasksTopic, 1)(ctx, self)
	}
	like := clustercheck.Produce{Partition: clustercheck.Partition{Topic: tasksTopic}, Offset: clustercheck.NoOffset, MayRepeat: true}
	s := w.history.send(like, nil)
	delay := time.Duration(self.rng.IntN(500)) * time.Millisecond
	_, err := self.Schedule(ctx, tasksTopic, weir.After(delay), s.records...)
	w.history.answer(s, nil, err)
	return nil
}
