package client

import (
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/wire"
)

const (
	maxFetchBytes    = 4 << 20  // in one fetch
	maxChunkBytes    = 1 << 20  // of one partition in one fetch
	maxPrefetchBytes = 32 << 20 // with this much queued, a fetcher fetches no more
)

// A fetcher fetches ahead for a set of cursors, on a connection of its own. It
// lends each cursor that has something to read to one goroutine at a time:
//
//	idle --a chunk arrives--> ready --take--> taken --putBack--> idle or ready
type fetcher struct {
	client       *Client
	wake         chan struct{} // gets a token when the fetch under way is out of date
	topicChanged chan struct{} // gets a token when a watched topic has grown or gone

	mu          sync.Mutex // guards the fields below, and the fetching half of each cursor
	arrived     sync.Cond  // signalled when ready or err changes
	cursors     map[partitionID]*cursor
	order       []*cursor // the same cursors, in the order in which fetches name them
	first       int       // where in order the next fetch begins, since a fetch may run out of bytes
	watch       []wire.FetchWatch
	ready       []*cursor
	queuedBytes int
	err         error // why the fetcher has ended
}

type partitionID struct {
	topic     uint64
	partition int32
}

// A chunk is what one fetch returned for one partition.
type chunk struct {
	from    int64  // the offset that was asked for
	batches []byte // whole, with their checksums checked
	resume  int64  // the offsets below this one are gone
	err     error  // what the reader meets after the batches
}

func newFetcher(c *Client) *fetcher {
	f := &fetcher{
		client:       c,
		wake:         make(chan struct{}, 1),
		topicChanged: make(chan struct{}, 1),
		cursors:      map[partitionID]*cursor{},
	}
	f.arrived.L = &f.mu
	return f
}

// add starts fetching for a cursor.
func (f *fetcher) add(cur *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursors[cur.partitionID] = cur
	f.order = append(f.order, cur)
	signal(f.wake)
}

// remove stops fetching for a cursor. If the cursor is taken, its reader just
// finds no more chunks.
func (f *fetcher) remove(cur *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.cursors[cur.partitionID] != cur {
		return
	}
	delete(f.cursors, cur.partitionID)
	f.order = slices.DeleteFunc(f.order, func(other *cursor) bool { return other == cur })
	f.releaseBytes(cur, cur.queuedBytes)
	cur.queue = nil
	cur.ended = true
}

// setWatch asks for a token on f.topicChanged when one of these topics changes.
func (f *fetcher) setWatch(watch []wire.FetchWatch) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.watch, watch) {
		f.watch = watch
		signal(f.wake)
	}
}

// take waits for a cursor with something to read. The cursor is the caller's
// alone until putBack.
func (f *fetcher) take() (*cursor, error) {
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

// putBack returns a taken cursor. unfinished says that messages already read from
// it are still to be handled, so it must be taken again.
func (f *fetcher) putBack(cur *cursor, unfinished bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cur.readyOrTaken = false
	if cur.paused && !unfinished {
		cur.paused = false
		signal(f.wake)
	}
	if f.cursors[cur.partitionID] == cur && (unfinished || cur.hasMore()) {
		f.markReady(cur)
	}
}

// pause drops what was fetched ahead for a cursor whose records are failing, and
// fetches no more for it until they are finished. Otherwise a few failing
// partitions could use up maxPrefetchBytes.
func (f *fetcher) pause(cur *cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	cur.paused = true
	cur.requested = false
	if len(cur.queue) > 0 {
		cur.fetchOffset = cur.queue[0].from
		cur.queue = nil
		cur.ended = false
		f.releaseBytes(cur, cur.queuedBytes)
	}
}

// nextChunk takes the oldest chunk from a cursor's queue, if there is one.
func (f *fetcher) nextChunk(cur *cursor) (chunk, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(cur.queue) == 0 {
		return chunk{}, false
	}
	c := cur.queue[0]
	cur.queue[0] = chunk{}
	cur.queue = cur.queue[1:]
	f.releaseBytes(cur, len(c.batches))
	return c, true
}

// fail ends the fetcher: take returns err from now on.
func (f *fetcher) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil {
		f.err = err
	}
	f.arrived.Broadcast()
}

// markReady offers a cursor to take. f.mu is held.
func (f *fetcher) markReady(cur *cursor) {
	if !cur.readyOrTaken {
		cur.readyOrTaken = true
		f.ready = append(f.ready, cur)
		f.arrived.Signal()
	}
}

// releaseBytes accounts for bytes that have left a cursor's queue. f.mu is held.
func (f *fetcher) releaseBytes(cur *cursor, bytes int) {
	wasFull := f.queuedBytes >= maxPrefetchBytes
	cur.queuedBytes -= bytes
	f.queuedBytes -= bytes
	if wasFull || !cur.requested && f.shouldFetch(cur) {
		signal(f.wake)
	}
}

// partitionBytes is what one partition may get from one fetch. It shrinks as
// partitions are added, so that each has a share of maxPrefetchBytes. f.mu is held.
func (f *fetcher) partitionBytes() int {
	share := maxPrefetchBytes / 4 / max(len(f.order), 1)
	return min(max(share, 4<<10), maxChunkBytes)
}

// shouldFetch reports whether the next fetch should include a cursor. f.mu is held.
func (f *fetcher) shouldFetch(cur *cursor) bool {
	if cur.ended || cur.paused || cur.fetchOffset >= cur.stop {
		return false
	}
	return cur.queuedBytes < 2*f.partitionBytes() && f.queuedBytes < maxPrefetchBytes
}
