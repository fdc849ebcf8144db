package client

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/wire"
)

// A sharedConsumer is one call of Consume in a shared group. It has one slot for
// each handler call that may run at once, and one session at a time. Slots outlast
// sessions, so a handler that runs on after a lost connection keeps its slot.
//
//	the connection's reader --delivery--> a slot --outcomes--> the caller's goroutine
//	           ^                                                        |
//	           +-------------- the broker <----- outcomes and asks -----+
//
// What must stay true:
//
//   - A session has no more open asks than there are idle slots, so a delivery
//     never waits behind a running handler.
//   - A slot is asked for again only with or after all its outcomes.
//   - The records that are asked for or running never exceed what is left of the limit.
type sharedConsumer struct {
	*groupConsumer
	batch int           // the most records in one delivery
	slots []*slot       // all of them
	wake  chan struct{} // gets a token when the session may have something to send

	// mu guards the fields below, the sessions, the shared half of each slot, and
	// the fields of the groupConsumer that change.
	mu        sync.Mutex
	confirmed sync.Cond // signalled when outcomes are confirmed, or a session is lost
	idle      []*slot   // the longest idle first
	busy      int       // slots that have a delivery
	held      int64     // records in those deliveries that have no outcome yet

	// configured has the identity of each topic that has been given the caller's settings.
	configured map[string]uint64
	// doubt is why acknowledgements may have been lost since the last join, or nil.
	doubt error

	abandoned bool  // a handler never returned, so its leases must count as attempts
	stopped   bool  // Consume is to return, once the running handlers have
	result    error // what it returns
}

// consumeShared works in a shared group until the consumer stops.
func consumeShared[H Header](g *groupConsumer, handler Handler[H]) error {
	sc := &sharedConsumer{groupConsumer: g, batch: 1, wake: make(chan struct{}, 1), configured: map[string]uint64{}}
	sc.confirmed.L = &sc.mu
	if handler.Batched {
		sc.batch = min(g.opts.BatchSize, limits.LeaseBatch)
	}
	defer context.AfterFunc(g.stopping, func() { sc.stop(nil) })()

	var runners sync.WaitGroup
	for range g.opts.Concurrency {
		r := &runner[H]{sharedConsumer: sc, slot: newSlot(g.drainCtx), handler: handler}
		sc.slots = append(sc.slots, r.slot)
		sc.idle = append(sc.idle, r.slot)
		runners.Go(r.run)
	}
	sc.stop(sc.keepWorking(g.stopping))
	for _, sl := range sc.slots {
		close(sl.start)
	}
	runners.Wait()

	sc.mu.Lock()
	defer sc.mu.Unlock()
	if sc.doubt == nil {
		return sc.result
	}
	err := fmt.Errorf("the last records handled may not be acknowledged, and would be delivered again: %w", sc.doubt)
	return errors.Join(sc.result, g.client.public(err, true))
}

// keepWorking joins the group, and joins it again whenever the session is lost.
// It returns nil once the consumer has stopped, or the error on which it gives up.
func (sc *sharedConsumer) keepWorking(ctx context.Context) error {
	c := sc.client
	retry := c.newRetrier(sc.opts.retryFor(c))
	for {
		s, err := sc.newSession(ctx)
		if err == nil {
			err = s.run(ctx, retry)
			if s.joined && ctx.Err() == nil && transient(err) {
				c.log.Warn("lost the connection and its leases; joining again", "group", sc.group, "error", err)
			}
		}
		err = retry.wait(ctx, err)
		if ctx.Err() != nil {
			return nil
		}
		if CodeOf(err) == errcode.Unsupported && s != nil {
			err = fmt.Errorf("the broker at %s is too old for shared groups, and needs an upgrade: %w", c.config.Addr, err)
		}
		if err != nil {
			return c.public(err, false)
		}
	}
}

// settingsToSend returns the caller's settings, with the identities of the topics
// that they will reach. Once every topic has had them it returns none, so that to
// join again does not undo what an operator has altered since.
func (sc *sharedConsumer) settingsToSend(ctx context.Context) (wire.QueueChanges, map[string]uint64, error) {
	changes := sc.opts.queueChanges()
	if changes == (wire.QueueChanges{}) {
		return changes, nil, nil
	}
	c := sc.client
	topics, err := c.metadata(ctx, sc.opts.retryFor(c), &wire.Metadata{Names: sc.opts.Topics})
	if err != nil {
		return changes, nil, err
	}
	sc.mu.Lock()
	defer sc.mu.Unlock()
	ids := map[string]uint64{}
	needed := false
	for _, topic := range topics {
		ids[topic.Name] = topic.ID
		needed = needed || topic.Err != nil || sc.configured[topic.Name] != topic.ID
	}
	if !needed {
		return wire.QueueChanges{}, nil, nil
	}
	return changes, ids, nil
}

// stop ends Consume with a result, once the running handlers have returned.
func (sc *sharedConsumer) stop(result error) {
	sc.mu.Lock()
	defer sc.mu.Unlock()
	sc.stopLocked(result)
}

func (sc *sharedConsumer) stopLocked(result error) {
	sc.stopped = true
	if sc.result == nil {
		sc.result = result
	}
	sc.beginStopping()
	signal(sc.wake)
}
