package weir

import (
	"context"
	"iter"
	"time"

	"github.com/weirmq/weir/internal/client"
)

// When says when scheduled records are due. Its zero value is at once.
type When struct{ when client.When }

// After makes records due once d has passed, up to 10 years. The broker measures
// d, and setting its clock does not change the wait.
func After(d time.Duration) When { return When{client.When{Delay: d}} }

// At makes records due when the broker's clock shows t. A time in the past is due at once.
func At(t time.Time) When { return When{client.When{At: t}} }

// Schedule stores records, to be appended to a topic when they are due. It makes
// the topic if need be, and returns an id for each record once all are on disk.
//
// The records are stored all or none, so they must fit in one request: 65,536
// records, and about 1 MiB or the broker's largest record. Schedule never sends
// them twice. After [ErrOutcomeUnknown], calling it again may store them twice.
func (c *Client) Schedule(ctx context.Context, topic string, when When, records ...Record) (ids []int64, err error) {
	return client.Schedule(ctx, c.core, topic, when.when, records)
}

// ScheduledRecord is a record that waits to be appended to its topic.
type ScheduledRecord struct {
	ID  int64
	Due time.Time
	Record
}

// ListScheduled yields the records that wait for a topic, in the order in which the topic will
// get them. An error is the last thing yielded.
func (c *Client) ListScheduled(ctx context.Context, topic string) iter.Seq2[ScheduledRecord, error] {
	return func(yield func(ScheduledRecord, error) bool) {
		err := client.ListScheduled(ctx, c.core, topic, func(id int64, due time.Time, r client.Record[Header]) bool {
			return yield(ScheduledRecord{id, due, r}, nil)
		})
		if err != nil {
			yield(ScheduledRecord{}, err)
		}
	}
}

// CancelScheduled withdraws a scheduled record, and returns once that is on disk. It
// reports false if the record was not waiting: it has been appended or cancelled,
// or the topic never had it.
func (c *Client) CancelScheduled(ctx context.Context, topic string, id int64) (cancelled bool, err error) {
	return c.core.CancelScheduled(ctx, topic, id)
}
