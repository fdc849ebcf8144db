package crash

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/crash/clustercheck"
)

// observerPatience is short, so that a paused leader wakes to questions that were asked after its successor began.
const observerPatience = 150 * time.Millisecond

// observe asks one node a question whose answer must not be stale. A question may go unanswered.
func (w *clusterWorkload) observe(ctx context.Context, self writer) error {
	ctx, cancel := context.WithTimeout(ctx, observerPatience)
	defer cancel()
	var err error
	switch self.rng.IntN(4) {
	case 0:
		_, err = w.history.readEnds(ctx, self.Client, pick(self.rng, keyedTopic, ringTopic, ordersTopic, tasksTopic))
	case 1:
		_, _ = w.history.lookUpChurn(ctx, self.Client)
	case 2:
		_, err = w.history.readGroup(ctx, self.Client, bookmarkGroup)
	default:
		_, err = w.history.readGroup(ctx, self.Client, orderedGroup)
	}
	if errors.Is(err, weir.ErrUnknownTopic) { // of a topic that is never deleted
		return err
	}
	return nil
}

func (c *clusterHistory) readEnds(ctx context.Context, client *weir.Client, topic string) ([]weir.PartitionInfo, error) {
	call := c.now()
	_, partitions, err := client.DescribeTopic(ctx, topic)
	span := c.since(call)
	c.note(func(h *clustercheck.History) {
		for _, p := range partitions {
			h.Ends = append(h.Ends, clustercheck.EndRead{Span: span, Partition: partitionOf(topic, p.Partition), End: p.End})
		}
	})
	return partitions, err
}

// readGroup notes the commits of a group that reads ordersTopic, and the ends that come with them.
func (c *clusterHistory) readGroup(ctx context.Context, client *weir.Client, group string) (weir.GroupInfo, error) {
	call := c.now()
	info, err := client.DescribeGroup(ctx, group)
	span := c.since(call)
	if errors.Is(err, weir.ErrUnknownGroup) {
		none := clustercheck.CommitRead{Span: span, Group: group, Partition: partitionOf(ordersTopic, 0), Offset: clustercheck.NoOffset}
		c.note(func(h *clustercheck.History) { h.CommitReads = append(h.CommitReads, none) })
		return info, nil
	}
	c.note(func(h *clustercheck.History) {
		for _, p := range info.Partitions {
			partition := partitionOf(p.Topic, p.Partition)
			h.CommitReads = append(h.CommitReads, asCommitted(clustercheck.CommitRead{Span: span, Group: group, Partition: partition, Offset: p.Committed}))
			h.Ends = append(h.Ends, clustercheck.EndRead{Span: span, Partition: partition, End: p.End})
		}
	})
	return info, err
}

// lookUpChurn returns the life of the topic that comes and goes, or 0 if there is none.
func (c *clusterHistory) lookUpChurn(ctx context.Context, client *weir.Client) (life uint64, err error) {
	call := c.now()
	info, _, err := client.DescribeTopic(ctx, churnTopic)
	if err != nil && !errors.Is(err, weir.ErrUnknownTopic) {
		return 0, err
	}
	life = uint64(info.RetentionBytes)
	c.noteTopic(clustercheck.TopicOp{Op: c.ended(call, nil), Action: clustercheck.Lookup, Found: err == nil, Life: life})
	return life, nil
}

func (c *clusterHistory) noteTopic(op clustercheck.TopicOp) {
	op.Topic = churnTopic
	c.note(func(h *clustercheck.History) { h.Topics = append(h.Topics, op) })
}
