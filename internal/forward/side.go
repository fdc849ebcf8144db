package forward

import (
	"context"
	"errors"

	"github.com/weirmq/weir/internal/record"
)

// A side is a broker or a cluster. Unless it says otherwise, a method with a context
// waits out any outage, and returns an error only if waiting cannot help.
type side interface {
	// connect keeps the side connected until ctx ends. The other methods need it running.
	connect(ctx context.Context) error
	// close frees what the side holds, once no other method is running.
	close()
	// describe returns errNoTopic for a topic that does not exist.
	describe(ctx context.Context, topic string) (topicInfo, error)
	// extents returns the extent of each of a topic's partitions.
	extents(ctx context.Context, topic string) ([]extent, error)
	// group describes a group. One that does not exist is empty.
	group(ctx context.Context, name string) (groupInfo, error)
	// scan visits, in order, the records of a partition that lie in an extent.
	scan(ctx context.Context, p partition, e extent, visit func(offset int64, r *record.Record)) error
}

// A source is a side that records come from.
type source interface {
	side
	// consume is a member of the group until ctx ends. It reads into b, and commits what b says is safe.
	consume(ctx context.Context, b *backlog) error
}

// A destination is a side that records go to.
type destination interface {
	side
	// ensure describes a topic, which it first makes if need be.
	ensure(ctx context.Context, topic string, partitions int) (topicInfo, error)
	// ready waits until there is a link, and says what send may be given.
	ready(ctx context.Context) (sendLimits, error)
	// check says why a record of this size can never be taken, or returns nil. It does not block.
	check(topic topicInfo, size recordSize) error
	// send makes one attempt to store batches on disk. It calls done once, perhaps
	// after it returns, with a result for each. Calls of send take effect in order.
	send(ctx context.Context, batches []*batch, done func([]result))
	// seek sets a group's commit in each of a topic's partitions.
	seek(ctx context.Context, group, topic string, offsets []int64) error
}

var errNoTopic = errors.New("there is no such topic")

// A partition names one partition of a topic.
type partition struct {
	topic string
	index int32
}

// An extent is the offsets from start up to, but not including, end.
type extent struct{ start, end int64 }

type topicInfo struct {
	name       string
	partitions int
	id         uint64 // Weir's
	identity   string // the same for one topic at any address; empty if the side cannot say

	// Bounds that the topic sets. Zero means none, or none that is known.
	recordBytes  int
	batchBytes   int
	batchRecords int
}

type groupInfo struct {
	members []string
	commits map[partition]int64
}

type sendLimits struct {
	requests int // calls of send that await their results
	records  int // in one call
}

// A result is what became of one attempt at a batch.
type result struct {
	outcome    outcome
	err        error // nil if stored
	prefix     int   // records at the batch's start that were stored although the rest were not
	partitions int   // how many the topic has now, or 0 if the side did not say
}

type outcome int

const (
	stored    outcome = iota // the batch is on disk
	again                    // send it again unchanged: the link was lost, say
	blocked                  // the same, but the operator should hear why: a disk is full, say
	renumber                 // send its records again, in new batches
	refused                  // it was not stored, and holds a record, or more records, than can be taken
	topicGone                // the topic was deleted or replaced
	fatal                    // forwarding cannot go on
)
