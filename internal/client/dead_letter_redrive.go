package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

// redriveGroup is the group whose commits say which dead letters have been sent back.
const redriveGroup = "weir-redrive"

// A redriver is one call of Redrive or RedriveOne.
type redriver struct {
	client *Client
	from   string // the dead-letter topic
	to     string // empty means the topic that each record came from
	groups []wire.GroupSummary
	warned map[[2]string]bool // by topic and group
	sent   int64
}

func (c *Client) newRedriver(ctx context.Context, from, to string) (*redriver, error) {
	groups, err := c.ListGroups(ctx)
	if err != nil {
		return nil, err
	}
	if to != "" {
		if _, err := c.lookUp(ctx, to, false); err != nil {
			return nil, c.public(err, false)
		}
	}
	if err := settings.CheckTopicName(from); err != nil {
		return nil, c.public(err, false)
	}
	return &redriver{client: c, from: from, to: to, groups: groups.Groups, warned: map[[2]string]bool{}}, nil
}

// Redrive sends the records of a dead-letter topic to the topic to or, if that is
// empty, to the topics they came from. It returns how many it sent.
func (c *Client) Redrive(ctx context.Context, deadLetterTopic, to string) (int64, error) {
	r, err := c.newRedriver(ctx, deadLetterTopic, to)
	if err != nil {
		return 0, err
	}
	if join, err := r.shouldJoin(ctx); !join {
		return 0, err
	}

	opts := DefaultOptions(deadLetterTopic)
	opts.UntilEnd = true
	opts.CommitEachRecord = true // so that a failure leaves no record sent but uncommitted
	err = Consume(ctx, c, redriveGroup, &opts, Handler[header]{Handle: r.handle})
	if err == nil && ctx.Err() != nil {
		err = interrupted(ctx, nil)
	}
	return r.sent, err
}

// RedriveOne is Redrive for the record at one offset. It keeps no progress, so a
// later Redrive that reaches the record sends it again.
func (c *Client) RedriveOne(ctx context.Context, deadLetterTopic string, partition int, offset int64, to string) error {
	missing := c.public(errcode.New(errcode.OutOfRange, "topic %q partition %d has no record at offset %d", deadLetterTopic, partition, offset), false)
	if offset < 0 {
		return missing
	}
	r, err := c.newRedriver(ctx, deadLetterTopic, to)
	if err != nil {
		return err
	}
	opts := DefaultOptions(deadLetterTopic)
	opts.Partition = &partition
	opts.From = settings.Position{Kind: settings.AtOffset, Value: offset}
	opts.OnGap = func(Gap) error { return missing }
	letter, err := r.readFirst(ctx, opts)
	switch {
	case err != nil:
		return c.public(err, false)
	case letter == nil:
		return missing
	}
	if err := r.send(ctx, *letter); err != nil {
		return cannotRedrive(*letter, err)
	}
	return nil
}

// readFirst returns the first record that opts select, or nil if there is none yet.
func (r *redriver) readFirst(ctx context.Context, opts Options) (first *Message[header], err error) {
	opts.UntilEnd = true
	opts.Limit = 1
	err = Read(ctx, r.client, &opts, func(msgs []Message[header]) bool {
		first = new(msgs[0])
		return false
	})
	if err == nil && first == nil {
		err = interrupted(ctx, nil) // nil, unless ctx has ended
	}
	return first, err
}

// shouldJoin checks the first record of a topic that has never been redriven.
// Joining leaves the group on the topic. If the topic was named by mistake, the
// group would show lag for ever, and hold up the producers of a bounded queue.
func (r *redriver) shouldJoin(ctx context.Context) (bool, error) {
	for _, g := range r.groups {
		if g.Name == redriveGroup && slices.Contains(g.Topics, r.from) {
			return true, nil
		}
	}
	first, err := r.readFirst(ctx, DefaultOptions(r.from))
	if first == nil {
		return false, err
	}
	_, added := parseDeadLetter(*first)
	if _, err := r.destination(added); err != nil {
		return false, cannotRedrive(*first, err)
	}
	return true, nil
}

// handle is the handler of the redrive group.
func (r *redriver) handle(ctx context.Context, letters []Message[header]) error {
	if err := r.send(context.WithoutCancel(ctx), letters[0]); err != nil {
		return StopError{cannotRedrive(letters[0], err)}
	}
	return nil
}

func cannotRedrive(letter Message[header], err error) error {
	return fmt.Errorf("cannot redrive topic %q partition %d offset %d: %w", letter.Topic, letter.Partition, letter.Offset, err)
}

// destination returns the topic for a dead letter with these added headers.
func (r *redriver) destination(added map[string]string) (string, error) {
	name := cmp.Or(r.to, added[record.TopicHeader])
	switch name {
	case "":
		return "", r.client.public(errcode.New(errcode.Invalid, "it has no %s header, so name the topic to send it to", record.TopicHeader), false)
	case r.from:
		return "", r.client.public(errcode.New(errcode.Invalid, "it would go back to the dead-letter topic itself"), false)
	}
	return name, nil
}

// send stores a dead letter's original record durably in its destination.
func (r *redriver) send(ctx context.Context, letter Message[header]) error {
	c := r.client
	original, added := parseDeadLetter(letter)
	name, err := r.destination(added)
	if err != nil {
		return err
	}
	topic, err := c.lookUp(ctx, name, true)
	if err != nil {
		return err
	}
	// A record with no key goes back to the partition that it came from. A key finds
	// its own partition, even if the topic has grown.
	if original.Key == nil && name == added[record.TopicHeader] {
		p, err := strconv.Atoi(added[record.PartitionHeader])
		if err == nil && p >= 0 && int64(p) < topic.Settings.Partitions {
			original.Partition = &p
		}
	}
	r.warnOfOtherGroups(name, added[record.GroupHeader])
	if _, err := Produce[position](ctx, c, name, []Record[header]{original}); err != nil {
		return err
	}
	r.sent++
	// If this fails, the record is stored but may not survive a power cut.
	return c.public(c.waitUntilDurable(ctx, topic), true)
}

// warnOfOtherGroups logs, once each, the groups that will get a topic's redriven
// records although they did not fail on them.
func (r *redriver) warnOfOtherGroups(topic, failedGroup string) {
	for _, g := range r.groups {
		key := [2]string{topic, g.Name}
		if g.Name != failedGroup && slices.Contains(g.Topics, topic) && !r.warned[key] {
			r.warned[key] = true
			r.client.log.Warn("another group will get the redriven records too", "topic", topic, "group", g.Name)
		}
	}
}
