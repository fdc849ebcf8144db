package listener

import (
	"context"
	"time"
)

// A Charge is the memory that one request holds, from its first byte until its
// reply has been sent. It has two parts, which are given back separately, and each
// of which one goroutine at a time may use:
//
//	the buffer  the request as it arrived, or a reply that is built whole (buffer.go)
//	the work    the request once decoded, and what is made to answer it
//
// The work is an estimate, taken before the memory is allocated. It comes out of
// the client's own allowance first, so a small request never waits for the budget.
type Charge struct {
	account *account
	buffer  *[]byte // its capacity is taken from the budget

	free, shared int // the work: from the client's allowance, and from the budget

	// Guarded by the budget's mu.
	paid   int    // shared, and the buffer
	ticket uint64 // its place among those who wait
}

// Grow adds n bytes to the work. It waits for room, and fails only if ctx ends first.
func (c *Charge) Grow(ctx context.Context, n int) error {
	free := c.account.takeFree(n)
	c.free += free
	if free == n {
		return nil
	}
	if err := c.account.budget.take(ctx, c, n-free); err != nil {
		return err
	}
	c.shared += n - free
	return nil
}

// Resize makes the work n bytes, now that the estimate can be bettered. It never waits.
func (c *Charge) Resize(n int) {
	if n < c.free {
		c.account.free.Add(int64(n - c.free))
		c.free = n
	} else {
		c.free += c.account.takeFree(n - c.free)
	}
	if shared := n - c.free; shared != c.shared {
		c.account.budget.adjust(c, shared-c.shared)
		c.shared = shared
	}
}

// Release gives back the work.
func (c *Charge) Release() { c.Resize(0) }

// Polling says that the request is about to wait for news. If others need its
// memory meanwhile, end is called: the request should then answer with what
// there is. end must not block, and may be called after the wait is over.
func (c *Charge) Polling(end func()) {
	if c.shared == 0 {
		return
	}
	b := c.account.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.polls[c] = poll{time.Now(), end}
}
