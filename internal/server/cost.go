package server

import (
	"encoding/binary"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/listener"
	"github.com/weirmq/weir/internal/wire"
)

// A cost is the most memory that a request can take to decode and to answer. It
// is charged before the body is decoded. A handler whose reply grows with what the
// broker holds adds that to the request's charge, once it knows how much it is.
// TestEveryRequestIsBounded in test/operations checks both.
type cost func(l *limits.Limits, body []byte) int

// What one of each takes, in a decoded message and in its frame, beyond its names.
const (
	requestBytes   = 512     // any request: its state, and an error
	workerBytes    = 4 << 10 // the stack of a goroutine that serves one
	topicBytes     = 768     // a topic with its settings, or its error
	batchBytes     = 384     // a batch's result
	partitionBytes = 256     // a partition in a reply
	nameBytes      = 64      // a name in a list
)

func (c *conn) cost(kind wire.Type, body []byte) int {
	if !routed(kind) {
		return requestBytes
	}
	return requestBytes + routes[kind].cost(&c.Listeners.Limits, body)
}

// perByte is the cost of a request in which each byte can become n.
func perByte(n int) cost {
	return func(_ *limits.Limits, body []byte) int { return workerBytes + n*len(body) }
}

// plain is the cost of a request that has no list.
var plain = perByte(1)

// leadingCount is the most entries that the list at the start of a body can have.
func leadingCount(body []byte) int {
	count, _ := binary.Uvarint(body) // 0 if it is malformed
	return int(min(count, uint64(len(body)), limits.ListLength))
}

// produceCost leaves out the batches themselves, which stay in the frame.
func produceCost(_ *limits.Limits, body []byte) int { return leadingCount(body) * batchBytes }

func metadataCost(l *limits.Limits, body []byte) int {
	if names := leadingCount(body); names > 0 {
		return workerBytes + names*topicBytes + 12*len(body) // an error quotes its name
	}
	return 16 * l.Partitions // to list the topics
}

// groupViewCost has room to list the groups, and to look at one that reads every partition.
func groupViewCost(l *limits.Limits, body []byte) int { return len(body) + listener.GroupViewBytes(l) }

// backupCost lets a few backups run at once. Each holds a copy of every commit.
func backupCost(l *limits.Limits, _ []byte) int { return l.BufferBytes / 8 }

// reserve adds to a request's charge. It fails only if the connection ends first.
// The reader must not call it: the replies that would free memory wait for the reader.
func (c *conn) reserve(r request, bytes int) error { return r.charge.Grow(c.ctx, bytes) }

// namesCost is what a list of names adds to a reply.
func namesCost(names ...string) (bytes int) {
	for _, name := range names {
		bytes += nameBytes + 2*len(name)
	}
	return bytes
}
