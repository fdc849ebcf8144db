package node

import (
	"crypto/subtle"
	"slices"
	"strings"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/errcode"
)

// The leader changes the members one change at a time. A node joins as a learner, and is promoted
// when that leaves the voters odd in number, or in place of a voter that is dead.
//
// Admit, Remove and SetSecret never wait. Each proposes its change if it can, and returns ErrPending
// until the change has been applied. The caller asks again.

const (
	maxVoters  = 5
	maxMembers = 9
	deadTicks  = 60 * second // a voter that has been silent for this long may be replaced by a learner
)

// ErrPending means that the caller should ask again, here or at the next leader.
var ErrPending error = errcode.New(errcode.Unavailable, "the cluster is busy changing its members, or its leader")

// memberChanges is the leader's state for changing the members. The node's mu guards it.
type memberChanges struct {
	awaited uint64    // the index that must be applied before the next change is proposed
	commits [2]uint64 // the commit at the last two whole seconds, older first
}

// Members is the membership that the node has applied.
func (n *Node) Members() format.Membership {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.members
}

func (n *Node) mayChangeMembers() bool {
	return n.leading() && n.applied >= n.changes.awaited && len(n.members.Outgoing) == 0
}

// proposeMembers proposes a change. Raft makes it a joint change if it has several steps.
func (n *Node) proposeMembers(context []byte, steps ...*pb.ConfChangeSingle) {
	n.noteProposed(n.raft.ProposeConfChange(&pb.ConfChangeV2{Changes: steps, Context: context}))
}

func (n *Node) noteProposed(err error) {
	if err != nil {
		n.endLeadership("raft dropped a proposal")
		return
	}
	n.changes.awaited = n.lastIndex + 1
}

func step(kind pb.ConfChangeType, id uint64) *pb.ConfChangeSingle {
	return &pb.ConfChangeSingle{Type: &kind, NodeId: &id}
}

// Admit adds a node as a learner, and returns the id that it was given.
func (n *Node) Admit(joiner format.Member, secret string) (id uint64, err error) {
	if !n.lock() {
		return 0, ErrPending
	}
	defer n.unlock()
	if !n.leading() {
		return 0, ErrPending
	}
	if subtle.ConstantTimeCompare([]byte(secret), []byte(n.members.Secret)) != 1 {
		return 0, errcode.New(errcode.Unauthenticated, "the join key is wrong, or has been rotated: get the present one with `weir cluster key`")
	}
	var steps []*pb.ConfChangeSingle
	for _, m := range n.members.Members {
		switch {
		case m.Attempt == joiner.Attempt:
			return m.ID, nil
		case m.Name != joiner.Name && m.Peer != joiner.Peer:
		case m.ID == n.ID || n.reaches(m.ID) && m.Peer != joiner.Peer:
			return 0, errcode.New(errcode.Invalid, "a running node has the name %s and the peer address %s: give this node its own with --name and --peer", m.Name, m.Peer)
		case n.reaches(m.ID): // its last report may be from before its disk was wiped
			return 0, errcode.New(errcode.Unavailable, "node %s has the peer address %s, and was running a moment ago", m.Name, m.Peer)
		case !n.members.IsVoter(m.ID): // an earlier attempt of the same node
			steps = append(steps, step(pb.ConfChangeRemoveNode, m.ID))
		}
	}
	if len(n.members.Members)-len(steps) >= maxMembers {
		return 0, errcode.New(errcode.Limit, "the cluster has %d nodes, which is its limit: remove one with `weir cluster remove`", maxMembers)
	}
	if n.mayChangeMembers() {
		joiner.ID = n.members.NextID
		n.proposeMembers(format.MustJSON(joiner), append(steps, step(pb.ConfChangeAddLearnerNode, joiner.ID))...)
	}
	return 0, ErrPending
}

// Named finds the member to remove. A node and its replacement may share a name, and the one that
// is out of reach is then meant.
func (n *Node) Named(name string) (format.Member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.named(name, false)
}

func (n *Node) named(name string, preferReached bool) (found format.Member, err error) {
	var names []string
	for _, m := range n.members.Members {
		names = append(names, m.Name)
		if m.Name == name && (found.ID == 0 || n.reaches(m.ID) == preferReached && n.reaches(found.ID) != preferReached) {
			found = m
		}
	}
	if found.ID == 0 {
		return found, errcode.New(errcode.Invalid, "the cluster has no node named %.200q: its nodes are %s", name, strings.Join(names, ", "))
	}
	return found, nil
}

