package client

// The fetcher's side of its connection: what it asks for, and what it does with
// the answers.

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// run fetches until ctx ends, or the broker has been away for too long.
func (f *fetcher) run(ctx context.Context, retry *retrier) {
	for {
		cn, err := f.client.dialWithRetry(ctx, retry)
		if err == nil {
			err = f.fetchLoop(ctx, cn, retry)
			cn.close()
			err = retry.wait(ctx, err)
		}
		if err != nil {
			f.fail(err)
			return
		}
	}
}

// fetchLoop makes one fetch after another on a connection, until one fails.
func (f *fetcher) fetchLoop(ctx context.Context, cn *conn, retry *retrier) error {
	defer context.AfterFunc(ctx, cn.closeSocket)()
	var (
		request    wire.Fetch
		reply      wire.Fetched
		answers    = make(chan error, 2)
		onDone     = func(err error) { answers <- err }
		fetch      = &exchange{reply: &reply, onPart: f.handlePart, onDone: onDone}
		emptyFetch = &exchange{reply: &wire.Fetched{}, onDone: onDone}
	)
	// The first fetch does not wait, so that its answer can show that the broker is back.
	for wait := time.Duration(0); ; wait = limits.FetchWait {
		f.fillRequest(&request, wait)
		if len(request.From) == 0 && len(request.Watch) == 0 && wait > 0 {
			select {
			case <-f.wake:
				continue
			case <-ctx.Done():
				return interrupted(ctx, nil)
			}
		}
		err := cn.send(wire.TypeFetch, &request, fetch)
		if err != nil {
			return err
		}
		select {
		case err = <-answers:
		case <-f.wake:
			// An empty fetch makes the broker answer the waiting one. A full fetch
			// would too, but might ask again for what is already on its way.
			err = cn.send(wire.TypeFetch, &wire.Fetch{}, emptyFetch)
			for owed := 2; owed > 0 && err == nil; owed-- {
				err = <-answers
			}
		}
		if err != nil {
			return err
		}
		retry.succeeded()
		if reply.Changed {
			f.setWatch(nil)
			signal(f.topicChanged)
		}
	}
}

// fillRequest makes request ask for every cursor that has room for more.
func (f *fetcher) fillRequest(request *wire.Fetch, wait time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.wake: // this request covers whatever the token was for
	default:
	}
	*request = wire.Fetch{
		WaitMs:         uint32(wait.Milliseconds()),
		MaxBytes:       maxFetchBytes,
		PartitionBytes: int32(f.partitionBytes()),
		From:           request.From[:0],
		Watch:          f.watch,
	}
	for i := range f.order {
		index := (f.first + i) % len(f.order)
		cur := f.order[index]
		cur.requested = f.shouldFetch(cur)
		if cur.requested {
			request.From = append(request.From, wire.FetchFrom{Topic: cur.topic, Partition: cur.partition, Offset: cur.fetchOffset})
			cur.orderIndex = index
		}
	}
}

// handlePart queues one partition's part of an answer, as a chunk.
func (f *fetcher) handlePart(body []byte) error {
	var part wire.FetchPart
	if err := wire.Decode(body, &part); err != nil {
		return err
	}
	if part.Err != nil && transient(part.Err) {
		return part.Err
	}
	good, end, damage := checkBatches(part.Batches)

	f.mu.Lock()
	defer f.mu.Unlock()
	cur := f.cursors[partitionID{part.Topic, part.Partition}]
	if cur == nil || !cur.requested { // the cursor was removed or paused after the request
		return nil
	}
	c := chunk{from: cur.fetchOffset, batches: good}
	cur.fetchOffset = max(cur.fetchOffset, end)
	switch {
	case damage != nil:
		c.err = errcode.New(errcode.Damaged, "topic %q partition %d is damaged at offset %d, on the broker's disk or on the way here: %v",
			cur.topicName, cur.partition, cur.fetchOffset, damage)
	case part.Err == nil:
	case part.Err.Code == errcode.OutOfRange && cur.fetchOffset < part.Start:
		c.resume = part.Start
		cur.fetchOffset = part.Start
	case part.Err.Code == errcode.UnknownTopic:
		c.err = topicGone(cur.topicName)
	default:
		c.err = part.Err
	}
	cur.ended = c.err != nil
	cur.queue = append(cur.queue, c)
	cur.queuedBytes += len(good)
	f.queuedBytes += len(good)
	f.first = cur.orderIndex + 1
	f.markReady(cur)
	return nil
}

// checkBatches returns the batches up to the first that fails its checksum, and
// the offset that follows them.
func checkBatches(data []byte) (good []byte, end int64, err error) {
	for rest := data; len(rest) > 0; {
		b, after, err := record.Split(rest)
		if err != nil {
			return data[:len(data)-len(rest)], end, err
		}
		rest, end = after, b.End()
	}
	return data, end, nil
}
