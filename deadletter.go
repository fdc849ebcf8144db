package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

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

// redriveGroup remembers which dead letters have been sent back.
const redriveGroup = "weir-redrive"

// bury puts a record in the dead-letter topic, durably, so that it may be
// committed. Its errors are those of a handler: an outage, or a stop.
func (k *consumer) bury(ctx context.Context, m Message, reason error) error {
	letter := Record{Key: m.Key, Value: m.Value, Time: m.Time, Headers: append(slices.Clip(m.Headers),
		Header{topicHeader, []byte(m.Topic)},
		Header{partitionHeader, strconv.AppendInt(nil, int64(m.Partition), 10)},
		Header{offsetHeader, strconv.AppendInt(nil, m.Offset, 10)},
		Header{groupHeader, []byte(k.group)},
		Header{errorHeader, fmt.Appendf(nil, "%.1000s", reason.Error())},
	)}
	topic, err := k.client.lookUp(ctx, k.deadLetter, true)
	if err == nil {
		_, err = k.client.Produce(ctx, k.deadLetter, letter)
	}
	if err == nil {
		err = k.client.awaitDisk(ctx, topic)
	}
	if err == nil {
		k.client.log.Warn("a record went to the dead-letter topic", "group", k.group,
			"topic", m.Topic, "partition", m.Partition, "offset", m.Offset, "dead_letter", k.deadLetter, "error", reason)
		return nil
	}
	mayPass := ctx.Err() != nil || transient(err) || errors.Is(err, ErrDiskFull) || errors.Is(err, ErrOutcomeUnknown)
	err = fmt.Errorf("topic %q partition %d offset %d cannot go to the dead-letter topic %q: %w", m.Topic, m.Partition, m.Offset, k.deadLetter, err)
	if mayPass {
		return Outage(err)
	}
	return Stop(err)
}

// awaitDisk returns once what a topic has acknowledged is durable, which in
// "fast" mode it need not be yet.
func (c *Client) awaitDisk(ctx context.Context, topic topicMeta) error {
	if topic.settings.Durability != settings.Fast {
		return nil
	}
	_, err := c.ranges(ctx, c.retryFor, topic.id, FromEnd())
	return err
}

// Redrive sends the records of a dead-letter topic back to the topics they came
// from, or to the topic to, which must exist, if that is not empty. It returns how
// many it sent, and stops at the ends seen at its start.
//
// Its progress is kept as the group "weir-redrive", so a later call sends only
// newer records. It logs a warning if other groups than the one that gave up on
// a record will get it again.
func (c *Client) Redrive(ctx context.Context, deadLetterTopic, to string) (int64, error) {
	groups, err := c.ListGroups(ctx)
	if err != nil {
		return 0, err
	}
	if to != "" {
		if _, err := c.lookUp(ctx, to, false); err != nil {
			return 0, public(err, false)
		}
	}
	r := redriver{client: c, to: to, groups: groups, warned: map[[2]string]bool{}}
	if worth, err := r.worthJoining(ctx, deadLetterTopic); !worth {
		return 0, err
	}
	// One record at a time, so that a failure leaves none sent but uncommitted.
	err = c.Consume(ctx, redriveGroup, []string{deadLetterTopic}, func(ctx context.Context, letter Message) error {
		if err := r.send(context.WithoutCancel(ctx), letter); err != nil {
			return Stop(cannotRedrive(letter, err))
		}
		return nil
	}, UntilEnd(), CommitEachRecord())
	if err == nil && ctx.Err() != nil {
		err = interrupted(ctx, nil)
	}
	return r.sent, err
}

type redriver struct {
	client *Client
	to     string
	groups []GroupSummary
	warned map[[2]string]bool // by topic and group
	sent   int64
}

func cannotRedrive(letter Message, err error) error {
	return fmt.Errorf("cannot redrive topic %q partition %d offset %d: %w", letter.Topic, letter.Partition, letter.Offset, err)
}

// worthJoining tries one record of a topic that has never been redriven. To join
// leaves the group on the topic, and on one named by mistake it would show lag
// for ever, and hold up the producers of a bounded queue.
func (r *redriver) worthJoining(ctx context.Context, topic string) (bool, error) {
	if slices.ContainsFunc(r.groups, func(g GroupSummary) bool { return g.Name == redriveGroup && slices.Contains(g.Topics, topic) }) {
		return true, nil
	}
	for letter, err := range r.client.Read(ctx, topic, UntilEnd(), Limit(1)) {
		if err != nil {
			return false, err
		}
		_, notes := exhume(letter)
		if _, err := r.destination(letter, notes); err != nil {
			return false, cannotRedrive(letter, err)
		}
		return true, nil
	}
	return false, interrupted(ctx, nil)
}

func (r *redriver) destination(letter Message, notes map[string]string) (string, error) {
	name := cmp.Or(r.to, notes[topicHeader])
	switch name {
	case "":
		return "", public(invalid("it has no %s header, so name the topic to send it to", topicHeader), false)
	case letter.Topic:
		return "", public(invalid("it would go back to the dead-letter topic itself"), false)
	}
	return name, nil
}

func (r *redriver) send(ctx context.Context, letter Message) error {
	rec, notes := exhume(letter)
	name, err := r.destination(letter, notes)
	if err != nil {
		return err
	}
	topic, err := r.client.lookUp(ctx, name, true)
	if err != nil {
		return err
	}
	// A key finds its own partition, even if the topic has grown.
	if p, err := strconv.Atoi(notes[partitionHeader]); err == nil && rec.Key == nil &&
		name == notes[topicHeader] && p >= 0 && int64(p) < topic.settings.Partitions {
		rec.Partition = &p
	}
	r.warn(name, notes[groupHeader])
	if _, err := r.client.Produce(ctx, name, rec); err != nil {
		return err
	}
	r.sent++
	return public(r.client.awaitDisk(ctx, topic), true) // it is stored, but perhaps not for good
}

func (r *redriver) warn(topic, failedGroup string) {
	for _, g := range r.groups {
		if key := [2]string{topic, g.Name}; g.Name != failedGroup && slices.Contains(g.Topics, topic) && !r.warned[key] {
			r.warned[key] = true
			r.client.log.Warn("another group will get the redriven records too", "topic", topic, "group", g.Name)
		}
	}
}

// exhume undoes bury. It takes off only the last of each header: earlier ones
// are the record's own.
func exhume(letter Message) (Record, map[string]string) {
	headers, notes := slices.Clone(letter.Headers), map[string]string{}
	for _, key := range []string{topicHeader, partitionHeader, offsetHeader, groupHeader, errorHeader} {
		for i, h := range slices.Backward(headers) {
			if h.Key == key {
				notes[key] = string(h.Value)
				headers = slices.Delete(headers, i, i+1)
				break
			}
		}
	}
	return Record{Key: letter.Key, Value: letter.Value, Headers: headers, Time: letter.Time}, notes
}
