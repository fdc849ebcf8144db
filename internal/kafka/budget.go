package kafka

import (
	"context"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/listener"
)

const (
	// freeBytes is how many bytes of records a reply may hold outside the budget.
	freeBytes = 32 << 10
	// stallTime is how long a client may take none of its reply while another
	// waits for that memory.
	stallTime = time.Second
	// pieceBytes is how much of a reply counts as progress.
	pieceBytes = 128 << 10
)

// replyBudget bounds the fetch replies that are waiting for clients to read them.
//
// Weir's own protocol streams a fetch from the disk, but a Kafka reply begins
// with its length and each batch with its checksum, so it must be built whole.
// Stalled consumers can therefore use the budget up. Others then get replies of
// freeBytes; and if one's next record is larger than that, the stalled ones lose
// their connections.
type replyBudget struct {
	*listener.Budget
	pools [bits.UintSize]sync.Pool // of *[]byte, by log2 of their capacity

	mu      sync.Mutex
	senders map[*conn]time.Time // when each began its present piece
}

func newReplyBudget(total int) *replyBudget {
	return &replyBudget{Budget: listener.NewBudget(total), senders: map[*conn]time.Time{}}
}

func sizeClass(size int) int { return bits.Len(uint(size - 1)) }

// replyCost is what a reply of this size takes from the budget: its buffer's capacity.
func (b *replyBudget) replyCost(size int) int64 { return b.Cost(1 << sizeClass(size)) }

// scarce reports whether the budget lacks room for a reply of the usual size.
func (b *replyBudget) scarce() bool {
	cost := b.replyCost(2 << 20)
	if !b.TryAcquire(cost) {
		return true
	}
	b.Release(cost)
	return false
}

// await takes cost from the budget, from stalled clients if need be.
func (b *replyBudget) await(ctx context.Context, cost int64) error {
	for ctx.Err() == nil {
		b.closeStalled()
		patience, cancel := context.WithTimeout(ctx, stallTime)
		err := b.Acquire(patience, cost)
		cancel()
		if err == nil {
			return nil
		}
	}
	return ctx.Err()
}

func (b *replyBudget) closeStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for c, since := range b.senders {
		if time.Since(since) >= stallTime {
			c.Listeners.Logger.Warn("closed a Kafka connection", "client", c.RemoteAddr(),
				"error", "it is not reading its fetch, and others need the memory (max-buffer-bytes)")
			c.Close()
			delete(b.senders, c)
		}
	}
}

// buffer returns memory for a reply whose cost has been taken.
func (b *replyBudget) buffer(size int) []byte {
	if buf, ok := b.pools[sizeClass(size)].Get().(*[]byte); ok {
		return (*buf)[:0]
	}
	return make([]byte, 0, 1<<sizeClass(size))
}

// send writes a reply made in a buffer, and takes the buffer back.
func (b *replyBudget) send(c *conn, reply []byte) error {
	defer func() {
		b.mu.Lock()
		delete(b.senders, c)
		b.mu.Unlock()
		b.pools[sizeClass(cap(reply))].Put(&reply)
	}()
	for piece := range slices.Chunk(reply, pieceBytes) {
		b.mu.Lock()
		b.senders[c] = time.Now()
		b.mu.Unlock()
		if _, err := c.Write(piece); err != nil {
			return err
		}
	}
	return nil
}
