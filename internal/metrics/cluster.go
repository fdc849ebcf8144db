package metrics

import (
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/roster"
)

// Node is a member of a cluster. It has a broker only while it leads.
type Node interface {
	Server
	Limits() limits.Limits
	Free() (int64, error)
	View() roster.View
	// Leading is nil unless this node leads. A scrape may go on reading the broker after it is closed.
	Leading() *broker.Broker
}

var (
	isLeader      = gauge("weir_cluster_is_leader", "1 if this node serves as the leader, and otherwise 0.")
	hasLeader     = gauge("weir_cluster_has_leader", "1 if this node knows of a leader, and otherwise 0.")
	leaderChanges = counter("weir_cluster_leader_changes_total", "Times that this node has learnt of a new leader.")
	voters        = gauge("weir_cluster_voters", "Nodes that vote.")
	mended        = counter("weir_cluster_mended_segments_total", "Damaged segments that this node has replaced from a peer.")

	reachableVoters = gauge("weir_cluster_reachable_voters", "Voters that the leader has lately heard from, itself included.")
	nodeLag         = gauge("weir_cluster_node_lag_entries", "Committed entries that the node has yet to apply.")
	nodeHealthy     = gauge("weir_cluster_node_healthy", "1 if the leader knows of no problem with the node, and otherwise 0.")
)

// collectNode writes the metrics that are read at each scrape of a node.
func collectNode(out *exposition, n Node) {
	view, b := n.View(), n.Leading()
	voting, reachable := countVoters(view)
	collectServer(out, n, n.Free)
	out.add(isLeader, oneIf(b != nil))
	out.add(hasLeader, oneIf(view.Leader != 0))
	out.add(leaderChanges, float64(view.LeaderChanges))
	out.add(voters, float64(voting))
	out.add(mended, float64(view.Mended))
	if b == nil {
		return
	}

	// Only the leader hears from every node.
	out.add(reachableVoters, float64(reachable))
	for _, node := range view.Nodes {
		out.add(nodeLag, float64(node.Lag), label{"node", node.Name})
	}
	for _, node := range view.Nodes {
		out.add(nodeHealthy, oneIf(len(node.Problems) == 0), label{"node", node.Name})
	}
	collectBroker(out, b)
}

func countVoters(view roster.View) (voting, reachable int) {
	for _, node := range view.Nodes {
		if node.Role == roster.Learner {
			continue
		}
		voting++
		if node.Reachable {
			reachable++
		}
	}
	return voting, reachable
}
