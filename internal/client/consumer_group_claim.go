package client

import (
	"context"
	"sync/atomic"

	"github.com/weirmq/weir/internal/wire"
)

// A claim is a member's work on one partition under one grant. Its offsets keep
// this order:
//
//	committed <= sent <= handled
type claim struct {
	held    wire.Held
	cursor  *cursor
	ctx     context.Context // for the handler
	cancel  context.CancelFunc
	halted  atomic.Bool  // no more handler calls may start
	handled atomic.Int64 // every record below this offset is handled

	// The shared half, guarded by the member's mutex.
	busy      bool  // a worker has the claim
	revoked   bool  // the broker wants it released
	ended     bool  // it has been released or lost, and can commit no more
	due       bool  // it is in member.due
	sent      int64 // the last offset sent in a commit
	committed int64 // the last offset that the broker confirmed
	missed    int64 // records in gaps since the last commit sent

	// backlog belongs to the worker that has taken the cursor: see backlogOf.
	backlog any
}

// A claimKey names the topic rather than its identity, so that a claim in a topic
// that was made again waits for the claim in the old topic to finish.
type claimKey struct {
	topic     string
	partition int32
}

// handleAssignment takes in an assignment that the broker has pushed.
func (m *member) handleAssignment(body []byte) error {
	var assignment wire.Assignment
	if err := wire.Decode(body, &assignment); err != nil {
		return err
	}
	m.client.log.Debug("assigned", "group", m.group, "member", assignment.Member, "partitions", len(assignment.Grants))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined = true
	m.grants = assignment.Grants
	m.reconcile()
	signal(m.wakeCommitter)
	signal(m.assigned)
	return nil
}

// reconcile brings the claims as near to the latest assignment as is safe now.
// m.mu is held.
func (m *member) reconcile() {
	// End the claims whose grants are gone. A busy claim keeps its place until its
	// worker is done, and that worker calls reconcile again.
	granted := make(map[wire.Held]bool, len(m.grants))
	for _, g := range m.grants {
		granted[held(g)] = true
	}
	for key, cl := range m.claims {
		if granted[cl.held] {
			continue
		}
		m.endClaim(cl)
		if !cl.busy {
			delete(m.claims, key)
		}
	}

	// Start claims for new grants, and begin to release the grants that are revoked.
	for _, g := range m.grants {
		key := claimKey{g.TopicName, g.Partition}
		cl := m.claims[key]
		if cl == nil {
			cl = m.newClaim(g)
			m.claims[key] = cl
		}
		if g.Revoked && cl.held == held(g) && !cl.revoked {
			cl.revoked = true
			m.haltClaim(cl)
			m.markDue(cl)
		}
	}
	m.stopIfAtEnd()
}

func held(g wire.Grant) wire.Held {
	return wire.Held{Topic: g.Topic, Partition: g.Partition, Grant: g.ID}
}

// newClaim starts work on a grant. m.mu is held.
func (m *member) newClaim(g wire.Grant) *claim {
	if id, seen := m.topicIDs[g.TopicName]; seen && id != g.Topic {
		if m.opts.UntilEnd {
			m.stopLocked(m.client.public(topicGone(g.TopicName), false))
		} else {
			m.client.logTopicReplaced(g.TopicName)
		}
	}
	m.topicIDs[g.TopicName] = g.Topic

	id := partitionID{g.Topic, g.Partition}
	stop := int64(unbounded)
	if m.opts.UntilEnd {
		stop = m.ends[id]
	}
	cl := &claim{held: held(g), cursor: newCursor(g.TopicName, id, g.Offset, stop), sent: g.Offset}
	cl.cursor.claim = cl
	cl.ctx, cl.cancel = context.WithCancel(m.handlerCtx)
	cl.handled.Store(g.Offset)
	m.noteCommitted(cl, g.Offset)
	if m.halted || g.Revoked {
		cl.halted.Store(true)
	} else {
		m.fetcher.add(cl.cursor)
	}
	return cl
}

// haltClaim lets a claim finish its current handler call, and start no other.
// m.mu is held.
func (m *member) haltClaim(cl *claim) {
	cl.halted.Store(true)
	m.fetcher.remove(cl.cursor)
	m.progress.Broadcast()
}

// endClaim halts a claim, cancels its handler, and lets it commit no more. m.mu is held.
func (m *member) endClaim(cl *claim) {
	cl.ended = true
	cl.cancel()
	m.haltClaim(cl)
}
