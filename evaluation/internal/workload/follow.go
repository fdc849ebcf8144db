package workload

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// follow runs load while a member of a group consumes, and gives the number of records
// that load sent and the time until the last was handled. The member has joined, and
// caught up, before the clock starts. handled is told each later record's number, and when.
func follow(ctx context.Context, c Cell, handled func(n int, at time.Duration), load func(*fleet, time.Time) error) (int, time.Duration, error) {
	f, err := connectSteady(ctx, c)
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		check, before = newChecker(c.topic, c.connections), f.total()
		caughtUp      = make(chan struct{})
		ended         = make(chan error, 1)
		began         atomic.Pointer[time.Time]
		total         atomic.Int64
		took          time.Duration
	)
	total.Store(math.MaxInt64)
	go func() {
		ended <- c.Client.Consume(ctx, c.topic, func(value []byte) bool {
			n, ok := check.add(value)
			switch {
			case !ok:
			case check.count == before:
				close(caughtUp)
			case int64(check.count) == total.Load():
				took, ok = time.Since(*began.Load()), false
			case handled != nil && check.count > before:
				handled(n, time.Since(*began.Load()))
			}
			return ok
		})
	}()
	select {
	case err := <-ended:
		return 0, 0, errors.Join(check.verdict(f.acked, err), f.close())
	case <-caughtUp:
	}
	c.Process.Settle()
	began.Store(new(time.Now()))
	if err = load(f, *began.Load()); err == nil {
		// One more record, sent after the total is known, so that the handler cannot be left waiting.
		total.Store(int64(f.total() + 1))
		err = f.send(ctx, 0, 1)
	}
	if err != nil {
		cancel()
	}
	readErr := <-ended
	return f.total() - before, took, errors.Join(err, check.verdict(f.acked, readErr), f.close())
}

// together times records from their producers to a group's handler.
func together(ctx context.Context, c Cell) (result.Values, error) {
	records, took, err := follow(ctx, c, nil, func(f *fleet, _ time.Time) error {
		_, err := f.drive(ctx, c.Duration)
		return err
	})
	if err != nil {
		return nil, err
	}
	return timing(records, took, nil), nil
}

// spacing gives 10,000 records a second.
const spacing = 100 * time.Microsecond

// latency sends at a fixed rate, and times each record from when it was due until
// its handler ran.
func latency(ctx context.Context, c Cell) (result.Values, error) {
	c.Lead = 0 // a record's number says when it was due
	count := int(c.Duration / spacing)
	waits := make([]time.Duration, 0, count)
	var stolen float64
	records, took, err := follow(ctx, c, func(n int, at time.Duration) {
		waits = append(waits, at-time.Duration(n)*spacing) // number 0 went before the clock started
	}, func(f *fleet, began time.Time) error {
		cpu := result.ReadCPUTime()
		err := f.pace(ctx, began, spacing, count, func() {})
		stolen = cpu.StolenSince()
		return err
	})
	if err != nil {
		return nil, err
	}
	values := timing(records, took, waits)
	values[result.Stolen] = stolen
	return values, nil
}
