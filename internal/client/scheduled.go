package client

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// When says when records are due: at At if that is set, and otherwise after Delay.
type When struct {
	Delay time.Duration
	At    time.Time
}

// encode rounds up to the millisecond, so that no record is early.
func (w When) encode() (dated bool, ms int64, err error) {
	const roundUp = time.Millisecond - 1
	switch {
	case w.Delay < 0:
		return false, 0, errcode.New(errcode.Invalid, "the delay of %v is negative; nothing was stored", w.Delay)
	case w.Delay > limits.MaxDelay:
		return false, 0, errcode.New(errcode.Invalid, "the delay of %v is over the limit of 10 years; nothing was stored", w.Delay)
	case w.At.IsZero():
		return false, (w.Delay + roundUp).Milliseconds(), nil
	case w.At.Year() > 9999: // its milliseconds might not fit
		return false, 0, errcode.New(errcode.Invalid, "a time in the year %d is more than 10 years away; nothing was stored", w.At.Year())
	case w.At.Unix() < 0:
		return true, 0, nil
	}
	return true, w.At.Add(roundUp).UnixMilli(), nil
}

// Schedule stores records, all or none, to be appended to a topic later. It returns their ids.
func Schedule[R ~Record[H], H Header](ctx context.Context, c *Client, topic string, when When, records []R) ([]int64, error) {
	request, err := scheduleRequest(c, topic, when, records)
	if err != nil || len(records) == 0 {
		return nil, c.public(err, false)
	}
	var reply wire.Scheduled
	if err := c.doOnce(ctx, wire.TypeSchedule, request, &reply); err != nil {
		return nil, err
	}
	ids := make([]int64, len(records))
	for i := range ids {
		ids[i] = reply.FirstID + int64(i)
	}
	return ids, nil
}

func scheduleRequest[R ~Record[H], H Header](c *Client, topic string, when When, records []R) (*wire.Schedule, error) {
	dated, ms, err := when.encode()
	if err != nil {
		return nil, err
	}
	_, partitions, err := measure(records, c.MaxRecordBytes())
	if err != nil {
		return nil, err
	}
	request := &wire.Schedule{Topic: topic, Dated: dated, Ms: ms}
	batch := record.Begin(nil)
	var scratch converter
	for i := range records {
		r := Record[H](records[i])
		batch = batch.Append(convert(&scratch, &r))
		switch {
		case r.Partition != nil:
			request.Targets = append(request.Targets, uint32(*r.Partition)+1)
		case partitions > 0:
			request.Targets = append(request.Targets, 0)
		}
	}
	batch.Seal(0, 0, len(records))

	// The broker would hang up on a frame that is too large.
	const batchLength = 4 // the most that it adds to the one byte of an empty batch's
	size, limit := len(wire.Append(nil, request))+batchLength+len(batch), int(c.shared.Load().limits.FrameBytes)
	if size > limit || len(records) > limits.ListLength {
		return nil, errcode.New(errcode.Limit, "%d records of %d bytes are too many to schedule in one call, which takes %d records and %d bytes; nothing was stored",
			len(records), size, limits.ListLength, limit)
	}
	request.Batch = batch
	return request, nil
}

// ListScheduled gives visit each record that waits for a topic, until it returns false.
func ListScheduled[H Header](ctx context.Context, c *Client, topic string, visit func(id int64, due time.Time, r Record[H]) bool) error {
	for request := (&wire.ListScheduled{Topic: topic}); ; {
		var page wire.ScheduledPage
		if err := c.do(ctx, c.config.RetryFor, wire.TypeListScheduled, request, &page); err != nil {
			return err
		}
		if len(page.Records) == 0 {
			return nil
		}
		for _, s := range page.Records {
			r, err := decodeScheduled[H](s)
			if err != nil {
				return c.public(err, false)
			}
			if !visit(s.ID, time.UnixMilli(s.Due), r) {
				return nil
			}
		}
		last := page.Records[len(page.Records)-1]
		request = &wire.ListScheduled{Topic: topic, AfterDue: last.Due, AfterID: last.ID}
	}
}

func decodeScheduled[H Header](s wire.ScheduledRecord) (r Record[H], err error) {
	var stored record.Record
	if err := record.Decode(s.Record, &stored); err != nil {
		return r, err
	}
	r.Key, r.Value = stored.Key, stored.Value
	for _, h := range stored.Headers {
		r.Headers = append(r.Headers, H(header{Key: string(h.Name), Value: h.Value}))
	}
	if stored.HasTime {
		r.Time = time.UnixMilli(stored.Time)
	}
	if s.Target > 0 {
		r.Partition = new(int(s.Target - 1))
	}
	return r, nil
}

// CancelScheduled withdraws a record, and reports whether it was waiting.
func (c *Client) CancelScheduled(ctx context.Context, topic string, id int64) (bool, error) {
	var reply wire.Cancelled
	if err := c.doOnce(ctx, wire.TypeCancelScheduled, &wire.CancelScheduled{Topic: topic, ID: max(id, 0)}, &reply); err != nil {
		return false, err
	}
	return reply.WasWaiting, nil
}
