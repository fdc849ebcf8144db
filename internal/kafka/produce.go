package kafka

// Produce. Any acks but 0 gets the topic's own durability, and 0 gets no reply.
// The timeout is not used: the reply comes when the outcome is known.

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
)

const (
	// roomWait is how long a request waits for room in full topics.
	roomWait = time.Second
	// wide is how many entries a request may have and still be started beside
	// others, which bounds what is kept for a client that reads no replies.
	wide = 256
	// resultBytes is the memory that each entry takes until it has been answered.
	resultBytes = 384
)

// produce is a request whose batches are on their way to the disk.
type produce struct {
	header
	silent  bool
	topics  []produceTopic
	entries int
	roomBy  time.Time
	pending sync.WaitGroup
	left    atomic.Int32 // pending's count, which it does not tell
}

type produceTopic struct {
	name    string
	batches []produceBatch
}

type produceBatch struct {
	index         int32
	data          []byte // part of the frame, until the batch is started
	start, offset int64
	err           atomic.Pointer[error]
}

// hole is the first batch that a partition has refused from this connection's
// producer. The log lets a producer that it does not know begin anywhere, so
// without this a batch sent after that one could be stored before it.
type hole struct {
	producer uint64
	sequence uint32
}

func (c *conn) produce(body []byte) error {
	req, transactional, ok := parseProduce(body, c.reserve)
	if !ok {
		return cmp.Or(c.Context().Err(), c.malformed())
	}
	req.header = c.header
	if req.entries > wide {
		c.unanswered.Wait()
	}
	for _, t := range req.topics {
		for i := range t.batches {
			b := &t.batches[i]
			p, err := c.partition(access.Produce, t.name, b.index)
			if transactional {
				err = errNoTransactions
			}
			if err == nil {
				b.start, _ = p.Range()
				err = c.startBatch(req, p, b)
			}
			b.data = nil
			if err != nil {
				b.fail(err)
			}
		}
	}
	if c.produces == nil {
		c.produces = make(chan *produce, limits.InFlight)
		go c.answerProduces()
	}
	c.handOver()
	c.unanswered.Add(1)
	c.produces <- req
	return nil
}

func (b *produceBatch) fail(err error) { b.err.Store(&err) }

func (b *produceBatch) failure() error {
	if err := b.err.Load(); err != nil {
		return *err
	}
	return nil
}

// parseProduce asks reserve for the memory of each list, before it makes that list.
func parseProduce(body []byte, reserve func(bytes int) bool) (req *produce, transactional, ok bool) {
	r, req := cursor{data: body}, &produce{}
	transactional = len(r.nullable(r.int16())) > 0
	req.silent = r.int16() == 0
	r.int32()
	// count believes a number only if the bytes for that many entries are there.
	count := func(smallest int64) int64 {
		n := r.int32()
		if n < 0 || n*smallest > int64(len(r.data)) || int64(req.entries)+n > limits.ListLength || !reserve(int(n)*resultBytes) {
			r.take(-1)
			return 0
		}
		req.entries += int(n)
		return n
	}
	req.topics = make([]produceTopic, count(6))
	for i := range req.topics {
		t := &req.topics[i]
		name := r.take(r.int16())
		t.name = string(name[:min(len(name), 255)]) // longer than any topic's, or Kafka's limit
		t.batches = make([]produceBatch, count(8))
		for j := range t.batches {
			t.batches[j].index, t.batches[j].data = int32(r.int32()), r.nullable(r.int32())
		}
	}
	return req, transactional, !r.short
}

// startBatch appends a batch, or returns why it was refused at once. If the topic
// is full it waits a while, reading no more requests, as that keeps their order.
func (c *conn) startBatch(req *produce, p *broker.Partition, b *produceBatch) error {
	in, err := parseBatch(b.data)
	if err != nil {
		return err
	}
	oldest := int64(broker.NoOldest)
	if h, ok := c.holes[p]; ok && h.producer == in.producer {
		oldest = int64(h.sequence)
	}
	for {
		if err = c.appendBatch(req, p, b, in, oldest); !errcode.Is(err, errcode.TopicFull) {
			break
		}
		if req.roomBy.IsZero() {
			req.roomBy = time.Now().Add(roomWait)
		}
		ctx, cancel := context.WithDeadline(c.Context(), req.roomBy)
		err = c.broker.AwaitRoom(ctx, p, int64(in.count))
		expired := ctx.Err() != nil
		cancel()
		if expired {
			break
		}
		b.err.Store(nil)
	}
	switch {
	case err == nil:
		delete(c.holes, p)
	case errcode.Is(err, errcode.Limit):
		return refuse(messageTooLarge, "%v", err) // at which Java splits the batch
	case oldest == broker.NoOldest && (errcode.Is(err, errcode.TopicFull) || errcode.Is(err, errcode.DiskFull)):
		if c.holes == nil {
			c.holes = map[*broker.Partition]hole{}
		}
		c.holes[p] = hole{in.producer, in.sequence}
	}
	return err
}

func (c *conn) appendBatch(req *produce, p *broker.Partition, b *produceBatch, in incoming, oldest int64) error {
	if in.codec != codecNone {
		c.inflating.take()
		defer c.inflating.end()
	}
	bench := takeBench()
	defer benchPool.Put(bench)
	batch, err := bench.translate(in, c.batchBytes(), c.limits.RecordBytes)
	if err != nil {
		return err
	}
	req.pending.Add(1)
	req.left.Add(1)
	c.broker.Produce(p, batch, oldest, func(offset int64, err error) {
		b.offset = offset
		if err != nil {
			b.fail(err)
		}
		req.left.Add(-1)
		req.pending.Done()
	})
	return b.failure()
}

// answerProduces replies to each produce in turn, with one write for all that
// one fsync has made durable. It ends with the connection.
func (c *conn) answerProduces() {
	var buf []byte
	var gathered int
	flush := func() {
		if len(buf) > 0 {
			_, _ = c.Write(buf) // a failure closes the connection, which ends the reader
		}
		buf = buf[:0]
		if cap(buf) > limits.SmallFrame {
			buf = nil
		}
		c.unanswered.Add(-gathered)
		gathered = 0
	}
	for req := range c.produces {
		if req.left.Load() > 0 {
			flush()
		}
		req.pending.Wait()
		resp := c.produced(req)
		if !req.silent {
			buf = req.appendReply(buf, resp)
		}
		gathered++
		if len(c.produces) == 0 || len(buf) > limits.SmallFrame/2 {
			flush()
		}
		req.charge.Release() // what buf still holds is small
	}
}

func (c *conn) produced(req *produce) *kmsg.ProduceResponse {
	resp := &kmsg.ProduceResponse{Topics: make([]kmsg.ProduceResponseTopic, len(req.topics))}
	for i, t := range req.topics {
		results := make([]kmsg.ProduceResponseTopicPartition, len(t.batches))
		for j := range t.batches {
			b, r := &t.batches[j], &results[j]
			r.Partition, r.BaseOffset, r.LogAppendTime, r.LogStartOffset = b.index, b.offset, -1, b.start
			r.ErrorCode = c.report(req.name, b.failure(), false)
			if r.ErrorCode != 0 {
				r.BaseOffset = -1
			}
		}
		resp.Topics[i].Topic, resp.Topics[i].Partitions = t.name, results
	}
	return resp
}
