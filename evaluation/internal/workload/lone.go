package workload

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
)

// loneSpacing gives 1,000 records a second.
const loneSpacing = time.Millisecond

// lone times one producer on a topic of its own, while the workload's producers
// load another. Each record's wait runs from when it was due to its acknowledgement.
// The rate that lone gives is that of the load.
func lone(ctx context.Context, c Cell) (_ result.Values, err error) {
	quiet := c
	quiet.newTopic(shape{1, 1, c.valueBytes, 1})
	if err := c.Client.Create(ctx, quiet.topic); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Client.Delete(ctx, quiet.topic)) }()
	single, err := connect(ctx, quiet)
	if err != nil {
		return nil, err
	}
	load, err := connectSteady(ctx, c)
	if err != nil {
		return nil, errors.Join(err, single.close())
	}
	load.uncapped = true // the load must last as long as the lone producer
	values, err := timeBeside(ctx, single, load, c.Duration)
	if err := errors.Join(err, single.close(), load.close()); err != nil {
		return nil, err
	}
	_, singleErr := single.readBack(ctx, quiet)
	_, loadErr := load.readBack(ctx, c)
	return values, errors.Join(singleErr, loadErr)
}

func timeBeside(ctx context.Context, single, load *fleet, d time.Duration) (result.Values, error) {
	var waits []time.Duration
	before, began := load.total(), time.Now()
	paced := make(chan error, 1)
	go func() {
		paced <- single.pace(ctx, began, loneSpacing, int(d/loneSpacing), func() {
			now := time.Since(began)
			for n := len(waits) + 1; n < single.acked[0]; n++ {
				waits = append(waits, now-time.Duration(n)*loneSpacing)
			}
		})
	}()
	_, err := load.drive(ctx, d)
	took := time.Since(began)
	if err := errors.Join(err, <-paced); err != nil {
		return nil, err
	}
	return timing(load.total()-before, took, waits), nil
}
