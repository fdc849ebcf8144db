package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

func init() { register(newGroupCommand) }

func newGroupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "group",
		Aliases: []string{"groups"},
		Short:   "Inspect, alter, seek and delete consumer groups",
		Example: "  weir group describe billing\n  weir group seek billing --topic orders --to @-2h\n  weir group pending workers",
	}
	conn := addConnectionFlags(cmd)
	cmd.AddCommand(newGroupListCommand(conn), newGroupDescribeCommand(conn), newGroupSeekCommand(conn), newGroupDeleteCommand(conn),
		newGroupAlterCommand(conn), newGroupPendingCommand(conn), newGroupRetryCommand(conn), newGroupSkipCommand(conn))
	return cmd
}

// orEmpty makes a nil list [] rather than null in JSON.
func orEmpty(list []string) []string { return append([]string{}, list...) }

// commitJSON is null where nothing is committed.
func commitJSON(offset int64) *int64 {
	if offset < 0 {
		return nil
	}
	return &offset
}

// commitCell is empty where nothing is committed.
func commitCell(offset int64) any {
	if offset < 0 {
		return ""
	}
	return offset
}

func kindName(shared bool) string {
	if shared {
		return "shared"
	}
	return "ordered"
}

func newGroupListCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the groups",
		Example: "  weir group list",
		Args:    needArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				groups, err := client.ListGroups(cmd.Context())
				if err != nil {
					return err
				}
				return printGroups(cmd, groups)
			})
		},
	}
	addFormatFlag(cmd)
	return cmd
}

func printGroups(cmd *cobra.Command, groups []weir.GroupSummary) error {
	type entry struct {
		Name    string   `json:"name"`
		Members int      `json:"members"`
		Topics  []string `json:"topics"`
		Lag     int64    `json:"lag"`
		Kind    string   `json:"kind"`
	}
	headings := []any{"NAME", "MEMBERS", "LAG", "TOPICS"}
	if slices.ContainsFunc(groups, func(g weir.GroupSummary) bool { return g.Shared }) {
		headings = append(headings, "KIND")
	}
	entries := make([]entry, len(groups))
	rows := newTable(headings...)
	for i, g := range groups {
		entries[i] = entry{g.Name, g.Members, orEmpty(g.Topics), g.Lag, kindName(g.Shared)}
		cells := []any{g.Name, g.Members, g.Lag, strings.Join(g.Topics, ","), kindName(g.Shared)}
		rows.row(cells[:len(headings)]...)
	}
	if wantJSON(cmd) {
		return printJSON(cmd, entries)
	}
	return rows.print(cmd)
}

// holdings says what is lost with a group.
func holdings(g weir.GroupInfo) string {
	if !g.Shared {
		return "commits in " + plural(len(g.Partitions), "partition")
	}
	var pending int64
	for _, q := range g.Queues {
		pending += q.Running + q.Waiting + q.Failed
	}
	return "its settings, its progress and the attempts of " + plural(pending, "pending record")
}

func newGroupDeleteCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete GROUP",
		Short: "Delete a group's progress, and stop its members",
		Long: `Delete a group's progress, and stop its members. A shared group also loses its
settings, and the state of its pending records. The topics keep their records.`,
		Example: "  weir group delete billing --yes",
		Args:    needName("GROUP", settings.CheckGroupName),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				group, err := client.DescribeGroup(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				if err := confirm(cmd, "Delete group %s, with %s and %s?", args[0],
					plural(len(group.Members), "running member"), holdings(group)); err != nil {
					return err
				}
				if err := client.DeleteGroup(cmd.Context(), args[0]); err != nil {
					return err
				}
				notef(cmd, "deleted group %s", args[0])
				return nil
			})
		},
	}
	addYesFlag(cmd)
	return cmd
}
