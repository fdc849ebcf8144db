package forward

import (
	"context"
	"sync"
)

// backlogBytes bounds the records that have been read and not yet committed. One topic
// may use half of what the others leave, so that a topic that is held up stops no other.
const backlogBytes = 10 << 20

// A backlog is all that lies between the source and the destination. Every task of a
// forwarder waits on it. Its mutex also guards its tracks, routes, lanes and batches.
type backlog struct {
	note notifier
	fail func(error) // stops the forwarder, with the first error that it is given

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced after each change
	tracks   map[partition]*track
	routes   []*route
	ends     map[partition]int64 // where to stop reading; nil means nowhere
	bytes    int                 // the sum of the routes' bytes
	joined   bool                // the group has sent an assignment
	stopping bool                // nothing more is to be read, or put in a batch

	window    pace
	requests  int // calls of send that await their results
	inFlight  int // bytes in those calls
	firstLane int // where the next request begins to look, so that every lane gets a turn
}

func newBacklog(note notifier, fail func(error)) *backlog {
	return &backlog{
		note:    note,
		fail:    fail,
		changed: make(chan struct{}),
		tracks:  map[partition]*track{},
		window:  newPace(mostInFlight),
	}
}

// update makes a change with b.mu held, and wakes every task that waits.
func (b *backlog) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.wake()
}

// wake has every task that waits look again. b.mu is held.
func (b *backlog) wake() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// look calls see with b.mu held, and returns a channel that the next change closes.
func (b *backlog) look(see func()) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	see()
	return b.changed
}

// await returns once holds, which is called with b.mu held, returns true.
func (b *backlog) await(ctx context.Context, holds func() bool) error {
	for ctx.Err() == nil {
		var done bool
		changed := b.look(func() { done = holds() })
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// room is how many more bytes of a topic may be read. b.mu is held.
func (b *backlog) room(r *route) int { return (backlogBytes - b.bytes - r.bytes) / 2 }

// charge counts bytes, which may be negative, against the bound. b.mu is held.
func (b *backlog) charge(r *route, bytes int) {
	r.bytes += bytes
	b.bytes += bytes
}

// replace accounts for a run that has been split. b.mu is held.
func (b *backlog) replace(old *run, parts []*run) {
	b.charge(old.track.route, -old.memory())
	for _, part := range parts {
		b.charge(old.track.route, part.memory())
	}
}
