package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
)

// newDeadLetter returns a message's record, with headers that say where it came
// from and why the group gave up on it.
func newDeadLetter[H Header](m Message[H], group string, reason error) Record[H] {
	about := record.DeadLetter{
		Topic: m.Topic, Partition: int32(m.Partition), Offset: m.Offset, Group: group,
		Error: fmt.Sprintf("%.*s", limits.ErrorBytes, reason.Error()),
	}
	headers := slices.Clip(m.Headers)
	for _, h := range about.Headers() {
		headers = append(headers, H{Key: string(h.Name), Value: h.Value})
	}
	return Record[H]{Key: m.Key, Value: m.Value, Headers: headers, Time: m.Time}
}

// parseDeadLetter returns a dead letter's original record, and the headers that a
// client or the broker added. It removes only the last header of each name, since
// earlier ones are the record's own.
func parseDeadLetter(letter Message[header]) (original Record[header], added map[string]string) {
	headers := slices.Clone(letter.Headers)
	added = map[string]string{}
	for _, key := range []string{record.ErrorHeader, record.GroupHeader, record.OffsetHeader, record.PartitionHeader, record.TopicHeader} {
		for i, h := range slices.Backward(headers) {
			if h.Key != key {
				continue
			}
			added[key] = string(h.Value)
			end := i + 1
			// Only the broker adds the attempts, and it puts them straight after the error.
			if key == record.ErrorHeader && end < len(headers) && headers[end].Key == record.AttemptsHeader {
				end++
			}
			headers = slices.Delete(headers, i, end)
			break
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
