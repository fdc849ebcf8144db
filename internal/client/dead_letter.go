package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
)

// The headers of a dead letter, in the order in which they are added.
const (
	topicHeader     = "weir-topic"
	partitionHeader = "weir-partition"
	offsetHeader    = "weir-offset"
	groupHeader     = "weir-group"
	errorHeader     = "weir-error"
)

// newDeadLetter returns a message's record, with headers that say where it came
// from and why the group gave up on it.
func newDeadLetter[H Header](m Message[H], group string, reason error) Record[H] {
	headers := append(slices.Clip(m.Headers),
		H{Key: topicHeader, Value: []byte(m.Topic)},
		H{Key: partitionHeader, Value: strconv.AppendInt(nil, int64(m.Partition), 10)},
		H{Key: offsetHeader, Value: strconv.AppendInt(nil, m.Offset, 10)},
		H{Key: groupHeader, Value: []byte(group)},
		H{Key: errorHeader, Value: fmt.Appendf(nil, "%.1000s", reason.Error())},
	)
	return Record[H]{Key: m.Key, Value: m.Value, Headers: headers, Time: m.Time}
}

// parseDeadLetter undoes newDeadLetter. It returns the original record, and the
// headers that were added. It removes only the last header of each name, since
// earlier ones are the record's own.
func parseDeadLetter(letter Message[header]) (original Record[header], added map[string]string) {
	headers := slices.Clone(letter.Headers)
	added = map[string]string{}
	for _, key := range []string{topicHeader, partitionHeader, offsetHeader, groupHeader, errorHeader} {
		for i, h := range slices.Backward(headers) {
			if h.Key == key {
				added[key] = string(h.Value)
				headers = slices.Delete(headers, i, i+1)
				break
			}
		}
	}
	return Record[header]{Key: letter.Key, Value: letter.Value, Headers: headers, Time: letter.Time}, added
}

// sendDeadLetter stores a message durably in the dead-letter topic, so that its
// offset may be committed. It fails as a handler would, with an OutageError or a
// StopError.
func sendDeadLetter[H Header](ctx context.Context, g *groupConsumer, m Message[H], reason error) error {
	c, name := g.client, g.opts.DeadLetter
	letter := newDeadLetter(m, g.group, reason)
	topic, err := c.lookUp(ctx, name, true)
	if err == nil {
		_, err = Produce[position](ctx, c, name, []Record[H]{letter})
	}
	if err == nil {
		err = c.waitUntilDurable(ctx, topic)
	}
	if err == nil {
		c.log.Warn("a record went to the dead-letter topic", "group", g.group,
			"topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "dead_letter", name, "error", reason)
		return nil
	}
	temporary := ctx.Err() != nil || transient(err) || CodeOf(err) == errcode.DiskFull || errors.Is(err, ErrOutcomeUnknown)
	err = fmt.Errorf("topic %q partition %d offset %d cannot go to the dead-letter topic %q: %w", m.Topic, m.Partition, m.Offset, name, err)
	if temporary {
		return OutageError{err}
	}
	return StopError{err}
}

// waitUntilDurable returns once the records that a topic has acknowledged are on
// disk. Only in "fast" mode can they be acknowledged sooner.
func (c *Client) waitUntilDurable(ctx context.Context, topic Topic) error {
	if topic.Settings.Durability != settings.Fast {
		return nil
	}
	_, err := c.ranges(ctx, c.config.RetryFor, topic.ID, settings.Position{Kind: settings.AtEnd})
	return err
}
