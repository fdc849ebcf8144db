package crash

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/forwardcheck"
)

// sensors are the producers of a run of forwarding: one for each topic, at a
// steady rate. They outlive the source's crashes.
type sensors struct {
	plan     forwardPlan
	ledger   *forwardcheck.Ledger
	stopping atomic.Bool
	left     atomic.Int64 // producers that have not finished
	running  errgroup.Group

	mu   sync.Mutex
	ends map[topicPartition]int64 // one past the last acknowledged offset
}

type topicPartition struct {
	topic     string
	partition int
}

// startSensors calls fail if a batch is given up on.
func startSensors(ctx context.Context, p forwardPlan, ledger *forwardcheck.Ledger, source *station, fail func(error)) *sensors {
	s := &sensors{plan: p, ledger: ledger, ends: map[topicPartition]int64{}}
	s.left.Store(int64(len(forwardTopics)))
	for i, topic := range forwardTopics {
		s.running.Go(func() error {
			defer s.left.Add(-1)
			client, err := source.dial(ctx, source.relay.addr())
			if err == nil {
				err = s.produce(ctx, client, topic, share(p.records, len(forwardTopics), i))
				err = errors.Join(err, client.Close())
			}
			if err != nil {
				fail(fmt.Errorf("produce: %w", err))
			}
			return err
		})
	}
	return s
}

func (s *sensors) finished() bool { return s.left.Load() == 0 }

// acknowledgedEnd is the sum of the partitions' ends, as far as the source has acknowledged them.
func (s *sensors) acknowledgedEnd() (sum int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, end := range s.ends {
		sum += end
	}
	return sum
}

// stop waits until all that was sent is acknowledged.
func (s *sensors) stop() error {
	s.stopping.Store(true)
	return s.running.Wait()
}

// produce sends quota records or, if the plan sets no number, goes on until it is stopped.
func (s *sensors) produce(ctx context.Context, client *weir.Client, topic string, quota int) error {
	rng := newRand(s.plan.seed, topic)
	gap := time.Second * time.Duration(len(forwardTopics)) / time.Duration(s.plan.perSecond)
	began := time.Now()
	for sent := 0; !s.stopping.Load(); {
		size := 1 + rng.IntN(20)
		if s.plan.records > 0 {
			size = min(size, quota-sent)
		}
		if size == 0 {
			break
		}
		if err := s.sendBatch(ctx, client, rng, topic, size); err != nil {
			return err
		}
		sent += size
		if err := sleep(ctx, time.Until(began.Add(time.Duration(sent)*gap))); err != nil {
			return err
		}
	}
	return client.Flush(ctx)
}

func (s *sensors) sendBatch(ctx context.Context, client *weir.Client, rng *rand.Rand, topic string, size int) error {
	records := make([]weir.Record, size)
	ids := make([]int, size)
	for i := range records {
		r := randomReading(rng, topic, s.plan.source.partitions)
		ids[i] = s.ledger.Send(r)
		records[i] = weir.Record{Key: r.Key, Value: r.Value, Time: r.Time, Partition: &r.Partition}
		for _, h := range r.Headers {
			records[i].Headers = append(records[i].Headers, weir.Header(h))
		}
	}
	acknowledge := func(positions []weir.Position, _ error) { // Flush returns the error
		s.mu.Lock()
		defer s.mu.Unlock()
		for i, at := range positions {
			if at.Offset >= 0 {
				s.ends[topicPartition{topic, at.Partition}] = at.Offset + 1
				s.ledger.Acknowledged(ids[i])
			}
		}
	}
	return client.ProduceAsync(ctx, topic, acknowledge, records...)
}

// randomReading mixes null, empty and ordinary keys and headers. Half have a time of their own.
func randomReading(rng *rand.Rand, topic string, partitions int) forwardcheck.Record {
	r := forwardcheck.Record{Topic: topic, Partition: rng.IntN(partitions), Key: optionalBytes(rng)}
	r.Value = randomBytes(rng, forwardcheck.IDBytes+rng.IntN(200))
	for range rng.IntN(4) {
		r.Headers = append(r.Headers, forwardcheck.Header{Key: fmt.Sprint("h", rng.IntN(3)), Value: optionalBytes(rng)})
	}
	if rng.IntN(2) == 0 {
		r.Time = time.UnixMilli(1e12 + rng.Int64N(1e12))
	}
	return r
}

func optionalBytes(rng *rand.Rand) []byte {
	if rng.IntN(8) == 0 {
		return nil
	}
	return randomBytes(rng, rng.IntN(12))
}

func randomBytes(rng *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}
