package server

import (
	"math"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// A page of scheduled records ends at either of these.
const (
	pageRecords = 1000
	pageBytes   = 128 << 10
)

// scheduleCost leaves out the batch, which the broker copies into a bounded queue of its own.
func scheduleCost(_ *limits.Limits, body []byte) int { return 16 * min(len(body), limits.ListLength) }

// scheduledPageCost has room for a page that is one record of the largest size, and for its frame.
func scheduledPageCost(l *limits.Limits, body []byte) int { return len(body) + 2*l.FrameBytes() }

// schedule runs on the reader's goroutine, so that requests get their ids in the order sent.
func (c *conn) schedule(r request, body []byte) error {
	var m wire.Schedule
	if err := wire.Decode(body, &m); err != nil {
		return err
	}
	if err := c.Allow(access.Produce, m.Topic); err != nil {
		return err
	}
	t, err := c.b.EnsureTopic(m.Topic)
	if err != nil {
		return err
	}
	partitions := make([]int32, len(m.Targets))
	for i, target := range m.Targets {
		partitions[i] = int32(min(target, math.MaxInt32)) - 1
	}
	c.b.Schedule(t, scheduleTime(&m), m.Batch, partitions, func(firstID int64, err error) {
		c.reply(r, &wire.Scheduled{FirstID: firstID}, err)
	})
	return nil
}

func scheduleTime(m *wire.Schedule) broker.When {
	if m.Dated {
		return broker.When{At: time.UnixMilli(max(m.Ms, 0))}
	}
	const most = math.MaxInt64 / int64(time.Millisecond) // that a Duration holds
	return broker.When{Delay: time.Duration(min(max(m.Ms, -most), most)) * time.Millisecond}
}

func (c *conn) listScheduled(_ request, m *wire.ListScheduled) (wire.Message, error) {
	t, err := c.topicNamed(access.Consume, m.Topic)
	if err != nil {
		return nil, err
	}
	records, err := c.b.Scheduled(t, broker.ScheduledPosition{Due: m.AfterDue, ID: m.AfterID}, pageRecords, pageBytes)
	if err != nil {
		return nil, err
	}
	page := &wire.ScheduledPage{Records: make([]wire.ScheduledRecord, len(records))}
	for i, r := range records {
		page.Records[i] = wire.ScheduledRecord{ID: r.ID, Due: r.Due, Target: uint32(r.Partition + 1), Record: record.Encode(nil, &r.Record)}
	}
	return page, nil
}

func (c *conn) cancelScheduled(_ request, m *wire.CancelScheduled) (wire.Message, error) {
	t, err := c.topicNamed(access.Admin, m.Topic)
	if err != nil {
		return nil, err
	}
	cancelled, err := c.b.CancelScheduled(t, m.ID)
	return &wire.Cancelled{WasWaiting: cancelled}, err
}
