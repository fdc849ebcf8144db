package node

import (
	"context"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/record"
)

// A Leadership is a time in which every entry that is committed is one that this node's broker has
// decided, in the order decided. That is what lets the broker give out offsets before they are
// committed. Being raft's leader is not enough:
//
//   - It begins once the node has applied every entry in its log, the first of its own term among them.
//   - It ends at any change of role or term, and when raft drops a proposal. Raft may take the
//     next proposal in the same term, whose offsets would then follow a hole.
//
// The next leadership begins only once this one has been released.
type Leadership struct {
	n    *Node
	term uint64
	ctx  context.Context
	end  context.CancelFunc

	// The node's mu guards these.
	taken, released bool
	dropped         bool          // the logs have forgotten its proposals
	changes         []func(error) // of the changes that raft has taken, in order

	proposedBytes atomic.Int64
	exhausted     atomic.Bool // see room.go

	mu       sync.Mutex // guards the rest; nests inside every other lock
	queue    []proposal
	lastSize int  // of the last entry of batches
	closed   bool // the queue takes no more
}

// A proposal is an entry that raft has yet to be given.
type proposal struct {
	data []byte
	done func(error) // nil for batches
}

// entryBytes is the size at which an entry takes no more batches.
const entryBytes = commitlog.FullFrame

// beginLeadership begins one if the node may lead. The caller holds applyMu.
func (n *Node) beginLeadership() bool {
	if !n.lock() {
		return false
	}
	ready := n.mayLead()
	n.mu.Unlock()
	if !ready || !n.isFitToLead() || !n.lock() {
		return false
	}
	defer n.unlock()
	if !n.mayLead() {
		return false
	}
	l := &Leadership{n: n, term: n.term}
	l.ctx, l.end = context.WithCancel(context.Background())
	n.leadership, n.changes.awaited = l, 0
	n.Storage.Logs().Lead(l)
	n.Logger.Info("leading the cluster", "term", n.term)
	n.announce()
	return true
}

func (n *Node) mayLead() bool {
	return n.role == raft.StateLeader && n.leadership == nil && !n.stopping &&
		n.applied == n.lastIndex && n.appliedTerm == n.term && n.raft.BasicStatus().LeadTransferee == raft.None
}

// leading reports whether the node has a leadership that has not ended.
func (n *Node) leading() bool { return n.leadership != nil && !n.leadership.hasEnded() }

func (l *Leadership) hasEnded() bool { return l.ctx.Err() != nil }

// endLeadership ends the leadership, if there is one. The applier then drops its proposals.
func (n *Node) endLeadership(why string) {
	if !n.leading() {
		return
	}
	l := n.leadership
	l.end() // first, so that no client hears of the failures that follow
	n.Logger.Info("no longer leading the cluster", "why", why, "term", l.term)

	l.mu.Lock()
	for _, p := range l.queue {
		if p.done != nil {
			l.changes = append(l.changes, p.done)
		}
	}
	l.queue, l.closed = nil, true
	l.mu.Unlock()
	for len(l.changes) > 0 {
		l.changeApplied(commitlog.ErrDeposed)
	}
	n.reads.fail()
	signal(n.ApplyDue)
	n.announce()
}

func (n *Node) dropProposals(l *Leadership) {
	n.Storage.Logs().EndLeadership()
	n.mu.Lock()
	defer n.mu.Unlock()
	l.dropped = true
	n.forgetLeadership()
}

// forgetLeadership makes way for the next leadership, once nothing uses the last.
func (n *Node) forgetLeadership() {
	if l := n.leadership; l.dropped && (l.released || !l.taken) {
		n.leadership = nil
		signal(n.ApplyDue)
	}
}

// TakeLeadership returns a leadership that has begun, once. Otherwise it returns nil.
func (n *Node) TakeLeadership() *Leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.leading() || n.leadership.taken {
		return nil
	}
	n.leadership.taken = true
	return n.leadership
}

// End ends the leadership, and so fails all that its broker is waiting for.
func (l *Leadership) End(why string) {
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	if l.n.leadership == l {
		l.n.endLeadership(why)
	}
}

// Release ends the leadership if it has not ended, and says that nothing appends for it any longer. Call it once.
func (l *Leadership) Release() {
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	l.n.endLeadership("its broker has closed")
	l.released = true
	l.n.forgetLeadership()
}

// Context implements broker.Leadership.
func (l *Leadership) Context() context.Context { return l.ctx }

// ProposeBatch implements commitlog.Proposer. Batches that follow each other share an entry.
func (l *Leadership) ProposeBatch(id commitlog.LogID, b record.Batch, offset, time, start int64) {
	l.proposedBytes.Add(b.Size())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	last := len(l.queue) - 1
	if last < 0 || l.queue[last].done != nil || len(l.queue[last].data)+len(b) > entryBytes {
		data := make([]byte, 0, max(l.lastSize, 1+format.BatchPrefix+len(b)))
		l.queue, last = append(l.queue, proposal{data: append(data, format.KindBatches)}), last+1
		signal(l.n.WriteDue)
	}
	l.queue[last].data = format.AppendBatch(l.queue[last].data, id, b, offset, time, start)
}

// ProposeChange calls done, which must neither block nor call the node, once the change has been
// committed and applied here.
func (l *Leadership) ProposeChange(c broker.Change, done func(error)) {
	data := decisionOf(c).Encode()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		done(commitlog.ErrDeposed)
		return
	}
	l.queue = append(l.queue, proposal{data, done})
	signal(l.n.WriteDue)
}

// Change implements broker.Leadership.
func (l *Leadership) Change(c broker.Change) error {
	result := make(chan error, 1)
	l.ProposeChange(c, func(err error) { result <- err })
	return <-result
}

// MoveStart implements commitlog.Proposer.
func (l *Leadership) MoveStart(id commitlog.LogID, start int64) error {
	return l.Change(broker.StartMoved{Log: id, Start: start})
}

// changeApplied answers the oldest change. The caller holds the node's mu.
func (l *Leadership) changeApplied(err error) {
	done := l.changes[0]
	l.changes = l.changes[1:]
	done(err)
}

// Propose gives raft all that the broker has decided since the last call, and reports whether there
// was anything. Call it before each Write, so that the batches of one fsync make one entry.
func (n *Node) Propose() (worked bool) {
	if !n.lock() {
		return false
	}
	defer n.unlock()
	if !n.leading() {
		return false
	}
	l := n.leadership
	l.mu.Lock()
	queue := l.queue
	l.queue = nil
	if len(queue) > 0 {
		l.lastSize = min(entryBytes, len(queue[0].data))
	}
	l.mu.Unlock()

	dropped := false
	for _, p := range queue {
		if p.done != nil {
			l.changes = append(l.changes, p.done)
		}
		dropped = dropped || n.raft.Propose(p.data) != nil
	}
	if dropped {
		n.endLeadership("raft dropped a proposal")
	}
	return len(queue) > 0
}
