package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/internal/crash/link"
	"github.com/weirmq/weir/internal/crash/proc"
)

// A forwarding is a running `weir forward`, and the broker that it sends to.
type forwarding struct {
	*proc.Forwarder
	destination *broker
}

// withBacklog runs a broker whose topic holds n records while use runs.
func (l *lab) withBacklog(ctx context.Context, c corpus, n int, use func(source *broker) error) error {
	return l.withBroker(ctx, nil, func(source *broker) error {
		if err := source.produce(ctx, c, 0, n); err != nil {
			return err
		}
		return use(source)
	})
}

// forward runs a forwarder from the source's start while watch runs. It reaches the destination at the address to.
func (l *lab) forward(ctx context.Context, source, destination *broker, to string, watch func(forwarding) error) error {
	const group = "uplink"
	forwarder, err := proc.StartForwarder(l.binary, io.Discard, topic, "-g", group, "-b", source.addr, "--to", to)
	if err != nil {
		return err
	}
	if err := watch(forwarding{forwarder, destination}); err != nil {
		_ = forwarder.Kill() // err may be that it has ended
		return err
	}
	if err := forwarder.Stop(); err != nil {
		return err
	}
	return source.DeleteGroup(ctx, group)
}

// awaitArrivals waits until at least n records are on the destination's disk, and returns how many are.
func (f forwarding) awaitArrivals(ctx context.Context, n int) (arrived int, err error) {
	err = await(ctx, "the forwarder", func() (bool, error) {
		arrived, err = f.destination.end(ctx)
		return arrived >= n, errors.Join(err, f.Running())
	})
	return arrived, err
}

// loopback compares forwarding a backlog, timed from the forwarder's exec, with producing the same records.
func (l *lab) loopback(ctx context.Context) ([]result.Figure, error) {
	n := l.scaled(4_000_000)
	var rates [][]float64
	err := l.withBacklog(ctx, l.readings, n, func(source *broker) (err error) {
		timed := func(send func(*broker) (rate float64, err error)) trial {
			return l.onBroker(ctx, nil, func(destination *broker) (float64, error) {
				rate, err := send(destination)
				if err == nil {
					_, err = destination.readBack(ctx, l.readings, 0, n)
				}
				return rate, err
			})
		}
		forwarded := func(destination *broker) (rate float64, err error) {
			began := time.Now()
			err = l.forward(ctx, source, destination, destination.addr, func(f forwarding) error {
				_, err := f.awaitArrivals(ctx, n)
				rate = perSecond(n, began)
				return err
			})
			return rate, err
		}
		straight := func(destination *broker) (float64, error) {
			began := time.Now()
			err := destination.produce(ctx, l.readings, 0, n)
			return perSecond(n, began), err
		}
		rates, err = l.interleave(timed(forwarded), timed(straight))
		return err
	})
	if err != nil {
		return nil, err
	}
	return []result.Figure{{
		What: "forwarding over loopback", Unit: "records/s", Rounds: rates[0],
		Against: "producing straight", Baseline: rates[1], AtLeast: 0.5,
	}}, nil
}

var slowShape = link.Shape{Delay: 200 * time.Millisecond, BitsPerSecond: 10_000_000}

// slowLink measures the bits of values that cross a slow link, from the first arrival to the last.
func (l *lab) slowLink(ctx context.Context) ([]result.Figure, error) {
	n := max(l.scaled(100_000), 20_000) // enough that the first arrival is not all of them
	var rates [][]float64
	err := l.withBacklog(ctx, l.readings, n, func(source *broker) (err error) {
		rates, err = l.interleave(l.onBroker(ctx, nil, func(destination *broker) (float64, error) {
			return l.crossSlowLink(ctx, source, destination, n)
		}))
		return err
	})
	if err != nil {
		return nil, err
	}
	return []result.Figure{{
		What: fmt.Sprintf("values forwarded with %v of delay each way", slowShape.Delay), Unit: "Mbit/s", Rounds: rates[0],
		Against: "the link", Baseline: []float64{float64(slowShape.BitsPerSecond) / 1e6}, AtLeast: 0.8,
	}}, nil
}

func (l *lab) crossSlowLink(ctx context.Context, source, destination *broker, n int) (megabits float64, err error) {
	slow, err := link.New(destination.addr, slowShape)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, slow.Close()) }()
	err = l.forward(ctx, source, destination, slow.Addr(), func(f forwarding) error {
		first, err := f.awaitArrivals(ctx, 1)
		if err != nil {
			return err
		}
		bits := 8 * l.readings.digest(first, n).bytes
		began := time.Now()
		_, err = f.awaitArrivals(ctx, n)
		megabits = perSecond(bits, began) / 1e6
		return err
	})
	if err != nil {
		return 0, err
	}
	_, err = destination.readBack(ctx, l.readings, 0, n)
	return megabits, err
}

// memory measures the forwarder's peak after a tenth of a large backlog, and after all of it.
// The destination keeps only its newest records, so that the disk holds the backlog once.
func (l *lab) memory(ctx context.Context) ([]result.Figure, error) {
	const valueBytes, checked = 1000, 50_000
	n := l.scaled(10_000_000)
	c := l.readings.padded(10_000, valueBytes)
	var early []float64
	var peaks [][]float64
	err := l.withBacklog(ctx, c, n, func(source *broker) (err error) {
		capped := []weir.TopicSetting{weir.RetentionBytes(256 << 20)}
		peaks, err = l.interleave(l.onBroker(ctx, capped, func(destination *broker) (peak float64, err error) {
			err = l.forward(ctx, source, destination, destination.addr, func(f forwarding) error {
				atTenth, err := f.peakAfter(ctx, n/10)
				if err != nil {
					return err
				}
				early = append(early, atTenth)
				peak, err = f.peakAfter(ctx, n)
				return err
			})
			if err == nil {
				_, err = destination.readBack(ctx, c, n-checked, n)
			}
			return peak, err
		}))
		return err
	})
	if err != nil {
		return nil, err
	}
	what := fmt.Sprintf("the forwarder's peak memory over a backlog of %.3g GB", float64(n)*valueBytes/1e9)
	return []result.Figure{
		{What: what, Unit: "MB", Rounds: peaks[0], AtMost: 50},
		{What: "the same peak, to show that it is flat", Unit: "MB", Rounds: peaks[0], Against: "after a tenth", Baseline: early, AtMost: 1.2},
	}, nil
}

// peakAfter is the most resident memory that the forwarder has had by the time that n records have arrived.
func (f forwarding) peakAfter(ctx context.Context, n int) (megabytes float64, err error) {
	if _, err := f.awaitArrivals(ctx, n); err != nil {
		return 0, err
	}
	process, err := procfs.NewProc(f.PID())
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM) / megabyte, errors.Join(err, f.Running())
}
