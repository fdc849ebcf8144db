package system

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
)

var errPostponed = weir.RetryAfter(time.Hour, errors.New("the mail server refused the message"))

// Work joins the shared group that has the topic's name.
func (c weirClient) Work(ctx context.Context, t Topic, w Worker, run func([]byte)) error {
	options := []weir.Option{weir.Shared()}
	if w.Confirms {
		options = append(options, weir.CommitEachRecord())
	}
	if w.Silent {
		options = append(options, weir.SessionTimeout(limits.MaxSession))
	}
	var outcome error
	if w.Postpones {
		outcome = errPostponed
		options = append(options, weir.DrainTimeout(time.Minute)) // the failure of a cancelled handler would not count
	}
	return c.with(context.WithoutCancel(ctx), func(client *weir.Client) error {
		if w.Batch == 1 {
			return client.Consume(ctx, t.Name, []string{t.Name}, func(_ context.Context, m weir.Message) error {
				run(m.Value)
				return outcome
			}, options...)
		}
		return client.ConsumeBatches(ctx, t.Name, []string{t.Name}, func(_ context.Context, batch []weir.Message) error {
			for i := range batch {
				run(batch[i].Value)
			}
			return outcome
		}, append(options, weir.BatchSize(w.Batch))...)
	})
}

func (c weirClient) Unfinished(ctx context.Context, t Topic) (jobs int, _ error) {
	group, err := DescribeWeirGroup(ctx, c.addr, t)
	for _, p := range group.Partitions {
		jobs += int(p.Lag)
	}
	return jobs, err
}

// DescribeWeirGroup describes the group of a topic's workers or consumers.
func DescribeWeirGroup(ctx context.Context, addr string, t Topic) (group weir.GroupInfo, _ error) {
	err := weirClient{addr: addr}.with(ctx, func(client *weir.Client) (err error) {
		group, err = client.DescribeGroup(ctx, t.Name)
		return err
	})
	return group, err
}
