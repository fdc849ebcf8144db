package commitlog

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/record"
)

// On a node of a cluster, the two halves of an append (append.go) are a quorum apart:
//
//	Append: decide, and propose  -->  a majority syncs the entry  -->  ApplyCommitted, on every node
//	        here                      package cluster                  replica.go
//
// So a log there holds only committed batches, and the scheduler runs no rounds. What the leader
// has decided and not yet applied is only a promise, which is forgotten when its leadership ends.

// A Proposer passes a leader's decisions to its cluster.
type Proposer interface {
	// ProposeBatch copies a batch and stamps the copy. start is the log's start once the batch is
	// applied. It is called with the log's lock held, and must not block.
	ProposeBatch(id LogID, b record.Batch, offset, time, start int64)
	// Refusal is why no batch may be proposed now, or nil. It is called as ProposeBatch is.
	Refusal() error
	// MoveStart returns once a log's new start has been committed, and applied with TrimTo.
	MoveStart(id LogID, start int64) error
}

// ErrDeposed is the outcome of whatever was under way when a leadership ended. It never reaches a
// client, whose connection is closed first.
var ErrDeposed error = &errcode.Error{Code: errcode.Unavailable, Class: errcode.Unknown, Message: "this node no longer leads its cluster"}

// proposals is what a leader has decided for a log, and not yet applied. The log's mu guards it.
type proposals struct {
	end   Mark // after the last proposed batch; its Pos is unused
	bytes int64
}

// decided is the end of what has been given an offset, here or in a proposal. The caller holds mu.
func (l *Log) decided() Mark { return later(l.next, l.proposed.end) }

// propose is add, for a log of a node.
func (l *Log) propose(b record.Batch, oldest int64, own bool, done Done) {
	l.mu.Lock()
	l.retryWrite()
	for l.proposed.bytes >= int64(l.env.UnsyncedBytes) && l.refusal == nil {
		l.drained.Wait()
	}
	proposer := l.scheduler.proposer.Load()
	d, err := l.decide(b, oldest, own)
	if proposer == nil {
		err = ErrDeposed
	} else if err == nil && !d.repeat {
		err = (*proposer).Refusal()
	}
	if err != nil {
		l.mu.Unlock()
		done(0, err)
		return
	}
	end := d.offset + b.Count()
	if !d.repeat {
		(*proposer).ProposeBatch(l.id, b, d.offset, d.at.wall, l.ringStart(end))
		l.producers.addAt(b, d.offset, d.at.wall, false)
		l.proposed = proposals{Mark{Offset: end, Time: d.at.wall}, l.proposed.bytes + b.Size()}
	}
	if own {
		l.useKeptRoom(b.Count())
	}
	l.waiters = append(l.waiters, waiter{offset: d.offset, end: end, done: done})
	crowded := l.countProducers()
	l.mu.Unlock()

	if d.repeat {
		l.acknowledge()
	}
	if crowded {
		l.scheduler.boundProducers()
	}
}

// Lead sends every append to p, until EndLeadership. Each log must have applied every entry that
// an earlier leader could have committed.
func (s *Scheduler) Lead(p Proposer) { s.proposer.Store(&p) }

// EndLeadership forgets all that was proposed and not applied, and fails the appends that wait.
// It must come before any batch of another leadership is applied: a waiter knows only its
// offsets, and would take that batch for its own.
func (s *Scheduler) EndLeadership() {
	s.proposer.Store(nil)
	for _, l := range s.sortedLogs() {
		l.dropProposals(ErrDeposed)
	}
}

func (l *Log) dropProposals(why error) {
	l.mu.Lock()
	l.proposed, l.floor, l.keeping = proposals{}, Floor{}, keeping{}
	l.producers.truncate(l.next.Offset)
	unsure := l.takeWaiters(nil, func(waiter) bool { return true })
	l.drained.Broadcast()
	l.mu.Unlock()
	for _, w := range unsure {
		w.done(0, why)
	}
}

// Compare orders logs by topic, and then by partition.
func (id LogID) Compare(other LogID) int {
	return cmp.Or(cmp.Compare(id.Topic, other.Topic), cmp.Compare(id.Partition, other.Partition))
}

// sortedLogs lists the open logs in a fixed order, so that a simulation can be repeated.
func (s *Scheduler) sortedLogs() []*Log {
	logs := s.openLogs()
	slices.SortFunc(logs, func(a, b *Log) int { return a.id.Compare(b.id) })
	return logs
}

// DropBefore is how the owner of an internal log drops entries that it has restated. It is
// TrimTo, and in a cluster TrimTo on every node.
func (l *Log) DropBefore(offset int64) error {
	if !l.env.Replicated {
		return l.TrimTo(offset)
	}
	proposer := l.scheduler.proposer.Load()
	if proposer == nil {
		return ErrDeposed
	}
	return (*proposer).MoveStart(l.id, offset)
}

// Leave is called by the owner of an internal log when it has finished with the log. On one
// machine it closes the log. A node's log stays open, for the batches of the next leader.
func (l *Log) Leave() error {
	if l.env.Replicated {
		return nil
	}
	return l.Close()
}
