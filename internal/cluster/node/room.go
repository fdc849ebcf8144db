package node

import (
	"errors"
	"math"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/errcode"
)

// A deletion must get through however full the disks are. Three things see to that, in turn:
//
//	a voter is below its min-free                the broker refuses produces, by Spare
//	a majority is near the end of its reserve    the logs refuse commits too, by Refusal
//	one journal has no room at all               that node asks its peers what has been deleted

// Spare implements broker.Leadership. A follower writes what has been proposed since its last
// report twice: to its journal, and to a segment.
func (l *Leadership) Spare() (bytes int64, node string) {
	n := l.n
	n.mu.Lock()
	defer n.mu.Unlock()
	bytes = math.MaxInt64
	for _, id := range n.members.Voters {
		if p := n.peers.byID[id]; n.reaches(id) && id != n.ID {
			spare := p.report.Spare
			if p.reportedTo == l {
				spare -= 2 * (l.proposedBytes.Load() - p.proposedBytes)
			}
			if spare < bytes {
				bytes, node = spare, n.nameOf(id)
			}
		}
	}
	return bytes, node
}

var errExhausted = errcode.New(errcode.DiskFull, "disk full: the nodes keep their last room for a deletion; delete a topic or free some space, and writing resumes by itself")

// Refusal implements commitlog.Proposer.
func (l *Leadership) Refusal() error {
	if l.exhausted.Load() {
		return errExhausted
	}
	return nil
}

// guardLastRoom has the leadership refuse every batch while the leader, or all its majorities, could take only a few more.
func (n *Node) guardLastRoom() {
	if !n.leading() {
		return
	}
	roomy, exhausted := 0, 0
	for _, id := range n.members.Voters {
		switch s := n.surroundingsOf(id); {
		case s == nil:
		case s.Exhausted:
			exhausted++
		default:
			roomy++
		}
	}
	own := n.surroundingsOf(n.ID)
	n.leadership.exhausted.Store(own != nil && own.Exhausted || exhausted > 0 && 2*roomy <= len(n.members.Voters))
}

// deleteGone deletes the topics that a peer knows to have been deleted. A journal with no room cannot take the entries that say so.
func (n *Node) deleteGone(ask Ask) (err error) {
	n.applyMu.Lock()
	ids, index := n.contents.TopicIDs(), n.applied
	n.applyMu.Unlock()
	for _, id := range ids {
		_, failure := n.fetch(ask, Request{Log: commitlog.LogID{Topic: id}, Offset: math.MaxInt64, Index: index}, nil)
		if !errors.Is(failure, errGone) {
			continue
		}
		n.applyMu.Lock()
		err = errors.Join(err, n.deleteIfStored(id))
		n.applyMu.Unlock()
	}
	return err
}
