package client

import (
	"context"
	"fmt"
	"strings"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// CreateTopic makes a topic.
func (c *Client) CreateTopic(ctx context.Context, name string, values []settings.Value) (Topic, error) {
	return c.changeTopic(ctx, wire.TypeCreateTopic, name, values)
}

// AlterTopic changes a topic's settings.
func (c *Client) AlterTopic(ctx context.Context, name string, values []settings.Value) (Topic, error) {
	return c.changeTopic(ctx, wire.TypeAlterTopic, name, values)
}

func (c *Client) changeTopic(ctx context.Context, t wire.Type, name string, values []settings.Value) (Topic, error) {
	var reply wire.Topic
	if err := c.do(ctx, c.config.RetryFor, t, &wire.ChangeTopic{Name: name, Settings: values}, &reply); err != nil {
		return Topic{}, err
	}
	return c.parseTopic(reply), nil
}

// ListTopics returns every topic that the client may see.
func (c *Client) ListTopics(ctx context.Context) ([]Topic, error) {
	return c.metadata(ctx, c.config.RetryFor, &wire.Metadata{})
}

// DescribeTopic returns a topic and the extent of each of its partitions.
func (c *Client) DescribeTopic(ctx context.Context, name string) (Topic, []wire.Range, error) {
	topic, err := c.lookUp(ctx, name, false)
	if err != nil {
		return Topic{}, nil, err
	}
	ranges, err := c.ranges(ctx, c.config.RetryFor, topic.ID, settings.Position{Kind: settings.AtStart})
	if err != nil {
		return Topic{}, nil, err
	}
	return topic, ranges, nil
}

// DeleteTopic removes a topic.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	return c.do(ctx, c.config.RetryFor, wire.TypeDeleteTopic, &wire.Name{Name: name}, &wire.Empty{})
}

// ListGroups returns every group.
func (c *Client) ListGroups(ctx context.Context) (wire.Groups, error) {
	var reply wire.Groups
	if err := c.do(ctx, c.config.RetryFor, wire.TypeListGroups, &wire.Empty{}, &reply); err != nil {
		return wire.Groups{}, err
	}
	return reply, nil
}

// DescribeGroup returns a group's members and its progress.
func (c *Client) DescribeGroup(ctx context.Context, name string) (wire.Group, error) {
	var reply wire.Group
	if err := c.do(ctx, c.config.RetryFor, wire.TypeDescribeGroup, &wire.Name{Name: name}, &reply); err != nil {
		return wire.Group{}, err
	}
	return reply, nil
}

// SeekGroup moves a group's commits in one topic.
func (c *Client) SeekGroup(ctx context.Context, request *wire.Seek) ([]wire.Move, error) {
	var reply wire.Sought
	err := c.do(ctx, c.config.RetryFor, wire.TypeSeek, request, &reply)
	// An older broker calls the kind of position invalid.
	if request.To.Kind == settings.AtListed && CodeOf(err) == errcode.Invalid && strings.Contains(err.Error(), "no position of kind") {
		return nil, fmt.Errorf("the broker is too old to seek to an offset for each partition, so seek one partition at a time, or upgrade it (%w)", err)
	}
	if err != nil {
		return nil, err
	}
	return reply.Moves, nil
}

// SeekOffsets moves a group to an offset in each of a topic's partitions, which must be
// in rising order. It moves all of them or none.
func (c *Client) SeekOffsets(ctx context.Context, group, topic string, partitions []int32, offsets []int64, dryRun bool) ([]wire.Move, error) {
	request := wire.Seek{Group: group, Topic: topic, Partitions: partitions, DryRun: dryRun}
	if len(partitions) == 1 && len(offsets) == 1 { // every release accepts this form
		request.To = settings.Position{Kind: settings.AtOffset, Value: offsets[0]}
	} else {
		request.To = settings.Position{Kind: settings.AtListed}
		request.Offsets = offsets
	}
	return c.SeekGroup(ctx, &request)
}

// DeleteGroup removes a group's commits.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	return c.do(ctx, c.config.RetryFor, wire.TypeDeleteGroup, &wire.Name{Name: name}, &wire.Empty{})
}

// Health returns the broker's problems.
func (c *Client) Health(ctx context.Context) ([]string, error) {
	var reply wire.Health
	if err := c.do(ctx, c.config.RetryFor, wire.TypeHealth, &wire.Empty{}, &reply); err != nil {
		return nil, err
	}
	return reply.Problems, nil
}

// tooOldFor adds the reason to the refusal of a broker that does not know a feature's request.
func tooOldFor(feature string, err error) error {
	if CodeOf(err) == errcode.Unsupported {
		return fmt.Errorf("the broker is too old for %s, so upgrade it (%w)", feature, err)
	}
	return err
}

// stream makes a request that changes nothing, and passes each part of its answer to
// onPart. It uses a connection of its own, so that a long answer delays no other request.
func (c *Client) stream(ctx context.Context, t wire.Type, request wire.Message, onPart func(body []byte) error) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	cn, err := c.dialWithRetry(ctx, c.newRetrier(c.config.RetryFor))
	if err != nil {
		return c.public(err, false)
	}
	defer cn.close()
	defer context.AfterFunc(ctx, cn.closeSocket)()

	answer := make(chan error, 1)
	err = cn.send(t, request, &exchange{reply: &wire.Empty{}, onPart: onPart, onDone: func(err error) { answer <- err }})
	if err == nil {
		err = <-answer
	}
	if err != nil && ctx.Err() != nil {
		err = interrupted(ctx, nil)
	}
	return c.public(err, false)
}
