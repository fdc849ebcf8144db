package weir

import (
	"slices"
	"sync"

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
