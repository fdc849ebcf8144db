package cli

import (
	"strings"

	"github.com/spf13/cobra"

	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/wire"
)

func newClusterStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each node's role, lag and health",
		Long: `Show each node's address for clients, role, lag and health, as the leader sees
them. The lag counts the committed entries that a node has yet to apply.

The command exits 0 even if a node is unhealthy, and 1 if no leader answers.`,
		Example: "  weir cluster status\n  weir cluster status --format json",
		Args:    needArgs(),
	}
	addFormatFlag(cmd)
	runOnCluster(cmd, func(client *core.Client, _ []string) error {
		status, err := client.ClusterStatus(cmd.Context())
		if err != nil {
			return err
		}
		if wantJSON(cmd) {
			return printJSON(cmd, newClusterJSON(status))
		}
		return printCluster(cmd, status)
	})
	return cmd
}

type clusterJSON struct {
	Leader string     `json:"leader"`
	Nodes  []nodeJSON `json:"nodes"`
}

type nodeJSON struct {
	Name     string   `json:"name"`
	Address  string   `json:"address"`
	Role     string   `json:"role"`
	Lag      int64    `json:"lag"`
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`
}

func newClusterJSON(status wire.Cluster) clusterJSON {
	doc := clusterJSON{Leader: status.Leader, Nodes: make([]nodeJSON, len(status.Nodes))}
	for i, n := range status.Nodes {
		doc.Nodes[i] = nodeJSON{
			Name: n.Name, Address: n.Address, Role: n.Role, Lag: n.Lag,
			Healthy: len(n.Problems) == 0, Problems: orEmpty(n.Problems),
		}
	}
	return doc
}

func printCluster(cmd *cobra.Command, status wire.Cluster) error {
	rows := newTable("NAME", "ADDRESS", "ROLE", "LAG", "HEALTH")
	var problems []nodeNote
	for _, n := range status.Nodes {
		health := "ok"
		if len(n.Problems) > 0 {
			health = plural(len(n.Problems), "problem")
		}
		if !n.Reachable {
			health = "down"
		}
		rows.row(n.Name, n.Address, n.Role, n.Lag, health)
		for _, problem := range n.Problems {
			problems = append(problems, nodeNote{n.Name, problem})
		}
	}
	addNodeNotes(rows, "PROBLEM", problems)
	return rows.print(cmd)
}

// A nodeNote is a sentence about one node.
type nodeNote struct{ node, text string }

// addNodeNotes puts notes in a second table below the first, if there are any.
func addNodeNotes(rows *table, heading string, notes []nodeNote) {
	if len(notes) == 0 {
		return
	}
	rows.row()
	rows.row("NAME", heading)
	for _, note := range notes {
		rows.row(note.node, strings.TrimSpace(note.text))
	}
}
