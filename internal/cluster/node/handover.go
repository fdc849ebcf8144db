package node

import (
	"go.etcd.io/raft/v3"

	"github.com/weirmq/weir/internal/cluster/format"
	"github.com/weirmq/weir/internal/errcode"
)

const (
	slowTicks    = second / 2     // a node whose disk has been stuck for this long is not fit to lead
	stalledTicks = 3 * second / 2 // and a leader then gives way, if another node is fit
	topicTicks   = 30 * second
)

// watchWorkers counts how long the writer and the applier have had work without finishing any.
func (n *Node) watchWorkers() {
	if w := &n.writer; w.busy || len(w.queue) > 0 {
		w.stuckFor++
	}
	if a := &n.applier; a.busy || len(a.queue) > 0 {
		a.stuckFor++
	}
	if n.writerMoved.Swap(false) {
		n.writer.stuckFor = 0
	}
	if n.applierMoved.Swap(false) {
		n.applier.stuckFor = 0
	}
}

// allowForTopic gives the applier longer than usual, since a topic takes several fsyncs for each partition.
func (n *Node) allowForTopic() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.applierMoved.Store(false)
	n.applier.stuckFor = -topicTicks
}

func (n *Node) stuckFor() int64 { return max(n.writer.stuckFor, n.applier.stuckFor) }

// giveWayIfUnfit passes the lead on from a node that cannot serve. Raft would let it keep the lead
// for ever, since heartbeats need no disk.
func (n *Node) giveWayIfUnfit() {
	stalled := n.stuckFor() >= stalledTicks || n.peers.surroundings != nil && n.peers.surroundings.refusesWrites()
	idle := !n.leading() && (n.stopping || n.shortfall.unfit && n.ticks-n.leaderSince >= stalledTicks)
	if !stalled && !idle || n.raft.BasicStatus().LeadTransferee != raft.None {
		return
	}
	if heir := n.bestHeir(); heir != raft.None {
		n.Logger.Warn("giving way, as this node cannot serve", "to", n.nameOf(heir), "disk_stalled_or_refusing", stalled)
		n.transfer(heir)
	}
}

// bestHeir is the fit voter with the most entries, or 0.
func (n *Node) bestHeir() (heir uint64) {
	progress := n.progressOf()
	for _, id := range n.members.Voters {
		if n.isFitHeir(id) && (heir == raft.None || progress[id].Match > progress[heir].Match) {
			heir = id
		}
	}
	return heir
}

// isFitHeir wants a fresher report than reaches does, since a transfer to a dead node stops all service for a while.
func (n *Node) isFitHeir(id uint64) bool {
	p := n.peers.byID[id]
	return id != n.ID && n.members.IsVoter(id) && n.reaches(id) && p.report.Fit && n.ticks-p.reportedAt <= 2*reportTicks
}

func (n *Node) transfer(heir uint64) {
	n.endLeadership("handing over")
	n.raft.TransferLeader(heir)
}

// Heir checks that the named node could take the lead now, or with no name chooses a node. It
// returns this node if that is the one named.
func (n *Node) Heir(name string) (format.Member, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name == "" {
		heir, found := n.members.Member(n.bestHeir())
		if !found {
			return heir, errcode.New(errcode.Invalid, "no other voter is ready to lead: see `weir cluster status`")
		}
		return heir, nil
	}
	heir, err := n.named(name, true)
	why := "has a problem"
	switch {
	case err != nil || heir.ID == n.ID || n.isFitHeir(heir.ID):
		return heir, err
	case !n.members.IsVoter(heir.ID):
		why = "is a learner"
	case !n.reaches(heir.ID):
		why = "is down"
	}
	return heir, errcode.New(errcode.Invalid, "node %s cannot lead now, as it %s: see `weir cluster status`", heir.Name, why)
}

// HandOver ends the leadership, and has raft pass the lead to a node, or with 0 to the best one.
// If that node does not take it within an election's timeout, another leadership begins here.
// HandOver reports whether it has begun a transfer.
func (n *Node) HandOver(heir uint64) (begun bool) {
	if !n.lock() {
		return false
	}
	defer n.unlock()
	if !n.isFitHeir(heir) {
		heir = n.bestHeir()
	}
	if n.role != raft.StateLeader || heir == raft.None {
		return false
	}
	n.transfer(heir)
	return true
}

// Resign keeps the node from beginning another leadership, because it is about to stop. It tells
// the peers at once, so that none hands the lead to it.
func (n *Node) Resign() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopping = true
	n.sendReports()
}
