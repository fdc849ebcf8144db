package weir

import (
	"context"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

// The feed's side of its connection: what it asks for, and what it does with the answers.

// run fetches until ctx ends, or the broker has been away for too long.
func (f *feed) run(ctx context.Context, retry *retrier) {
	for {
		l, err := f.client.dialPatiently(ctx, retry)
		if err == nil {
			err = f.fetchOn(ctx, l, retry)
			l.close()
			err = retry.wait(ctx, err)
		}
		if err != nil {
			f.fail(err)
			return
		}
	}
}

func (f *feed) fetchOn(ctx context.Context, l *link, retry *retrier) error {
	defer context.AfterFunc(ctx, l.hangUp)()
	var (
		request wire.Fetch
		reply   wire.Fetched
		answers = make(chan error, 2)
		done    = func(err error) { answers <- err }
		fetch   = &exchange{reply: &reply, part: f.receive, done: done}
		nudge   = &exchange{reply: &wire.Fetched{}, done: done}
	)
	// The first fetch does not wait, so that its answer can show that the broker is back.
	for wait := time.Duration(0); ; wait = limits.FetchWait {
		if f.plan(&request, wait); len(request.From)+len(request.Watch) == 0 && wait > 0 {
			select {
			case <-f.wake:
				continue
			case <-ctx.Done():
				return interrupted(ctx, nil)
			}
		}
		err := l.send(wire.TypeFetch, &request, fetch)
		if err != nil {
			return err
		}
		select {
		case err = <-answers:
		case <-f.wake:
			// An empty fetch ends the wait. A full one would too, but might ask
			// again for what is already on its way.
			if err = l.send(wire.TypeFetch, &wire.Fetch{}, nudge); err == nil {
				if err = <-answers; err == nil {
					err = <-answers
				}
			}
		}
		if err != nil {
			return err
		}
		if retry.succeeded(); reply.Changed {
			f.setWatch(nil)
			signal(f.changed)
		}
	}
}

func (f *feed) plan(request *wire.Fetch, wait time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.wake:
	default:
	}
	*request = wire.Fetch{
		WaitMs: uint32(wait.Milliseconds()), MaxBytes: fetchBytes, PartitionBytes: int32(f.allowance()),
		From: request.From[:0], Watch: f.watch,
	}
	for i := range f.order {
		cur := f.order[(f.first+i)%len(f.order)]
		if cur.asked = f.wants(cur); cur.asked {
			request.From = append(request.From, wire.FetchFrom{Topic: cur.topic, Partition: cur.partition, Offset: cur.next})
			cur.turn = (f.first + i) % len(f.order)
		}
	}
}

// receive queues one part of a fetch.
func (f *feed) receive(body []byte) error {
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
	if cur == nil || !cur.asked { // it answers a cursor that has been removed, or rests
		return nil
	}
	c := chunk{from: cur.next, batches: good}
	cur.next = max(cur.next, end)
	switch {
	case damage != nil:
		c.err = errcode.New(errcode.Damaged, "topic %q partition %d is damaged at offset %d, on the broker's disk or on the way here: %v",
			cur.name, cur.partition, cur.next, damage)
	case part.Err == nil:
	case part.Err.Code == errcode.OutOfRange && cur.next < part.Start:
		c.resume, cur.next = part.Start, part.Start
	case part.Err.Code == errcode.UnknownTopic:
		c.err = topicGone(cur.name)
	default:
		c.err = part.Err
	}
	cur.ended = c.err != nil
	cur.queue = append(cur.queue, c)
	cur.queued += len(good)
	f.queued += len(good)
	f.first = cur.turn + 1
	f.offer(cur)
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
