package weir

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/client"
)

// Record is what a producer writes.
type Record struct {
	// Records with the same key go to the same partition, and so keep their
	// order. A nil key or value is null, which differs from empty.
	Key, Value []byte
	Headers    []Header
	// Time is optional, and is kept to the millisecond.
	Time time.Time
	// Partition, if not nil, overrides the choice of a partition.
	Partition *int
}

// Header is a name and a value. Headers keep their order, and names may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Position is where a record is stored. Offset is -1 if it was not acknowledged.
type Position struct {
	Partition int
	Offset    int64
}

// Produce and ProduceAsync must not be inlined. In a caller's package the compiler
// cannot see that the generic functions they call do not keep records, so it
// would allocate that slice on every call.

// Produce stores records in a topic, making the topic if need be, and returns once all the
// records are acknowledged. Calls from many goroutines share batches; a lone call is sent at
// once. The records are copied.
//
// There is a position for each record even with an error, since some records may
// be stored and others not. A record that is too large, or names a partition that
// does not exist, rejects the whole call before anything is sent.
//
// On a topic that rejects records when full, Produce may pass its context's
// deadline by a second or so, to tell [ErrTopicFull] from an unknown outcome.
//
//go:noinline
func (c *Client) Produce(ctx context.Context, topic string, records ...Record) ([]Position, error) {
	return client.Produce[Position](ctx, c.core, topic, records)
}

// ProduceAsync is Produce without the wait. It copies the records into a buffer
// of 16 MiB, and ctx bounds only the wait for room there.
//
// If it returns nil, done is called exactly once with what Produce would have returned. The
// callbacks run on one goroutine, in the order of the calls. A callback must not keep the slice
// of positions, and must not produce or flush. done may be nil.
//
//go:noinline
func (c *Client) ProduceAsync(ctx context.Context, topic string, done func([]Position, error), records ...Record) error {
	return client.ProduceAsync(ctx, c.core, topic, done, records)
}

// Flush waits for all earlier calls of [Client.ProduceAsync] and their callbacks. It returns the
// first of their failures since the last Flush. That error matches [ErrOutcomeUnknown] if any of
// the failures does. A failure goes to one Flush only, so goroutines that share a client should
// each rely on their callbacks.
func (c *Client) Flush(ctx context.Context) error {
	return c.core.Flush(ctx)
}

// MaxRecordBytes is the broker's limit on a record's key, value and headers together.
func (c *Client) MaxRecordBytes() int { return c.core.MaxRecordBytes() }
