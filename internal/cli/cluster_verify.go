package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/wire"
)

func newClusterVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Have every node check its records, and mend damage from a peer",
		Long: `Have every node read all its records, and replace what is damaged with a peer's
copy. The cluster goes on serving meanwhile. A follower does not otherwise read its
records, so run this from time to time.

The command exits 1 if damage is left, or if a node could not be checked.`,
		Example: "  weir cluster verify\n  weir cluster verify --format json",
		Args:    needArgs(),
	}
	addFormatFlag(cmd)
	runOnCluster(cmd, func(client *core.Client, _ []string) error {
		findings, err := client.VerifyCluster(cmd.Context())
		if err != nil {
			return err
		}
		if wantJSON(cmd) {
			err = printJSON(cmd, newFindingsJSON(findings))
		} else {
			err = printFindings(cmd, findings)
		}
		if err != nil {
			return err
		}
		return findingsError(findings)
	})
	return cmd
}

type findingsJSON struct {
	Nodes []findingJSON `json:"nodes"`
}

type findingJSON struct {
	Node    string   `json:"name"`
	Records int64    `json:"records"`
	Damage  []string `json:"damage"`
	Left    []string `json:"left"`
	Failure string   `json:"failure"`
}

func newFindingsJSON(findings []wire.Finding) findingsJSON {
	doc := findingsJSON{Nodes: make([]findingJSON, len(findings))}
	for i, f := range findings {
		f.Damage, f.Left = orEmpty(f.Damage), orEmpty(f.Left)
		doc.Nodes[i] = findingJSON(f)
	}
	return doc
}

func printFindings(cmd *cobra.Command, findings []wire.Finding) error {
	rows := newTable("NAME", "RECORDS", "RESULT")
	var details []nodeNote
	for _, f := range findings {
		rows.row(f.Node, f.Records, findingResult(f))
		if f.Failure != "" {
			details = append(details, nodeNote{f.Node, "not checked: " + f.Failure})
		}
		for _, damage := range f.Damage {
			if !slices.Contains(f.Left, damage) {
				details = append(details, nodeNote{f.Node, "found: " + damage})
			}
		}
		for _, damage := range f.Left {
			details = append(details, nodeNote{f.Node, "not mended: " + damage})
		}
	}
	addNodeNotes(rows, "DETAIL", details)
	return rows.print(cmd)
}

func findingResult(f wire.Finding) string {
	switch {
	case f.Failure != "":
		return "unchecked"
	case len(f.Left) > 0:
		return "damaged"
	case len(f.Damage) > 0:
		return "mended"
	default:
		return "ok"
	}
}

// findingsError is nil if every node was checked and has no damage left.
func findingsError(findings []wire.Finding) error {
	var damaged, unchecked int
	for _, f := range findings {
		if len(f.Left) > 0 {
			damaged++
		}
		if f.Failure != "" {
			unchecked++
		}
	}
	var reasons []string
	if damaged > 0 {
		reasons = append(reasons, "damage is left on "+plural(damaged, "node"))
	}
	if unchecked > 0 {
		reasons = append(reasons, plural(unchecked, "node")+" could not be checked")
	}
	if len(reasons) == 0 {
		return nil
	}
	return errors.New(strings.Join(reasons, ", and "))
}
