package kafka

// InitProducerId, for idempotent producers only. An id is never issued twice.

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
)

// idBlock is how many ids one fsync reserves.
const idBlock = 1000

// coordinatorLoadInProgress is Kafka's code for "ask this broker again".
const coordinatorLoadInProgress = 14

// producerIDs are those reserved and not yet issued.
type producerIDs struct {
	mu        sync.Mutex
	next, end int64
}

func (ids *producerIDs) issue(b *broker.Broker) (int64, error) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	if ids.next == ids.end {
		first, err := b.ReserveProducerIDs(context.Background(), idBlock)
		if err != nil {
			return -1, err
		}
		ids.next, ids.end = first, first+idBlock
	}
	ids.next++
	return ids.next - 1, nil
}

func (c *conn) initProducerID(req *kmsg.InitProducerIDRequest) kmsg.Response {
	resp := &kmsg.InitProducerIDResponse{ProducerID: -1}
	err := c.need(access.Produce)
	switch {
	case err != nil:
		err = refuse(clusterAuthorizationFailed, "%v", err)
	case req.TransactionalID != nil:
		err = errNoTransactions
	default:
		resp.ProducerID, err = c.producerIDs.issue(c.broker)
	}
	if err == nil {
		return resp
	}
	code, kind := classify(err, true) // clients expect a coordinator's errors here
	if code == coordinatorNotAvailable {
		// That code sends a client to look for its coordinator, and an idempotent producer has none.
		code = coordinatorLoadInProgress
	}
	c.noteRefusal(c.name, err, code, kind)
	resp.ErrorCode = code
	return resp
}
