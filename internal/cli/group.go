package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

func init() { register(newGroupCommand) }

func newGroupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "group",
		Aliases: []string{"groups"},
		Short:   "List, describe, seek and delete consumer groups",
		Example: "  weir group describe billing\n  weir group seek billing --topic orders --to @-2h",
	}
	conn := addConnectionFlags(cmd)
	cmd.AddCommand(newGroupListCommand(conn), newGroupDescribeCommand(conn), newGroupSeekCommand(conn), newGroupDeleteCommand(conn))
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

func newGroupListCommand(conn *connection) *cobra.Command {
	type entry struct {
		Name    string   `json:"name"`
		Members int      `json:"members"`
		Topics  []string `json:"topics"`
		Lag     int64    `json:"lag"`
	}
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
				entries := make([]entry, len(groups))
				rows := newTable("NAME", "MEMBERS", "LAG", "TOPICS")
				for i, g := range groups {
					entries[i] = entry{g.Name, g.Members, orEmpty(g.Topics), g.Lag}
					rows.row(g.Name, g.Members, g.Lag, strings.Join(g.Topics, ","))
				}
				if wantJSON(cmd) {
					return printJSON(cmd, entries)
				}
				return rows.print(cmd)
			})
		},
	}
	addFormatFlag(cmd)
	return cmd
}

func newGroupDescribeCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's progress and members",
		Long: `Show a group's progress in each partition, and its members.

COMMITTED is the next offset to read, and END is one past the last record. AGE is
that of the oldest unread record. MISSED counts records that expired unread.`,
		Example: "  weir group describe billing --format json",
		Args:    needName("GROUP", settings.CheckGroupName),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				group, err := client.DescribeGroup(cmd.Context(), args[0])
				switch {
				case err != nil:
					return err
				case wantJSON(cmd):
					return printJSON(cmd, newGroupJSON(group))
				}
				return groupTable(group).print(cmd)
			})
		},
	}
	addFormatFlag(cmd)
	return cmd
}

type groupJSON struct {
	Name       string               `json:"name"`
	Members    []memberJSON         `json:"members"`
	Partitions []groupPartitionJSON `json:"partitions"`
}

type memberJSON struct {
	Name    string   `json:"name"`
	Address string   `json:"address"`
	Topics  []string `json:"topics"`
}

type groupPartitionJSON struct {
	Topic      string  `json:"topic"`
	Partition  int     `json:"partition"`
	Committed  *int64  `json:"committed"`
	End        int64   `json:"end"`
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
	Missed     int64   `json:"missed"`
	Owner      string  `json:"owner"`
}

func newGroupJSON(g weir.GroupInfo) groupJSON {
	out := groupJSON{g.Name, make([]memberJSON, len(g.Members)), make([]groupPartitionJSON, len(g.Partitions))}
	for i, m := range g.Members {
		out.Members[i] = memberJSON{m.Name, m.Addr, orEmpty(m.Topics)}
	}
	for i, p := range g.Partitions {
		out.Partitions[i] = groupPartitionJSON{
			Topic: p.Topic, Partition: p.Partition, Committed: commitJSON(p.Committed), End: p.End,
			Lag: p.Lag, LagSeconds: float64(p.LagTime.Milliseconds()) / 1000, Missed: p.Missed, Owner: p.Owner,
		}
	}
	return out
}

func groupTable(g weir.GroupInfo) *table {
	rows := newTable("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "AGE", "MISSED", "OWNER")
	for _, p := range g.Partitions {
		age := ""
		if p.Lag > 0 {
			age = formatDuration(p.LagTime.Round(time.Second))
		}
		rows.row(p.Topic, p.Partition, commitCell(p.Committed), p.End, p.Lag, age, p.Missed, p.Owner)
	}
	if len(g.Members) > 0 {
		rows.row()
		rows.row("MEMBER", "ADDRESS", "TOPICS")
	}
	for _, m := range g.Members {
		rows.row(m.Name, m.Addr, strings.Join(m.Topics, ","))
	}
	return rows
}

func newGroupDeleteCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete GROUP",
		Short:   "Delete a group's commits, and stop its members",
		Example: "  weir group delete billing --yes",
		Args:    needName("GROUP", settings.CheckGroupName),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				group, err := client.DescribeGroup(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				if err := confirm(cmd, "Delete group %s, with %s and commits in %s?", args[0],
					plural(len(group.Members), "running member"), plural(len(group.Partitions), "partition")); err != nil {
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
