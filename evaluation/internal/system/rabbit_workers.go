package system

import (
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Work prefetches a batch, and acknowledges half a batch at a time, so that more
// jobs are on their way while it runs the rest. AMQP has no reply to an acknowledgement.
func (c rabbitClient) Work(ctx context.Context, t Topic, w Worker, run func([]byte)) error {
	return c.with(func(channel *amqp.Channel) error {
		if err := channel.Qos(w.Batch, 0, false); err != nil {
			return err
		}
		deliveries, err := channel.Consume(partsOf(t)[0], "", false, false, false, false, nil)
		var last uint64 // a channel numbers its deliveries from 1
		half := uint64(max(1, w.Batch/2))
		for err == nil {
			select {
			case <-ctx.Done():
				if last%half != 0 {
					err = channel.Ack(last, true)
				}
				return errors.Join(err, channel.Close())
			case d, open := <-deliveries:
				if !open {
					return amqp.ErrClosed
				}
				run(d.Body)
				last = d.DeliveryTag
				if last%half == 0 {
					err = channel.Ack(last, true)
				}
			}
		}
		return err
	})
}

// Unfinished counts the jobs that are ready. Those that a worker left unacknowledged are ready again.
func (c rabbitClient) Unfinished(_ context.Context, t Topic) (jobs int, _ error) {
	err := c.with(func(channel *amqp.Channel) error {
		queue, err := channel.QueueDeclarePassive(partsOf(t)[0], true, false, false, false, nil)
		jobs = queue.Messages
		return err
	})
	return jobs, err
}
