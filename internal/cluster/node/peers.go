package node

import (
	"fmt"
	"math"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// Message is what one node sends to another. It may be lost, delayed or repeated.
type Message struct {
	From, To uint64
	// Frames is how many frames the sender's journal has synced, and Seen is the most that the
	// receiver has ever claimed. A receiver that now has fewer has forgotten a promise.
	Frames, Seen int64

	// One of these is set.
	Raft    *pb.Message
	Report  *Report
	Removed bool // the receiver is no longer a member
}

// Surroundings is what a node tells its peers of things that it cannot see for itself.
type Surroundings struct {
	Address  string   `json:"address"` // for Weir's clients
	Kafka    string   `json:"kafka,omitempty"`
	Spare    int64    `json:"spare"`            // bytes beyond min-free
	Tokens   string   `json:"tokens,omitempty"` // a digest of the tokens that it accepts
	Problems []string `json:"problems,omitempty"`
	// Unwritable says that a segment refuses its batches, so as a leader the node would refuse produces.
	Unwritable bool `json:"unwritable,omitempty"`
	// Exhausted says that its disk is full, and that little is left of its reserve.
	Exhausted bool `json:"exhausted,omitempty"`
}

func (s Surroundings) refusesWrites() bool { return s.Unwritable || s.Exhausted }

// A Report goes from every node to every other, several times a second. Nothing that must be safe depends on one.
type Report struct {
	Surroundings
	Applied  uint64 `json:"applied"`
	Saved    uint64 `json:"saved"`             // the index of its manifest
	Pulling  uint64 `json:"pulling,omitempty"` // the index of the manifest that it is catching up with
	Failing  bool   `json:"failing,omitempty"` // its last try at that failed
	Fit      bool   `json:"fit"`               // it could lead
	Stopping bool   `json:"stopping,omitempty"`
}

const (
	reportTicks  = 4
	silentTicks  = 2 * second // after which a peer counts as out of reach
	snapshotWait = second     // for a follower to say that it has a snapshot
	renewTicks   = 5 * second // between the manifests that are saved for a follower whose catch-up fails
)

// peers is what a node knows of the others. The node's mu guards it.
type peers struct {
	byID         map[uint64]*peer
	frames       int64 // of this node's journal
	surroundings *Surroundings
}

type peer struct {
	frames     int64
	report     *Report // the last, or nil
	reportedAt int64
	reached    bool  // as last logged
	ledAt      int64 // the tick at which it last sent what only a leader sends
	// The leadership that this node had at the last report, and how much that had proposed.
	reportedTo    *Leadership
	proposedBytes int64
	unanswered    int64 // ticks for which it has not been pulling the snapshot that it was sent
}

// Retired is the error of a node that must never run under its id again.
type Retired struct {
	Reason  string
	Removed bool // on purpose, so it must not join again by itself
}

func (r *Retired) Error() string { return r.Reason }

var errRemoved = &Retired{Reason: "this node has been removed from its cluster", Removed: true}

// Observe gives the node its surroundings. It reports to nobody before the first call.
func (n *Node) Observe(s Surroundings) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.peers.surroundings = &s
}

func (n *Node) peer(id uint64) *peer {
	p := n.peers.byID[id]
	if p == nil {
		p = new(peer)
		n.peers.byID[id] = p
	}
	return p
}

// reaches reports whether a node is this one, or has reported lately and is not stopping.
func (n *Node) reaches(id uint64) bool {
	p := n.peers.byID[id]
	return id == n.ID || p != nil && p.report != nil && !p.report.Stopping && n.ticks-p.reportedAt <= silentTicks
}

// surroundingsOf returns nil for a node that is out of reach.
func (n *Node) surroundingsOf(id uint64) *Surroundings {
	switch {
	case id == n.ID:
		return n.peers.surroundings
	case n.reaches(id):
		return &n.peers.byID[id].report.Surroundings
	}
	return nil
}

func (n *Node) send(m Message) {
	m.From, m.Frames, m.Seen = n.ID, n.peers.frames, n.peer(m.To).frames
	n.Send(m)
}

func (n *Node) ownReport() *Report {
	r := &Report{Applied: n.applied, Saved: n.log.saved.Index, Stopping: n.stopping, Pulling: n.shortfall.offer.GetSnapshot().GetMetadata().GetIndex()}
	if s := n.peers.surroundings; s != nil {
		r.Surroundings = *s
	}
	r.Failing = r.Pulling != 0 && n.shortfall.failedOffer == r.Pulling
	r.Fit = n.applied >= max(1, n.shortfall.replayTo) && r.Pulling == 0 && !r.refusesWrites() && !n.shortfall.lacking && !n.stopping && n.stuckFor() < slowTicks
	return r
}

