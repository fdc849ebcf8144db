package system

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// natsWorkers raises the limit on unacknowledged jobs from 1,000, which is less than 16 workers' batches.
var natsWorkers = jetstream.ConsumerConfig{Durable: "workers", AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 4000}

// Work uses Messages, which overlaps its pulls and which the client recommends over Fetch.
// A worker that confirms waits for the server's reply to the last acknowledgement of each batch.
func (c natsClient) Work(ctx context.Context, t Topic, w Worker, run func([]byte)) error {
	lasting := context.WithoutCancel(ctx)
	return c.with(func(js jetstream.JetStream) error {
		consumer, err := js.CreateOrUpdateConsumer(lasting, t.Name, natsWorkers)
		if err != nil {
			return err
		}
		messages, err := consumer.Messages(jetstream.PullMaxMessages(w.Batch))
		if err != nil {
			return err
		}
		defer messages.Stop()
		defer context.AfterFunc(ctx, messages.Stop)()
		for n := 1; ; n++ {
			m, err := messages.Next()
			if ctx.Err() != nil {
				return js.Conn().Flush()
			}
			if err != nil {
				return err
			}
			run(m.Data())
			if w.Confirms && n%w.Batch == 0 {
				err = m.DoubleAck(lasting)
			} else {
				err = m.Ack()
			}
			if err != nil {
				return err
			}
		}
	})
}

func (c natsClient) Unfinished(ctx context.Context, t Topic) (jobs int, _ error) {
	err := c.with(func(js jetstream.JetStream) error {
		consumer, err := js.Consumer(ctx, t.Name, natsWorkers.Durable)
		if err == nil {
			info := consumer.CachedInfo()
			jobs = info.NumAckPending + int(info.NumPending)
		}
		return err
	})
	return jobs, err
}
