package node

import (
	"bytes"

	"github.com/weirmq/weir/internal/commitlog"
)

// A leader that was paused or cut off may have a successor without knowing it. So before it tells
// a client of an end, or that something does not exist, it asks raft for a ReadIndex: a majority
// must answer a heartbeat that was sent after the question. The index itself is not needed. What
// is committed and not yet applied here has been shown to nobody, since only this node serves.

// reads is the callers that await a confirmation. One request is under way at a time, and the
// callers that come meanwhile share the next. The node's mu guards it.
type reads struct {
	requests      uint64 // how many have been made, which names the last
	asked, queued []func(error)
}

// ConfirmThen calls done, which must neither block nor call the node, once the leadership has been
// confirmed or has ended.
func (l *Leadership) ConfirmThen(done func(error)) {
	n := l.n
	if !n.lock() {
		done(commitlog.ErrDeposed)
		return
	}
	defer n.unlock()
	if l.hasEnded() {
		done(commitlog.ErrDeposed)
		return
	}
	n.reads.queued = append(n.reads.queued, done)
	n.askToConfirm()
}

// Confirm implements broker.Leadership.
func (l *Leadership) Confirm() error {
	result := make(chan error, 1)
	l.ConfirmThen(func(err error) { result <- err })
	return <-result
}

func (n *Node) askToConfirm() {
	r := &n.reads
	if len(r.asked) > 0 || len(r.queued) == 0 {
		return
	}
	r.asked, r.queued = r.queued, nil
	r.requests++
	n.raft.ReadIndex(be.AppendUint64(nil, r.requests))
}

// askAgain is called when the voters have changed. Raft answers a request only when a follower
// does, and the last follower may just have been removed.
func (n *Node) askAgain() {
	r := &n.reads
	r.asked, r.queued = nil, append(r.asked, r.queued...)
	n.askToConfirm()
}

func (n *Node) confirmed(request []byte) {
	r := &n.reads
	if !bytes.Equal(request, be.AppendUint64(nil, r.requests)) {
		return
	}
	for _, done := range r.asked {
		done(nil)
	}
	r.asked = nil
	n.askToConfirm()
}

func (r *reads) fail() {
	for _, done := range append(r.asked, r.queued...) {
		done(commitlog.ErrDeposed)
	}
	r.asked, r.queued = nil, nil
}
