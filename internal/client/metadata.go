package client

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// Topic is what the broker says of a topic.
type Topic struct {
	Name     string
	ID       uint64 // changes if the topic is deleted and made again
	Settings settings.Topic
	Err      error // why the broker cannot describe it; then only Name is set
}

func (c *Client) parseTopic(t wire.Topic) Topic {
	if t.Err != nil {
		return Topic{Name: t.Name, Err: c.public(t.Err, false)}
	}
	return Topic{Name: t.Name, ID: t.ID, Settings: ParseSettings(t.Settings)}
}

// ParseSettings returns the settings that a broker has listed for a topic.
func ParseSettings(values []settings.Value) settings.Topic {
	s := settings.Default()
	for _, value := range values {
		// A newer broker may send a setting that this client does not know.
		if with, err := s.With(value); err == nil {
			s = with
		}
	}
	return s
}

// metadata describes the topics that request names, or all if it names none.
func (c *Client) metadata(ctx context.Context, retryFor time.Duration, request *wire.Metadata) ([]Topic, error) {
	var reply wire.Topics
	if err := c.do(ctx, retryFor, wire.TypeMetadata, request, &reply); err != nil {
		return nil, err
	}
	var topics []Topic
	for _, t := range reply.Topics {
		topics = append(topics, c.parseTopic(t))
	}
	return topics, nil
}

// lookUp describes one topic. With create, the broker may make the topic first.
func (c *Client) lookUp(ctx context.Context, name string, create bool) (Topic, error) {
	request := wire.Metadata{Names: []string{name}, Create: create}
	var reply wire.Topics
	if err := c.do(ctx, c.config.RetryFor, wire.TypeMetadata, &request, &reply); err != nil {
		return Topic{}, err
	}
	return c.soleTopic(&reply)
}

func (c *Client) soleTopic(reply *wire.Topics) (Topic, error) {
	if len(reply.Topics) != 1 {
		err := errcode.New(errcode.Malformed, "asked about one topic, the broker described %d", len(reply.Topics))
		return Topic{}, c.public(err, false)
	}
	topic := c.parseTopic(reply.Topics[0])
	return topic, topic.Err
}

// ranges returns the extent of each partition, and where a position lies in it.
// The broker first lets all that it has acknowledged reach the disk.
func (c *Client) ranges(ctx context.Context, retryFor time.Duration, topic uint64, at settings.Position) ([]wire.Range, error) {
	var reply wire.Ranges
	if err := c.do(ctx, retryFor, wire.TypeOffsets, &wire.Offsets{Topic: topic, Position: at}, &reply); err != nil {
		return nil, err
	}
	return reply.Partitions, nil
}

func (c *Client) logTopicReplaced(topic string) {
	c.log.Warn("the topic was deleted and made again, or restored from a backup; going on in the new one", "topic", topic)
}

func (c *Client) logWaitingForTopic(topic string) {
	c.log.Info("waiting for the topic to be made", "topic", topic)
}
