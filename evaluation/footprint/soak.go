package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
)

const soakSamples = 240

type sample struct {
	Seconds     float64 `json:"seconds"`
	MemoryMB    float64 `json:"memory_mb"`
	Goroutines  float64 `json:"goroutines"`
	Descriptors float64 `json:"descriptors"`
	LogMB       float64 `json:"log_mb"`
}

func (b *broker) sample(ctx context.Context, began time.Time) (sample, error) {
	m, err := b.scrape(ctx)
	return sample{
		time.Since(began).Round(time.Millisecond).Seconds(), m["process_resident_memory_bytes"] / megabyte,
		m["go_goroutines"], m["process_open_fds"], m["weir_log_bytes"] / megabyte,
	}, err
}

// soakTopics has a topic for each kind of retention.
var soakTopics = map[string][]weir.TopicSetting{
	"aged":   {weir.Partitions(4), weir.Retention(time.Minute)},
	"capped": {weir.Partitions(4), weir.RetentionBytes(8e6), weir.Durability("interval")},
	"ring":   {weir.Partitions(2), weir.Capacity(5000), weir.Durability("fast")},
}

func (l *lab) soak(ctx context.Context, duration time.Duration) error {
	return l.with(ctx, "soak", func(b *broker) error {
		for name, s := range soakTopics {
			if _, err := b.client.CreateTopic(ctx, name, s...); err != nil {
				return err
			}
		}
		began := time.Now()
		before, err := b.sample(ctx, began)
		if err != nil {
			return err
		}
		c := &churn{broker: b}
		if err := l.watch(ctx, c, began, duration); err != nil {
			return err
		}
		// The steady group finishes its work, and the broker lets the last clients go.
		if err := errors.Join(c.consumeAged(ctx, weir.UntilEnd()), pause(ctx, 5*time.Second)); err != nil {
			return err
		}
		after, err := b.sample(ctx, began)
		if err != nil {
			return err
		}
		l.judgeDrift()
		l.judge("goroutines left when the clients have gone", after.Goroutines-before.Goroutines, 2, "more than at the start")
		l.judge("records that the steady group did not get exactly once", float64(abs(c.rounds.Load()*soakBatch-c.read.Load())), 0, "records")
		l.Values = map[string]float64{
			"minutes": duration.Minutes(), "records": float64(c.rounds.Load() * soakBatch * int64(len(soakTopics))),
			"members": float64(c.members.Load()), "vanished": float64(c.vanished.Load()), "topics_made_and_deleted": float64(c.topics.Load()),
		}
		return nil
	})
}

func abs(n int64) int64 { return max(n, -n) }

// watch runs the churn for the duration, and takes the samples.
func (l *lab) watch(ctx context.Context, c *churn, began time.Time, duration time.Duration) error {
	tasks, ctx := errgroup.WithContext(ctx)
	running, stop := context.WithCancel(ctx)
	defer stop()
	// Each turn is finished under ctx, so that the end of the soak is no error.
	every := func(period time.Duration, count *atomic.Int64, turn func(ctx context.Context, n int64) error) {
		tasks.Go(func() error {
			for pause(running, period) == nil {
				n := count.Add(1)
				tasks.Go(func() error { return turn(ctx, n) })
			}
			return nil
		})
	}
	every(100*time.Millisecond, &c.rounds, c.produce)
	every(time.Second, &c.members, c.comeAndGo)
	every(500*time.Millisecond, &c.vanished, c.vanish)
	every(5*time.Second, &c.topics, c.makeAndDelete)
	tasks.Go(func() error { return c.consumeAged(running) })
	tasks.Go(func() error {
		defer stop()
		for i := range soakSamples {
			err := pause(ctx, time.Until(began.Add(duration*time.Duration(i+1)/soakSamples)))
			s, sampleErr := c.sample(ctx, began)
			if err = errors.Join(err, sampleErr); err != nil {
				return err
			}
			l.Samples = append(l.Samples, s)
			if i%12 == 11 {
				log.Printf("%+v", s)
			}
		}
		return nil
	})
	return tasks.Wait()
}

// judgeDrift compares the last quarter with the second. In the first, the
// topics are still filling.
func (l *lab) judgeDrift() {
	quarter := len(l.Samples) / 4
	for _, m := range []struct {
		name string
		of   func(sample) float64
	}{
		{"memory", func(s sample) float64 { return s.MemoryMB }},
		{"goroutines", func(s sample) float64 { return s.Goroutines }},
		{"descriptors", func(s sample) float64 { return s.Descriptors }},
		{"the logs", func(s sample) float64 { return s.LogMB }},
	} {
		var values []float64
		for _, s := range l.Samples {
			values = append(values, m.of(s))
		}
		growth := median(values[3*quarter:])/median(values[quarter:2*quarter]) - 1
		l.judge(fmt.Sprintf("growth of %s, second quarter to last", m.name), 100*growth, 10, "%")
	}
}