// Remove takes a member out. It refuses to leave voters of whom no majority is in reach. It only
// checks the removal of this node itself, which must hand over first.
func (n *Node) Remove(id uint64) error {
	if !n.lock() {
		return ErrPending
	}
	defer n.unlock()
	if n.log.saved.HasRemoved(id) {
		return nil
	}
	if n.members.HasRemoved(id) { // a restart could still forget that
		return ErrPending
	}
	left := slices.DeleteFunc(slices.Clone(n.members.Voters), func(voter uint64) bool { return voter == id })
	reached := slices.DeleteFunc(slices.Clone(left), func(voter uint64) bool { return !n.reaches(voter) })
	if len(left) == 0 {
		return errcode.New(errcode.Invalid, "node %s is the only voter, and without it there would be no majority", n.nameOf(id))
	}
	if n.members.IsVoter(id) && 2*len(reached) <= len(left) {
		return errcode.New(errcode.Invalid, "without node %s the cluster would have %d voters with %d of them running, which is no majority: start or add another node first",
			n.nameOf(id), len(left), len(reached))
	}
	if id != n.ID && n.mayChangeMembers() {
		n.proposeMembers(nil, step(pb.ConfChangeRemoveNode, id))
	}
	return ErrPending
}

// SetSecret replaces the secret of the join key.
func (n *Node) SetSecret(secret string) error {
	if !n.lock() {
		return ErrPending
	}
	defer n.unlock()
	if n.members.Secret == secret {
		return nil
	}
	if n.mayChangeMembers() {
		n.noteProposed(n.raft.Propose(format.Decision{Secret: secret}.Encode()))
	}
	return ErrPending
}

// tendMembers makes the one change that is most needed, if any.
func (n *Node) tendMembers() {
	if c := &n.changes; n.ticks%second == 0 {
		c.commits = [2]uint64{c.commits[1], n.commit}
	}
	// Raft ends a joint change when it next applies an entry, and drops that step during a handover.
	if n.leading() && len(n.members.Outgoing) > 0 && n.applied == n.lastIndex {
		n.noteProposed(n.raft.Propose(nil))
	}
	if !n.mayChangeMembers() {
		return
	}
	if steps := n.promotion(); len(steps) > 0 {
		n.proposeMembers(nil, steps...)
	} else if moved, found := n.movedMember(); found {
		n.noteProposed(n.raft.Propose(format.Decision{Member: &moved}.Encode()))
	}
}

func (n *Node) promotion() (steps []*pb.ConfChangeSingle) {
	ready := n.readyLearners()
	for _, learner := range ready {
		if dead := n.replacedBy(learner); dead != raft.None {
			n.Logger.Warn("replacing a voter that is down with a learner, for good", "voter", n.nameOf(dead), "learner", learner.Name)
			return append(steps, step(pb.ConfChangeRemoveNode, dead), step(pb.ConfChangeAddNode, learner.ID))
		}
	}
	voters := len(n.members.Voters)
	wanted := 1 + voters%2
	if voters+wanted > maxVoters || len(ready) < wanted {
		return nil
	}
	for _, learner := range ready[:wanted] {
		steps = append(steps, step(pb.ConfChangeAddNode, learner.ID))
	}
	return steps
}

// readyLearners lists the learners that have every record, and are no more than a second or two behind.
func (n *Node) readyLearners() (ready []format.Member) {
	progress := n.progressOf()
	for _, m := range n.members.Members {
		if p := n.peers.byID[m.ID]; !n.members.IsVoter(m.ID) && n.reaches(m.ID) && p.report.Fit &&
			p.report.Applied >= n.changes.commits[0] && progress[m.ID].State == tracker.StateReplicate {
			ready = append(ready, m)
		}
	}
	return ready
}

// replacedBy is the voter whose place a learner should take, or 0. A voter with the learner's name
// or address is its former self.
func (n *Node) replacedBy(learner format.Member) (dead uint64) {
	for _, m := range n.members.Members {
		switch {
		case !n.members.IsVoter(m.ID) || n.reaches(m.ID):
		case m.Name == learner.Name || m.Peer == learner.Peer:
			return m.ID
		case n.ticks-n.peer(m.ID).reportedAt > deadTicks && !n.hasSuccessor(m):
			dead = m.ID
		}
	}
	return dead
}

func (n *Node) hasSuccessor(old format.Member) bool {
	return slices.ContainsFunc(n.members.Members, func(m format.Member) bool {
		return m.ID != old.ID && (m.Name == old.Name || m.Peer == old.Peer)
	})
}

// movedMember finds a member that now has other addresses for clients, and returns it with those.
func (n *Node) movedMember() (format.Member, bool) {
	for _, m := range n.members.Members {
		if s := n.surroundingsOf(m.ID); s != nil && (s.Address != m.Address || s.Kafka != m.Kafka) {
			m.Address, m.Kafka = s.Address, s.Kafka
			return m, true
		}
	}
	return format.Member{}, false
}
