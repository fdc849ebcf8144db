package listener

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// stallTime is how long memory may sit with a client that makes no progress, or
// with a request that waits for news, while another request waits for memory.
const stallTime = time.Second

// leastGarbage is the least that is worth a collection.
const leastGarbage = 16 << 20

// budget is max-buffer-bytes: the memory that all clients' requests and replies
// may hold between them. Who may take it depends on how much is in use:
//
//	0                  1/2                 7/8          1
//	|      anyone       |  light accounts   |  see fold  |   + one overdraft
//
// An account is light while it holds at most a sixteenth. So a few clients with
// huge requests wait for each other, and ordinary clients pass them.
//
// A charge grows as its request's bytes arrive, so every holder may be waiting for
// more. One charge at a time is therefore overdrawn: it stands outside the budget
// and never waits. The bound is the budget and one request.
//
// While a charge waits, relieve takes memory back from those who are not using it.
type budget struct {
	total int

	mu          sync.Mutex // guards the rest, and the fields of account and Charge that say so
	used        int        // by every charge but overdrawn
	overdrawn   *Charge
	overdrawnAt time.Time
	holders     map[*account]struct{} // the accounts that hold any of it
	polls       map[*Charge]poll      // the charges that hold any of it while they wait for news
	waiters     []*waiter             // oldest charge first, so that requests that have begun are finished
	tickets     uint64                // how many charges have ever come to the budget
	relieving   bool                  // a call of relieve is due
	garbage     int                   // bytes given back while memory was scarce, since the last collection
}

type poll struct {
	since time.Time
	end   func()
}

type waiter struct {
	charge  *Charge
	bytes   int
	granted chan struct{}
}

func newBudget(total int) *budget {
	return &budget{total: total, holders: map[*account]struct{}{}, polls: map[*Charge]poll{}}
}

// take adds n bytes to a charge. It waits for room until ctx ends.
func (b *budget) take(ctx context.Context, c *Charge, n int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.ticket == 0 {
		b.tickets++
		c.ticket = b.tickets
	}
	if b.grant(c, n) {
		return nil
	}
	w := &waiter{c, n, make(chan struct{})}
	place, _ := slices.BinarySearchFunc(b.waiters, c.ticket, func(w *waiter, ticket uint64) int { return cmp.Compare(w.charge.ticket, ticket) })
	b.waiters = slices.Insert(b.waiters, place, w)
	b.relieveSoon()

	b.mu.Unlock()
	select {
	case <-w.granted:
	case <-ctx.Done():
	}
	b.mu.Lock()

	place = slices.Index(b.waiters, w)
	if place < 0 { // it was granted
		return nil
	}
	b.waiters = slices.Delete(b.waiters, place, place+1)
	return ctx.Err()
}

// takeSpare adds n bytes to a charge that can do without them, if memory is plentiful.
func (b *budget) takeSpare(c *Charge, n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.scarce() || b.used+n > b.lightLimit() {
		return false
	}
	b.add(c, n)
	return true
}

// adjust changes a charge by n bytes without waiting. A positive n is memory that is in use already.
func (b *budget) adjust(c *Charge, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.noteGarbage(-n)
	b.add(c, n)
	if c == b.overdrawn && (c.paid == 0 || b.fits(c, c.paid)) {
		b.fold()
	}
	b.serveWaiters()
}

// The methods from here on need mu, but for relieve.

func (b *budget) scarce() bool { return b.used >= b.total/2 || len(b.waiters) > 0 }

// noteGarbage runs the collector each time that half of the budget has been given back while
// memory is scarce. Left alone, Go would let such garbage grow as large as all that is in use.
func (b *budget) noteGarbage(n int) {
	if n <= 0 || !b.scarce() {
		return
	}
	b.garbage += n
	if b.garbage >= max(b.total/2, leastGarbage) {
		b.garbage = 0
		go runtime.GC()
	}
}

func (b *budget) lightLimit() int { return b.total - b.total/8 }

func (b *budget) fits(c *Charge, n int) bool {
	if c.account.paid+n <= b.total/16 {
		return b.used+n <= b.lightLimit()
	}
	return b.used+n <= b.total/2
}

// grant adds n bytes to a charge if they fit, or if the charge can be the one that is overdrawn.
func (b *budget) grant(c *Charge, n int) bool {
	if c != b.overdrawn && !b.fits(c, n) {
		if b.overdrawn != nil {
			return false
		}
		b.overdrawn, b.overdrawnAt = c, time.Now()
		b.used -= c.paid
	}
	b.add(c, n)
	return true
}

func (b *budget) add(c *Charge, n int) {
	c.paid += n
	c.account.paid += n
	if c != b.overdrawn {
		b.used += n
	}
	if c.paid == 0 {
		delete(b.polls, c)
	}
	if c.account.paid == 0 {
		delete(b.holders, c.account)
	} else {
		b.holders[c.account] = struct{}{}
	}
}

// fold brings the overdrawn charge into the budget, so that another can be overdrawn.
// The budget's last eighth is kept for this, since a request such as a backup
// may take minutes, and the others must not wait for it.
func (b *budget) fold() {
	b.used += b.overdrawn.paid
	b.overdrawn = nil
}

func (b *budget) serveWaiters() {
	b.waiters = slices.DeleteFunc(b.waiters, func(w *waiter) bool {
		granted := b.grant(w.charge, w.bytes)
		if granted {
			close(w.granted)
		}
		return granted
	})
}

func (b *budget) relieveSoon() {
	if !b.relieving && len(b.waiters) > 0 {
		b.relieving = true
		time.AfterFunc(stallTime/4, b.relieve)
	}
}

// relieve evicts the stalled clients that hold memory, and ends the long waits for news that do.
func (b *budget) relieve() {
	for _, end := range b.overdue() {
		end()
	}
}

// overdue returns the calls that will free memory, to be made without mu.
func (b *budget) overdue() (ends []func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.relieving = false
	defer b.relieveSoon()
	if b.overdrawn != nil && time.Since(b.overdrawnAt) >= stallTime && b.used+b.overdrawn.paid <= b.total {
		b.fold()
		b.serveWaiters()
	}
	if len(b.waiters) == 0 {
		return nil
	}
	for account := range b.holders {
		if account.reading.stalled() || account.writing.stalled() {
			ends = append(ends, account.evict)
		}
	}
	for _, p := range b.polls {
		if time.Since(p.since) >= stallTime {
			ends = append(ends, p.end)
		}
	}
	return ends
}
