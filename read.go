package weir

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/weirmq/weir/internal/client"
)

// Message is a record as it is read. It may be kept: its memory is never reused.
type Message struct {
	Topic      string
	Partition  int
	Offset     int64
	Key, Value []byte
	Headers    []Header
	// Time is the record's own time, or else the time at which the broker appended it.
	Time time.Time
	// Attempt, in a handler, is one more than the failures counted so far. In a shared group the
	// broker counts them, across all the workers.
	Attempt int
	// AppendTime is when the broker appended the record. [FromTime] and retention go by it.
	AppendTime time.Time
}

// Gap is a run of records that went unread, because they expired first or were
// lost to a repair.
type Gap struct {
	Topic     string
	Partition int
	From, To  int64 // To is the first offset after the gap
}

func (g Gap) String() string {
	return fmt.Sprintf("offsets %d to %d of topic %q partition %d expired or were lost before they were read",
		g.From, g.To-1, g.Topic, g.Partition)
}

// Read yields a topic's records, each partition in order, with no group and no
// commits. Without [UntilEnd] or [Limit] it follows the topic until the loop is
// left or ctx ends: it waits for a topic that does not exist yet, and reads new
// partitions from their start.
//
// An error is the last thing yielded. It is ctx's error when ctx ends, and
// [ErrUnknownTopic] if the topic is deleted or replaced.
func (c *Client) Read(ctx context.Context, topic string, opts ...Option) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		err := c.read(ctx, []string{topic}, opts, func(msgs []client.Message[Header]) bool {
			for i := range msgs {
				if !yield(Message(msgs[i]), nil) {
					return false
				}
				if ctx.Err() != nil {
					break
				}
			}
			return true
		})
		if err != nil {
			yield(Message{}, err)
		}
	}
}

// ReadBatches is [Client.Read] for several topics, a batch at a time. Each batch
// is from one partition, and may be kept.
func (c *Client) ReadBatches(ctx context.Context, topics []string, opts ...Option) iter.Seq2[[]Message, error] {
	return func(yield func([]Message, error) bool) {
		err := c.read(ctx, topics, opts, func(msgs []client.Message[Header]) bool {
			return yield(cloneMessages(msgs), nil)
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

func (c *Client) read(ctx context.Context, topics []string, opts []Option, deliver func([]client.Message[Header]) bool) error {
	o, err := parseOptions(callRead, topics, opts)
	if err != nil {
		return err
	}
	return client.Read(ctx, c.core, o, deliver)
}

// cloneMessages returns a batch that the caller may keep, since package client
// reuses msgs for the next batch. Keys, values and headers are not copied.
func cloneMessages(msgs []client.Message[Header]) []Message {
	clone := make([]Message, len(msgs))
	for i := range msgs {
		clone[i] = Message(msgs[i])
	}
	return clone
}
