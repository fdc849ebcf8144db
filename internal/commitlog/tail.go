package commitlog

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/record"
)

// A tail is a log's newest batches, in memory. It ends at the mark next, and holds every batch
// that has yet to be given to the segment or the journal.
//
// It is kept in chunks, and a full chunk is written to the segment in one call.
// So small batches share a write, and a batch never moves once it is here. The
// more logs have a tail, the smaller their chunks, which bounds the memory.
//
// The log's mu guards it. Its methods count bytes back from the end, so a roll, which changes
// positions, does not affect the tail.
type tail struct {
	chunks []*chunk
	size   int64
}

// A chunk is stamped batches, back to back.
type chunk struct {
	batches []byte
	latest  moment // when the last of them was appended
}

// A chunk's capacity is a power of two. Chunks of up to 1<<pooledShift bytes are reused.
const (
	smallestChunk = 2 << 10
	largestChunk  = 64 << 10 // unless one batch needs more
	pooledShift   = 21
)

var chunkPools [pooledShift + 1]sync.Pool

func newChunk(size int) *chunk {
	shift := bits.Len(uint(size - 1))
	if shift > pooledShift {
		return &chunk{batches: make([]byte, 0, size)}
	}
	if c, ok := chunkPools[shift].Get().(*chunk); ok {
		return c
	}
	return &chunk{batches: make([]byte, 0, 1<<shift)}
}

func (c *chunk) recycle() {
	if shift := bits.Len(uint(cap(c.batches) - 1)); shift <= pooledShift {
		c.batches = c.batches[:0]
		chunkPools[shift].Put(c)
	}
}

// hasRoom reports whether n more bytes fit in the last chunk.
func (t *tail) hasRoom(n int) bool {
	if len(t.chunks) == 0 {
		return false
	}
	last := t.chunks[len(t.chunks)-1].batches
	return len(last)+n <= cap(last)
}

// add returns the tail's copy of b, which must fit.
func (t *tail) add(b record.Batch, at moment) record.Batch {
	c := t.chunks[len(t.chunks)-1]
	c.batches = append(c.batches, b...)
	c.latest = at
	t.size += int64(len(b))
	return c.batches[len(c.batches)-len(b):]
}

// from finds the byte that lies back bytes before the end. It returns that byte's chunk, and the
// chunk's data from that byte on.
func (t *tail) from(back int64) ([]byte, *chunk) {
	for i := len(t.chunks) - 1; ; i-- {
		c := t.chunks[i]
		size := int64(len(c.batches))
		if back <= size {
			return c.batches[size-back:], c
		}
		back -= size
	}
}

// read fills p, beginning back bytes before the end.
func (t *tail) read(p []byte, back int64) {
	for len(p) > 0 {
		data, _ := t.from(back)
		n := copy(p, data)
		p, back = p[n:], back-int64(n)
	}
}

// keepLast drops the chunks that lie wholly before the last n bytes.
func (t *tail) keepLast(n int64) {
	dropped := 0
	for _, c := range t.chunks {
		rest := t.size - int64(len(c.batches))
		if rest < n {
			break
		}
		t.size = rest
		c.recycle()
		dropped++
	}
	t.chunks = slices.Delete(t.chunks, 0, dropped)
}

// cutLast removes the last n bytes.
func (t *tail) cutLast(n int64) {
	t.size -= n
	for n > 0 {
		last := len(t.chunks) - 1
		c := t.chunks[last]
		size := int64(len(c.batches))
		if n < size {
			c.batches = c.batches[:size-n]
			return
		}
		n -= size
		c.recycle()
		t.chunks = slices.Delete(t.chunks, last, last+1)
	}
}

// addToTail copies a batch to the tail. If that needs a new chunk, the chunk has at least atLeast
// bytes. If a chunk is now full, writeTo is the offset at which the full chunk ends. The caller
// holds mu.
func (l *Log) addToTail(b record.Batch, at moment, atLeast int) (added record.Batch, writeTo int64) {
	if !l.tail.hasRoom(len(b)) {
		if l.tail.size == 0 {
			l.scheduler.tails.Add(1)
		}
		if l.written != l.next {
			writeTo = l.next.Offset
		}
		share := min(limits.TailBytes/int(l.scheduler.tails.Load()), largestChunk)
		l.tail.chunks = append(l.tail.chunks, newChunk(max(share, atLeast, len(b))))
	}
	if len(b) >= largestChunk {
		writeTo = l.next.Offset + b.Count()
	}
	return l.tail.add(b, at), writeTo
}

// trimTail frees the chunks that neither the segment nor the journal will need. The caller holds mu.
func (l *Log) trimTail() {
	if l.tail.size == 0 {
		return
	}
	needed := l.next.Pos - l.written.Pos
	if forJournal := l.next.Pos - l.journalled.Pos; forJournal < heavyBytes {
		needed = max(needed, forJournal)
	}
	l.tail.keepLast(needed)
	if l.tail.size == 0 {
		l.scheduler.tails.Add(-1)
	}
}

// cutTail removes the last n bytes, which have been undone. The caller holds mu.
func (l *Log) cutTail(n int64) {
	l.tail.cutLast(n)
	if n > 0 && l.tail.size == 0 {
		l.scheduler.tails.Add(-1)
	}
}

// contents reads a segment as it will be once the tail is written: the synced
// batches that only the journal holds come from memory.
type contents struct {
	log     *Log
	segment *segment // in use, so its file is open
}

// ReadAt implements io.ReaderAt. The caller must not read beyond what is synced.
func (c contents) ReadAt(p []byte, pos int64) (int, error) {
	l, inFile := c.log, int64(len(p))
	l.mu.Lock()
	if l.active.segment == c.segment && pos+inFile > l.written.Pos {
		inFile = max(0, l.written.Pos-pos)
		l.tail.read(p[inFile:], l.next.Pos-pos-inFile)
	}
	l.mu.Unlock()
	if inFile > 0 {
		if n, err := c.segment.file.ReadAt(p[:inFile], pos); int64(n) < inFile {
			return n, err
		}
	}
	return len(p), nil
}
