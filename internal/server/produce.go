package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// roomWait is how long the answer "topic full" is held back in the hope of room.
// The batch is not kept meanwhile: the client sends it again as soon as it hears.
const roomWait = time.Second

// produce is a request whose batches are on their way to the disk.
type produce struct {
	c       *conn
	r       request
	answer  wire.Produced
	pending atomic.Int32 // batches with no result yet, and one more until all have been started
	refused []refusedBatch
	durable []*broker.Partition // each batch's, or nil; made only if the reply must wait for the disk
}

// refusedBatch is a batch for which its topic had no room.
type refusedBatch struct {
	result    *wire.ProduceResult
	partition *broker.Partition
	count     int64
}

// startProduce appends each batch, on the reader's goroutine and so in the order
// sent. The last batch to get its result sends the reply.
func (c *conn) startProduce(r request, body []byte) error {
	if err := wire.Decode(body, &c.produce); err != nil {
		return err
	}
	batches := c.produce.Batches
	defer clear(batches) // they point into the frame
	req := &produce{c: c, r: r, answer: wire.Produced{Results: make([]wire.ProduceResult, len(batches))}}
	if c.produce.Durable {
		req.durable = make([]*broker.Partition, len(batches))
	}
	req.pending.Store(int32(len(batches)) + 1)
	defer req.countDown()
	var topic *broker.Topic // of the last batch, which a keyed request has for them all
	for i := range batches {
		b := &batches[i]
		var err error
		if topic == nil || topic.ID != b.Topic {
			topic, err = c.topic(access.Produce, b.Topic)
		}
		if err == nil {
			err = req.startBatch(topic, b, i)
		}
		if err != nil {
			req.finish(&req.answer.Results[i], err)
		}
	}
	if len(req.refused) > 0 {
		c.workers.Go(req.awaitRoom)
	}
	return nil
}

// startBatch appends the request's ith batch. If it returns nil, the batch will get its result.
func (req *produce) startBatch(topic *broker.Topic, b *wire.ProduceBatch, i int) error {
	p, err := topic.Partition(b.Partition)
	if err != nil {
		return err
	}
	if req.durable != nil {
		req.durable[i] = p
	}
	result := &req.answer.Results[i]
	result.Partitions = int32(len(topic.Partitions()))
	req.c.b.Produce(p, b.Batch, int64(b.Oldest), func(offset int64, err error) {
		result.Offset = offset
		if errcode.Is(err, errcode.TopicFull) { // told at once, on the reader's goroutine
			req.refused = append(req.refused, refusedBatch{result, p, record.Batch(b.Batch).Count()})
		} else {
			req.finish(result, err)
		}
	})
	return nil
}

// awaitRoom holds back the news of every refused batch, for roomWait at most in all.
func (req *produce) awaitRoom() {
	ctx, cancel := context.WithTimeout(req.c.ctx, roomWait)
	defer cancel()
	for _, b := range req.refused {
		capacity := b.partition.Topic.Settings().Capacity
		if capacity > 0 && b.count > capacity {
			// Weir's clients learn from this error that the capacity was lowered, and split the batch.
			req.finish(b.result, errcode.New(errcode.Limit, "a batch of %d records is over the topic's capacity of %d", b.count, capacity))
			continue
		}
		req.finish(b.result, req.c.b.AwaitRoom(ctx, b.partition, b.count))
	}
}

func (req *produce) finish(result *wire.ProduceResult, err error) {
	if err != nil {
		result.Err = req.c.failure(req.r, err)
	}
	req.countDown()
}

// countDown sends the reply once nothing is pending.
func (req *produce) countDown() {
	switch {
	case req.pending.Add(-1) > 0:
	case req.durable != nil:
		go req.replyWhenSynced() // the caller may be a log's callback, which must not call the log
	default:
		req.c.reply(req.r, &req.answer, nil)
	}
}

// replyWhenSynced sends the reply once every batch that was acknowledged is on disk.
func (req *produce) replyWhenSynced() {
	var syncs sync.WaitGroup
	for i, p := range req.durable {
		result := &req.answer.Results[i]
		if result.Err != nil {
			continue
		}
		syncs.Add(1)
		p.WhenSynced(func(_ int64, err error) {
			result.Err = req.c.failure(req.r, err)
			syncs.Done()
		})
	}
	syncs.Wait()
	req.c.reply(req.r, &req.answer, nil)
}
