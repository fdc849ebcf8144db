package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/roster"
)

// TokensDiffer is the problem of a node that would accept other tokens than the node that describes it.
const TokensDiffer = "its tokens differ from those of the node that answers: give every node the same tokens file, since whichever leads checks the clients"

// View describes the cluster as this node sees it. The caller fills in the cluster's identity.
func (n *Node) View() roster.View {
	n.mu.Lock()
	defer n.mu.Unlock()
	view := roster.View{Self: n.ID, Leader: n.leader, Term: n.term, LeaderChanges: n.leaderChanges, Mended: n.shortfall.mended}
	own := n.ownReport()
	for _, m := range n.members.Members {
		node := roster.Node{ID: m.ID, Name: m.Name, Address: m.Address, Kafka: m.Kafka, Role: roster.Learner, Reachable: n.reaches(m.ID)}
		switch {
		case m.ID == n.leader:
			node.Role = roster.Leader
		case n.members.IsVoter(m.ID) || slices.Contains(n.members.Outgoing, m.ID):
			node.Role = roster.Follower
		}
		report := n.peer(m.ID).report
		if m.ID == n.ID {
			report = own
		}
		node.Lag = int64(n.commit)
		if report != nil {
			node.Address, node.Kafka = report.Address, report.Kafka
			node.Lag = int64(n.commit - min(n.commit, report.Applied))
		}
		node.Problems = []string{"it cannot be reached"}
		if node.Reachable {
			node.Problems = report.problems(own)
			if len(node.Problems) == 0 && n.isChangingMembers(report) {
				node.Problems = []string{"it has yet to finish a change of the members"}
			}
		}
		view.Nodes = append(view.Nodes, node)
	}
	return view
}

// isChangingMembers reports whether the node that made a report may still count votes by older
// members, now or after a restart. It then needs a majority of the old voters too, so the cluster cannot yet spare one.
func (n *Node) isChangingMembers(r *Report) bool {
	return len(n.members.Outgoing) > 0 || r.Saved < n.log.needsSaveAt
}

// problems lists what is wrong with the node that made a report. own is the report of the node that asks.
func (r *Report) problems(own *Report) []string {
	problems := slices.Clone(r.Problems)
	switch {
	case r.Pulling != 0 || r.Applied == 0:
		problems = append(problems, "it is catching up")
	case r.Stopping:
		problems = append(problems, "it is stopping")
	case r.refusesWrites():
		problems = append(problems, "its disk refuses writes: check its room, its quota and the node's log")
	case !r.Fit:
		problems = append(problems, "its disk is stalled, or it has yet to get some records from its peers")
	}
	if r.Tokens != own.Tokens {
		problems = append(problems, TokensDiffer)
	}
	return problems
}

func (n *Node) nameOf(id uint64) string {
	if m, found := n.members.Member(id); found {
		return m.Name
	}
	return fmt.Sprintf("#%d", id)
}

func (n *Node) namesOf(ids []uint64) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = n.nameOf(id)
	}
	return strings.Join(names, ",")
}