func (n *Node) sendReports() {
	if n.err != nil || n.peers.surroundings == nil {
		return
	}
	report := n.ownReport()
	for _, m := range n.members.Members {
		if m.ID != n.ID {
			n.send(Message{To: m.ID, Report: report})
		}
	}
}

// Step gives the node a message from a peer.
func (n *Node) Step(m Message) {
	if !n.lock() {
		return
	}
	defer n.unlock()
	switch {
	case m.To != n.ID:
		return
	case n.members.HasRemoved(m.From):
		if !m.Removed && n.log.saved.HasRemoved(m.From) { // until that is saved, a restart here may need its vote
			n.send(Message{To: m.From, Removed: true})
		}
		return
	case m.Removed:
		n.stop(errRemoved)
		return
	case m.Seen > n.peers.frames, m.Raft.GetType() == pb.MsgHeartbeat && m.Raft.GetCommit() > n.lastIndex:
		n.stop(&Retired{Reason: fmt.Sprintf("this directory is an old copy, or has lost the end of its journal: node %s has seen more of it", n.nameOf(m.From))})
		return
	}
	p := n.peer(m.From)
	p.frames = max(p.frames, m.Frames)
	if kind := m.Raft.GetType(); kind == pb.MsgHeartbeat || kind == pb.MsgApp {
		p.ledAt = n.ticks
	}
	switch {
	case m.Report != nil:
		p.report, p.reportedAt, p.reportedTo = m.Report, n.ticks, n.leadership
		if n.leadership != nil {
			p.proposedBytes = n.leadership.proposedBytes.Load()
		}
	case m.Raft == nil:
	case m.Raft.GetType() == pb.MsgSnap && m.Raft.GetTerm() >= n.term && m.Raft.GetSnapshot().GetMetadata().GetIndex() > n.commit:
		n.shortfall.offer = m.Raft // raft gets it once the storage has all that it names
		signal(n.MendDue)
	default:
		n.deliver(m.Raft)
	}
}

// watchPeers logs who comes and goes. It also has a learner forget a leader that has gone silent:
// raft does that only for a voter, which then calls an election.
func (n *Node) watchPeers() {
	for _, m := range n.members.Members {
		p, reached := n.peer(m.ID), n.reaches(m.ID)
		switch {
		case m.ID == n.ID || reached == p.reached:
		case reached:
			n.Logger.Info("a node is in reach", "node", m.Name)
		default:
			n.Logger.Warn("a node has stopped, or is out of reach", "node", m.Name)
		}
		p.reached = reached
	}
	if n.leader == raft.None || n.leader == n.ID || n.ticks-max(n.leaderSince, n.peer(n.leader).ledAt) <= 2*electionTicks {
		return
	}
	if err := n.raft.ForgetLeader(); err != nil {
		n.Logger.Debug("could not forget a silent leader", "error", err)
	}
}

// Unreachable tells the node that messages to a peer have been lost.
func (n *Node) Unreachable(id uint64) {
	if n.lock() {
		defer n.unlock()
		n.raft.ReportUnreachable(id)
	}
}

// progressOf is what raft's leader knows of each member.
func (n *Node) progressOf() map[uint64]tracker.Progress {
	all := map[uint64]tracker.Progress{}
	n.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { all[id] = p })
	return all
}

// retryLostSnapshots has raft send a snapshot again, if a follower has lost it or has restarted.
// A follower whose catch-up fails gets a newer one, since a deletion or a purge may have removed the obstacle.
func (n *Node) retryLostSnapshots() {
	progress := n.progressOf()
	for _, m := range n.members.Members {
		p, sent := n.peer(m.ID), progress[m.ID]
		p.unanswered++
		pulling := sent.State == tracker.StateSnapshot && n.reaches(m.ID) && p.report.Pulling == sent.PendingSnapshot
		failing := pulling && p.report.Failing
		if failing && n.ticks%renewTicks == 0 {
			n.log.wantsSaveAt = n.applied
		}
		if sent.State != tracker.StateSnapshot || pulling && (!failing || n.log.saved.Index == sent.PendingSnapshot) {
			p.unanswered = 0
		}
		if p.unanswered > snapshotWait {
			n.raft.ReportSnapshot(m.ID, raft.SnapshotFailure)
		}
	}
}

// trimCache frees the entries that have been applied, and that no follower in reach still needs.
func (n *Node) trimCache() {
	needed := uint64(math.MaxUint64)
	if n.role == raft.StateLeader {
		n.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
			if p.State == tracker.StateReplicate && n.reaches(id) {
				needed = min(needed, p.Next-1)
			}
		})
	}
	n.log.forget(min(n.applied, needed))
}
