package weir

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
	"github.com/weirmq/weir/internal/wire"
)

const (
	fetchBytes = 4 << 20  // per fetch
	chunkBytes = 1 << 20  // per partition and fetch, at most
	feedBytes  = 32 << 20 // with this much fetched ahead, a feed fetches no more
)

// A feed fetches ahead for a set of cursors, on a connection of its own, and
// hands the cursors that have something to read to one taker at a time.
type feed struct {
	client  *Client
	wake    chan struct{} // the fetch under way leaves something out
	changed chan struct{} // a watched topic has grown or gone

	mu      sync.Mutex // guards the rest, and the fetching half of each cursor
	arrived sync.Cond  // ready or err has changed
	cursors map[partitionID]*cursor
	order   []*cursor
	first   int // where in order the next fetch begins, since its bytes may run out
	watch   []wire.FetchWatch
	ready   []*cursor
	queued  int // bytes
	err     error
}

type partitionID struct {
	topic     uint64
	partition int32
}

// A chunk is one fetch's news of one partition.
type chunk struct {
	from    int64  // the offset that was asked for
	batches []byte // whole and checked
	resume  int64  // the offsets below this are gone
	err     error  // what lies after the batches
}

func newFeed(c *Client) *feed {
	f := &feed{client: c, cursors: map[partitionID]*cursor{}, wake: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
	f.arrived.L = &f.mu
	return f
}

func (f *feed) add(cur *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors[cur.partitionID] = cur
	f.order = append(f.order, cur)
	signal(f.wake)
}

// remove is safe while the cursor is taken: it just finds nothing more.
func (f *feed) remove(cur *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cursors[cur.partitionID] != cur {
		return
	}
	delete(f.cursors, cur.partitionID)
	f.order = slices.DeleteFunc(f.order, func(other *cursor) bool { return other == cur })
	f.release(cur, cur.queued)
	cur.queue, cur.ended = nil, true
}

// setWatch asks for a token on f.changed when one of these topics changes.
func (f *feed) setWatch(watch []wire.FetchWatch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.watch, watch) {
		f.watch = watch
		signal(f.wake)
	}
}

// take waits for a cursor with something to read. It is the caller's alone until
// it is given back.
func (f *feed) take() (*cursor, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.ready) == 0 && f.err == nil {
		f.arrived.Wait()
	}
	if f.err != nil {
		return nil, f.err
	}
	cur := f.ready[0]
	f.ready = slices.Delete(f.ready, 0, 1)
	return cur, nil
}

// giveBack ends a turn with a cursor. unfinished says that its taker holds
// records of its own that are still to be handled.
func (f *feed) giveBack(cur *cursor, unfinished bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cur.offered = false
	if cur.resting && !unfinished {
		cur.resting = false
		signal(f.wake)
	}
	if f.cursors[cur.partitionID] == cur && (unfinished || cur.more()) {
		f.offer(cur)
	}
}

// rest drops what was fetched ahead for a cursor whose records are failing, and
// fetches no more until they are finished, or a few such could fill the feed.
func (f *feed) rest(cur *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cur.resting, cur.asked = true, false
	if len(cur.queue) > 0 {
		cur.next, cur.queue, cur.ended = cur.queue[0].from, nil, false
		f.release(cur, cur.queued)
	}
}

func (f *feed) offer(cur *cursor) {
	if !cur.offered {
		cur.offered = true
		f.ready = append(f.ready, cur)
		f.arrived.Signal()
	}
}

func (f *feed) pop(cur *cursor) (chunk, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(cur.queue) == 0 {
		return chunk{}, false
	}
	c := cur.queue[0]
	cur.queue[0] = chunk{}
	cur.queue = cur.queue[1:]
	f.release(cur, len(c.batches))
	return c, true
}

func (f *feed) release(cur *cursor, bytes int) {
	wasFull := f.queued >= feedBytes
	cur.queued -= bytes
	f.queued -= bytes
	if wasFull || !cur.asked && f.wants(cur) {
		signal(f.wake)
	}
}

// allowance is what one partition may get from one fetch. It shrinks as they get
// many, so that each has its share of the feed.
func (f *feed) allowance() int {
	return min(max(feedBytes/4/max(len(f.order), 1), 4<<10), chunkBytes)
}

func (f *feed) wants(cur *cursor) bool {
	return !cur.ended && !cur.resting && cur.next < cur.stop && cur.queued < 2*f.allowance() && f.queued < feedBytes
}

// fail ends the feed for its takers.
func (f *feed) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
	}
	f.arrived.Broadcast()
}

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
