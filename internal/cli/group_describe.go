package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/units"
)

func newGroupDescribeCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe GROUP",
		Short: "Show a group's progress and members",
		Long: `Show a group's progress in each partition, and its members.

COMMITTED is the next offset to read, and END is one past the last record. AGE is
the age of the oldest unread record. MISSED counts records that expired unread or
were lost to a repair.

In a shared group, COMMITTED is the lowest unfinished offset and LAG counts every
unfinished record. Each topic has a line of settings and counts. HELD-BY-KEY counts
the records that wait behind an unfinished record with the same key. If the group
has stopped taking on records, or cannot send its dead letters, a last line says why.`,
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
	Kind       string               `json:"kind"`
	Queues     []queueJSON          `json:"queues"`
}

// queueJSON is a shared group in one topic. Zero attempts means no limit.
type queueJSON struct {
	Topic          string `json:"topic"`
	Attempts       int    `json:"attempts"`
	FirstBackoffMs int64  `json:"first_backoff_ms"`
	MaxBackoffMs   int64  `json:"max_backoff_ms"`
	DeadLetter     string `json:"dead_letter"`
	Running        int64  `json:"running"`
	Waiting        int64  `json:"waiting"`
	Failed         int64  `json:"failed"`
	HeldByKey      int64  `json:"held_by_key"`
	Problem        string `json:"problem"`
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
	out := groupJSON{
		Name: g.Name, Kind: kindName(g.Shared), Members: make([]memberJSON, len(g.Members)),
		Partitions: make([]groupPartitionJSON, len(g.Partitions)), Queues: make([]queueJSON, len(g.Queues)),
	}
	for i, m := range g.Members {
		out.Members[i] = memberJSON{m.Name, m.Addr, orEmpty(m.Topics)}
	}
	for i, p := range g.Partitions {
		out.Partitions[i] = groupPartitionJSON{
			Topic: p.Topic, Partition: p.Partition, Committed: commitJSON(p.Committed), End: p.End,
			Lag: p.Lag, LagSeconds: float64(p.LagTime.Milliseconds()) / 1000, Missed: p.Missed, Owner: p.Owner,
		}
	}
	for i, q := range g.Queues {
		out.Queues[i] = queueJSON{
			Topic: q.Topic, Attempts: q.Attempts, DeadLetter: q.DeadLetter,
			FirstBackoffMs: q.FirstBackoff.Milliseconds(), MaxBackoffMs: q.MaxBackoff.Milliseconds(),
			Running: q.Running, Waiting: q.Waiting, Failed: q.Failed, HeldByKey: q.HeldByKey, Problem: q.Problem,
		}
	}
	return out
}

func groupTable(g weir.GroupInfo) *table {
	rows := newTable("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "AGE", "MISSED", "OWNER")
	for _, p := range g.Partitions {
		age := ""
		if p.Lag > 0 {
			age = units.FormatDuration(p.LagTime.Round(time.Second))
		}
		rows.row(p.Topic, p.Partition, commitCell(p.Committed), p.End, p.Lag, age, p.Missed, p.Owner)
	}
	addQueueRows(rows, g.Queues)
	if len(g.Members) > 0 {
		rows.row()
		rows.row("MEMBER", "ADDRESS", "TOPICS")
	}
	for _, m := range g.Members {
		rows.row(m.Name, m.Addr, strings.Join(m.Topics, ","))
	}
	rows.row()
	rows.row("kind", kindName(g.Shared))
	for _, q := range g.Queues {
		if q.Problem != "" {
			rows.row("problem", q.Topic+": "+q.Problem)
		}
	}
	return rows
}

func addQueueRows(rows *table, queues []weir.Queue) {
	if len(queues) > 0 {
		rows.row()
		rows.row("TOPIC", "RUNNING", "WAITING", "FAILED", "HELD-BY-KEY", "ATTEMPTS", "BACKOFF", "DEAD-LETTER")
	}
	for _, q := range queues {
		var attempts any = q.Attempts
		if q.Attempts == 0 {
			attempts = "unlimited"
		}
		backoff := backoffRange{q.FirstBackoff, q.MaxBackoff}
		rows.row(q.Topic, q.Running, q.Waiting, q.Failed, q.HeldByKey, attempts, backoff, q.DeadLetter)
	}
}
