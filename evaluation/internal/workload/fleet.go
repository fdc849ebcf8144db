package workload

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// fleet is a workload's producers, each on its own connection.
type fleet struct {
	shape
	producers []system.Producer
	sources   []*source
	acked     []int
	uncapped  bool // drive does not stop at system.MaxBytes
}

// connect opens the producers and sends one batch on each, so that no system's
// handshakes, metadata or first files fall within the time measured.
func connect(ctx context.Context, c Cell) (*fleet, error) {
	f := &fleet{shape: c.shape, acked: make([]int, c.connections), uncapped: c.uncapped}
	for i := range c.connections {
		p, err := c.Client.Producer(ctx, c.topic)
		if err != nil {
			return nil, errors.Join(err, f.close())
		}
		f.producers = append(f.producers, p)
		f.sources = append(f.sources, &source{producer: i, size: c.valueBytes, keyed: c.partitions > 1})
	}
	if err := f.each(func(i int) error { return f.send(ctx, i, f.batch) }); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *fleet) each(do func(i int) error) error {
	errs := make([]error, len(f.producers))
	var wg sync.WaitGroup
	for i := range f.producers {
		wg.Go(func() { errs[i] = do(i) })
	}
	wg.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

func (f *fleet) send(ctx context.Context, i, records int) error {
	if err := f.producers[i].Send(ctx, f.sources[i].next(records)); err != nil {
		return err
	}
	f.acked[i] += records
	return nil
}

// drive has each producer send a batch and wait for it, again and again, until
// the time is up or it has sent its share of system.MaxBytes. It gives each wait.
func (f *fleet) drive(ctx context.Context, d time.Duration) ([]time.Duration, error) {
	most := system.MaxBytes / (f.connections * f.valueBytes * f.batch) // batches of each producer
	waits := make([][]time.Duration, f.connections)
	began := time.Now()
	err := f.each(func(i int) error {
		for sent := time.Since(began); (f.uncapped || len(waits[i]) < most) && (sent < d || waits[i] == nil); {
			if err := f.send(ctx, i, f.batch); err != nil {
				return err
			}
			now := time.Since(began)
			waits[i], sent = append(waits[i], now-sent), now
		}
		return nil
	})
	return slices.Concat(waits...), err
}

func (f *fleet) total() (records int) {
	for _, n := range f.acked {
		records += n
	}
	return records
}

func (f *fleet) close() error { return f.each(func(i int) error { return f.producers[i].Close() }) }

// readBack checks that all that was acknowledged is there. It gives the time from
// before the reader connected until it had the last record.
func (f *fleet) readBack(ctx context.Context, c Cell) (took time.Duration, _ error) {
	check, total, began := newChecker(c.topic, f.connections), f.total(), time.Now()
	err := c.Client.Read(ctx, c.topic, func(value []byte) bool {
		if _, ok := check.add(value); ok && check.count < total {
			return true
		}
		took = time.Since(began)
		return false
	})
	return took, check.verdict(f.acked, err)
}

// timing sums up records that took so long in all, and their waits.
func timing(records int, took time.Duration, waits []time.Duration) result.Values {
	values := result.Values{result.Records: float64(records), result.Rate: float64(int(float64(records) / took.Seconds()))}
	if len(waits) > 0 {
		slices.Sort(waits)
		values[result.P50], values[result.P99] = ms(percentile(waits, 50)), ms(percentile(waits, 99))
	}
	return values
}

// percentile is by nearest rank.
func percentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)*p+99)/100-1]
}

func ms(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
