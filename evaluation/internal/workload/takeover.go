package workload

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/evaluation/internal/result"
	"github.com/weirmq/weir/evaluation/internal/system"
)

// Takeover kills a consumer in the middle of a record while a second stands by. It times,
// from the kill, the second's handling of that record, and of one sent just afterwards.
// The second is given three Durations to join, as not every client says when it has.
func Takeover(ctx context.Context, c Cell) (_ result.Values, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*cellLimit)
	defer cancel()
	c.newTopic(shape{partitions: 1})
	if err := c.Client.Create(ctx, c.topic); err != nil {
		return nil, err
	}
	producer, err := c.Client.Producer(ctx, c.topic)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, producer.Close()) }()
	send := func(value string) error { return producer.Send(ctx, []system.Record{{Value: []byte(value)}}) }

	first, err := system.StartConsumer(c.System, c.Process.Addr, c.topic, result.HeldTime)
	if err != nil {
		return nil, err
	}
	defer first.Kill()
	if err := send(result.HeldTime); err != nil {
		return nil, err
	}
	if _, err := awaitValues(ctx, first, time.Now(), 1); err != nil {
		return nil, err
	}
	second, err := system.StartConsumer(c.System, c.Process.Addr, c.topic, "")
	if err != nil {
		return nil, err
	}
	defer second.Kill()
	select {
	case <-second.Values:
		return nil, errors.New("the second consumer ended, or got the record, while the first was alive")
	case <-time.After(3 * c.Duration):
	}
	killed := time.Now()
	first.Kill()
	if err := send(result.NextTime); err != nil {
		return nil, err
	}
	return awaitValues(ctx, second, killed, 2)
}

// awaitValues gives the time at which each of n values reached a consumer. The values are the measurements' names.
func awaitValues(ctx context.Context, consumer *system.Consumer, since time.Time, n int) (result.Values, error) {
	times := result.Values{}
	for len(times) < n {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case value, open := <-consumer.Values:
			if !open {
				return nil, errors.New("a consumer ended")
			}
			if _, again := times[value]; !again {
				times[value] = ms(time.Since(since))
			}
		}
	}
	return times, nil
}
