// Package workload is what is done to each system, the same for all of them.
package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// cellLimit bounds a measurement beyond its duration, however a system behaves.
const cellLimit = 90 * time.Second

type shape struct{ connections, batch, valueBytes, partitions int }

// Workload is one kind of measurement.
type Workload struct {
	Name string
	// Fresh asks for a server that has just started, and has done nothing else.
	Fresh bool
	// Counted means that nothing is timed, so that one round is enough. Its topic
	// stays, as a deletion that finished late would spoil the next count.
	Counted bool
	// By is the measurement that chooses among a system's ways of batching, if the choice matters.
	By string

	shape
	separate bool // each partition is a topic of its own
	// stretch, if set, multiplies the duration, and lifts the stop at system.MaxBytes.
	stretch time.Duration
	run     func(context.Context, Cell) (result.Values, error)
}

// Cell is a system, running, about to be measured.
type Cell struct {
	Env      *system.Env
	System   system.System
	Process  *system.Process // nil for the bare disk
	Client   system.Client
	Style    string
	Duration time.Duration
	// Lead is how long the load runs before the clock starts. With 0 the topic is timed as new.
	Lead time.Duration

	shape
	topic    system.Topic
	uncapped bool
}

var (
	busiest = shape{16, 100, 100, 1}
	keyed64 = shape{16, 100, 100, 64}
)

// All lists the workloads.
func All() []Workload {
	var all []Workload
	for _, connections := range []int{1, 16} {
		for _, batch := range []int{1, 10, 100} {
			w := Workload{Name: fmt.Sprintf("%dx%d", connections, batch), shape: shape{connections, batch, 100, 1}, run: produce}
			if batch > 1 {
				w.By = result.Rate
			}
			all = append(all, w)
		}
	}
	return slices.Concat(all, []Workload{
		{Name: "keyed-8", By: result.Rate, shape: shape{16, 100, 100, 8}, run: produce},
		{Name: "keyed-64", By: result.Rate, shape: keyed64, run: produce},
		{Name: "keyed-512", By: result.Rate, shape: shape{16, 100, 100, 512}, run: produce},
		{Name: "keyed-16x1", shape: shape{16, 1, 100, 64}, run: produce},
		{Name: "keyed-1x100", By: result.Rate, shape: shape{1, 100, 100, 64}, run: produce},
		{Name: "topics-64", shape: keyed64, separate: true, run: produce}, // no NATS batch spans streams
		{Name: "lone", By: result.P99, shape: keyed64, run: lone},
		{Name: "1KiB", By: result.Rate, shape: shape{16, 100, 1 << 10, 1}, run: produce},
		{Name: "64KiB", By: result.Rate, shape: shape{16, 10, 64 << 10, 1}, run: produce},
		{Name: "together", By: result.Rate, shape: busiest, run: together},
		{Name: "keyed-together", By: result.Rate, shape: keyed64, run: together},
		{Name: "catch-up", shape: busiest, run: catchUp},
		{Name: "latency", By: result.P99, shape: shape{1, 1, 100, 1}, run: latency},
		{Name: "fsync-append", run: probeDisk(false)},
		{Name: "fsync-overwrite", run: probeDisk(true)},
		{Name: "bytes-1", Counted: true, shape: shape{1, 1, 100, 1}, run: countBytes},
		{Name: "bytes-10", Counted: true, By: result.Wire, shape: shape{1, 10, 100, 1}, run: countBytes},
		{Name: "bytes-100", Counted: true, By: result.Wire, shape: shape{1, 100, 100, 1}, run: countBytes},
		{Name: "process", Fresh: true, shape: busiest, run: weighProcess},
		{Name: "keyed-process", Fresh: true, shape: keyed64, run: weighProcess},
		{Name: "nodes-idle", Fresh: true, shape: busiest, run: weighNodes},
		{Name: "cli-produce", shape: busiest, run: cliProduce},
		{Name: "cli-bench", run: cliBench},
		{Name: "long-1x1", shape: shape{1, 1, 100, 1}, stretch: 20, run: produce},
		{Name: "long-16x100", shape: busiest, stretch: 20, run: produce},
		{Name: "long-keyed-64", shape: keyed64, stretch: 20, run: produce},
	}, jobWorkloads())
}

// Named finds a workload.
func Named(name string) (Workload, error) {
	for _, w := range All() {
		if w.Name == name {
			return w, nil
		}
	}
	return Workload{}, fmt.Errorf("no workload is named %q", name)
}

var topics atomic.Int64

func (c *Cell) newTopic(s shape) {
	c.shape = s
	c.topic = system.Topic{Name: fmt.Sprintf("t%d", topics.Add(1)), Partitions: s.partitions, ValueBytes: s.valueBytes, Style: c.Style}
}

// Measure runs the workload once, on a topic of its own.
func (w Workload) Measure(ctx context.Context, c Cell) (result.Values, error) {
	if w.stretch > 0 {
		c.Duration *= w.stretch
		c.uncapped = true
	}
	ctx, cancel := context.WithTimeout(ctx, 2*c.Duration+cellLimit)
	defer cancel()
	if w.shape == (shape{}) {
		return w.run(ctx, c)
	}
	c.newTopic(w.shape)
	c.topic.Separate = w.separate
	if err := c.Client.Create(ctx, c.topic); err != nil {
		return nil, fmt.Errorf("making a topic: %w", err)
	}
	values, err := w.run(ctx, c)
	if w.Counted {
		return values, err
	}
	return values, errors.Join(err, c.Client.Delete(ctx, c.topic))
}

// produce times acknowledged records, and then reads them back.
func produce(ctx context.Context, c Cell) (result.Values, error) {
	f, err := connectSteady(ctx, c)
	if err != nil {
		return nil, err
	}
	if c.Lead == 0 { // after a lead, what the server has put off belongs to its steady state
		c.Process.Settle()
	}
	began := time.Now()
	waits, err := f.drive(ctx, c.Duration)
	values := timing(len(waits)*c.batch, time.Since(began), waits)
	if err := errors.Join(err, f.close()); err != nil {
		return nil, err
	}
	_, err = f.readBack(ctx, c)
	return values, err
}

// catchUp times the reading of a backlog, which the page cache still holds.
func catchUp(ctx context.Context, c Cell) (result.Values, error) {
	f, err := connect(ctx, c)
	if err != nil {
		return nil, err
	}
	_, err = f.drive(ctx, 2*c.Duration)
	if err := errors.Join(err, f.close()); err != nil {
		return nil, err
	}
	c.Process.Settle()
	took, err := f.readBack(ctx, c)
	if err != nil {
		return nil, err
	}
	return timing(f.total(), took, nil), nil
}
