package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
)

const (
	defaultLease = 30 * time.Second
	// failureBytes bounds the text of a failure. It is far more than the broker keeps,
	// so that a worker with a long stack trace is still heard.
	failureBytes = 1 << 20
)

// lease takes records of a shared group, and makes the group if need be.
func (c *call) lease() error {
	q := &c.query
	request := broker.LeaseRequest{
		Group: c.name, Topic: q.values.Get("topic"), Client: "http", Addr: c.r.RemoteAddr,
		Limit:    int(q.number("limit", 1, 1, limits.LeaseBatch)),
		Duration: q.duration("duration", defaultLease, limits.MaxLease), Wait: q.wait(),
		Reserve: func(bytes int) error { return c.charge(3 * bytes) }, // a lease's name and its decoded record too
	}
	if !q.has("topic") {
		q.refuse("the parameter topic is missing: it names the topic to take records from")
	}
	if q.err != nil {
		return q.err
	}
	if err := settings.CheckGroupName(c.name); err != nil {
		return err
	}
	if err := c.Allow(access.Consume, request.Topic); err != nil {
		return err
	}

	leases, err := c.broker.Lease(c.ctx, request)
	if err == nil {
		err = c.ctx.Err()
	}
	if err != nil {
		c.giveBack(leases)
		return err
	}
	if len(leases) == 0 {
		c.writeHeader(http.StatusNoContent)
		return nil
	}
	if err := c.sendLeases(request.Topic, leases); err != nil {
		c.giveBack(leases)
		c.abort(err)
	}
	return nil
}

func (c *call) sendLeases(topic string, leases []broker.TimedLease) error {
	reply := c.beginReply(http.StatusOK, jsonLinesType)
	for i := range leases {
		l := &leases[i]
		reply.appendRecord(topic, l.Partition, l.Offset, l.Appended, &l.Record)
		reply.buf = fmt.Appendf(reply.buf, `,"lease":"%s","attempt":%d`, l.Name, l.Count)
		reply.endRecord()
	}
	return reply.finish()
}

// giveBack frees leases that did not reach the client. Their attempts do not count.
func (c *call) giveBack(leases []broker.TimedLease) {
	noWait, cancel := context.WithCancel(c.ctx)
	cancel() // nobody needs to hear that they are on the disk
	for _, l := range leases {
		if ref, err := c.broker.ParseLease(l.Name); err == nil {
			_ = c.broker.AnswerLease(noWait, ref, dispatch.Outcome{Kind: dispatch.GivenBack}) // at worst the lease runs out
		}
	}
}

func (c *call) acknowledgeLease() error {
	ref, err := c.findLease()
	if err != nil {
		return err
	}
	return c.answer(ref, dispatch.Outcome{Kind: dispatch.Done})
}

func (c *call) failLease() error {
	ref, err := c.findLease()
	if err != nil {
		return err
	}
	q := &c.query
	outcome := dispatch.Outcome{Kind: dispatch.FailedOnce, Delay: q.duration("retry_after", 0, limits.MaxDelay)}
	switch permanent := q.choice("permanent", "false", "true") == "true"; {
	case permanent && q.has("retry_after"):
		q.refuse("a permanent failure is not retried: give retry_after or permanent=true")
	case permanent:
		outcome.Kind = dispatch.FailedForGood
	case q.has("retry_after"):
		outcome.Kind = dispatch.FailedUntil
	}
	if q.err != nil {
		return q.err
	}
	text, err := c.body(failureBytes, fmt.Sprintf("the lease still holds, so send the failure again with a shorter text, of which %d bytes are kept", limits.ErrorBytes))
	if err != nil {
		return err
	}
	outcome.Error = strings.TrimRight(string(text[:min(len(text), 2*limits.ErrorBytes)]), "\r\n")
	return c.answer(ref, outcome)
}

func (c *call) extendLease() error {
	duration := c.query.duration("duration", defaultLease, limits.MaxLease)
	if c.query.err != nil {
		return c.query.err
	}
	ref, err := c.findLease()
	if err == nil {
		err = c.broker.ExtendLease(ref, duration)
	}
	if err != nil {
		return err
	}
	c.writeHeader(http.StatusNoContent)
	return nil
}

// findLease reads the lease in the path, and checks the client's right to its topic.
func (c *call) findLease() (broker.LeaseRef, error) {
	ref, err := c.broker.ParseLease(c.name)
	if err != nil {
		return ref, withStatus(http.StatusNotFound, err)
	}
	t, err := c.broker.TopicByID(ref.Topic)
	if err != nil {
		return ref, nil // the lease ended with its topic, as the broker will say
	}
	return ref, c.Allow(access.Consume, t.Name)
}

// answer waits for the disk even if the request has ended, since the outcome has been applied by then.
func (c *call) answer(ref broker.LeaseRef, outcome dispatch.Outcome) error {
	if err := c.broker.AnswerLease(context.WithoutCancel(c.ctx), ref, outcome); err != nil {
		return err
	}
	c.writeHeader(http.StatusNoContent)
	return nil
}
