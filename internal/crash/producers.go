package crash

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/check"
	"github.com/weirmq/weir/internal/crash/proc"
)

// recordOverhead is more than a key, a record's framing and the headers of a batch and a segment add to a value.
const recordOverhead = 100

// producers send a plan's batches, one for each turn that they are given. They
// outlive the broker, so their clients' retries are part of what is tested.
type producers struct {
	plan    plan
	ledger  *check.Ledger
	turns   chan struct{}
	running errgroup.Group
}

// startProducers calls fail if a batch is given up on.
func startProducers(ctx context.Context, p plan, ledger *check.Ledger, dial func() (*weir.Client, error), fail func(error)) *producers {
	ps := &producers{plan: p, ledger: ledger, turns: make(chan struct{})}
	for number := range p.producers {
		ps.running.Go(func() error {
			client, err := dial()
			if err == nil {
				defer func() { _ = client.Close() }()
				err = ps.produce(ctx, client, number, fail)
			}
			if err != nil {
				fail(fmt.Errorf("produce: %w", err))
			}
			return err
		})
	}
	return ps
}

// send returns once some producer has taken on one more batch.
func (ps *producers) send(ctx context.Context) error {
	select {
	case ps.turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for acknowledgements: %w", context.Cause(ctx))
	}
}

// finish waits until every batch is acknowledged. No turn may follow.
func (ps *producers) finish() error {
	close(ps.turns)
	return ps.running.Wait()
}

func (ps *producers) produce(ctx context.Context, client *weir.Client, number int, fail func(error)) error {
	rng := newRand(ps.plan.seed, "producer"+strconv.Itoa(number))
	window := make(chan struct{}, ps.plan.window)
	for {
		select {
		case window <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		select {
		case _, more := <-ps.turns:
			if !more {
				return client.Flush(ctx)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		records, ids := ps.batch(rng, number)
		err := client.ProduceAsync(ctx, topic, func(positions []weir.Position, err error) {
			now := time.Now()
			for i, at := range positions {
				if at.Offset >= 0 {
					ps.ledger.Acknowledged(ids[i], at.Partition, at.Offset, now)
				}
			}
			if err != nil {
				fail(fmt.Errorf("produce: %w", err))
			}
			<-window
		}, records...)
		if err != nil {
			return err
		}
	}
}

// batch makes numbered records of random bytes, and enters them in the ledger.
func (ps *producers) batch(rng *rand.Rand, producer int) ([]weir.Record, []uint64) {
	records := make([]weir.Record, ps.plan.batch.draw(rng))
	ids := make([]uint64, len(records))
	for i := range records {
		r := &records[i]
		size := ps.plan.value.draw(rng)
		word := rng.Uint64()
		for r.Value = make([]byte, 0, size+8); len(r.Value) < size; {
			r.Value = binary.BigEndian.AppendUint64(r.Value, word)
			if !ps.plan.compressed {
				word = rng.Uint64()
			}
		}
		r.Value = r.Value[:size]
		if ps.plan.keyed {
			r.Key = strconv.AppendInt(nil, rng.Int64N(1000), 10)
		}
		ids[i] = ps.ledger.Send(producer, size+recordOverhead, func(id uint64) uint32 {
			binary.BigEndian.PutUint64(r.Value, id)
			_, sum := proc.Identify(r.Key, r.Value)
			return sum
		})
	}
	return records, ids
}
