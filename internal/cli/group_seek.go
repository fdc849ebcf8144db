package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/wire"
)

func newGroupSeekCommand(conn *connection) *cobra.Command {
	var seek weir.Seek
	var to seekTarget
	var partition int64
	cmd := &cobra.Command{
		Use:   "seek GROUP --topic TOPIC --to WHERE",
		Short: "Move a group's commits, to read again or to skip",
		Long: `Move a group's commits in a topic, to read records again or to skip them.
The group may be running, or may not exist yet.

--to +N skips N records in each partition, or only in the partition that -p names.
It counts from the group's commit, or from the partition's start if there is no
commit. It stops at the partition's end.

A shared group marks every record before the new place as finished, even records
that are running or have failed. It delivers every record from that place on
afresh, with no attempts counted. A shared group's commit is its lowest unfinished
record. To pass over one job without repeating others, use weir group skip.`,
		Example: `  weir group seek billing --topic orders --to @-2h --dry-run
  weir group seek billing --topic orders --to 1500 -p 3
  weir group seek billing --topic orders --to +1 -p 3`,
		Args: needName("GROUP", settings.CheckGroupName),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("topic") || !cmd.Flags().Changed("to") {
				return usagef("say where with both --topic and --to, as in --topic orders --to start")
			}
			if err := settings.CheckTopicName(seek.Topic); err != nil {
				return usageError{err}
			}
			seek.To = to.origin
			if cmd.Flags().Changed("partition") {
				seek.Partitions = []int{int(partition)}
			}
			return conn.with(cmd, func(client *weir.Client) error {
				if to.relative {
					return skipRecords(cmd, client, args[0], seek, to.skip)
				}
				return seekGroup(cmd, args[0], seek, func(dryRun bool) ([]weir.Move, error) {
					request := seek
					request.DryRun = dryRun
					return client.SeekGroup(cmd.Context(), args[0], request)
				})
			})
		},
	}
	f := cmd.Flags()
	f.StringVarP(&seek.Topic, "topic", "t", "", "the `topic` in which to move")
	f.Var(&to, "to", "start, end, N, -N (N before the end), +N (N past the commit)\nor @TIME, as in @-2h or @2026-03-01T09:00:00Z")
	f.VarP(partitionValue(&partition), "partition", "p", "move only in this partition")
	f.BoolVar(&seek.DryRun, "dry-run", false, "show the moves without making them")
	addYesFlag(cmd)
	addFormatFlag(cmd)
	return cmd
}

// skipRecords moves a group n records on.
func skipRecords(cmd *cobra.Command, client *weir.Client, group string, seek weir.Seek, n int64) error {
	plan, err := planSkip(cmd.Context(), client, group, seek, n)
	if err != nil {
		return err
	}
	if plan.short > 0 {
		notef(cmd, "+%d is past the end of %s, so the move stops at the end there", n, plural(plan.short, "partition"))
	}
	return seekGroup(cmd, group, seek, func(dryRun bool) ([]weir.Move, error) {
		return publicMoves(core.Of(client).SeekOffsets(cmd.Context(), group, seek.Topic, plan.partitions, plan.offsets, dryRun))
	})
}

// seekGroup tries a seek as a dry run, asks whether to make it, and makes it. send sends the request.
func seekGroup(cmd *cobra.Command, group string, seek weir.Seek, send func(dryRun bool) ([]weir.Move, error)) error {
	moves, err := send(true)
	if err != nil {
		return err
	}
	if seek.DryRun {
		defer notef(cmd, "dry run: nothing was changed")
		return printMoves(cmd, seek.Topic, moves)
	}
	var again, skipped int64
	for _, m := range moves {
		if m.From >= 0 {
			again, skipped = again+max(m.From-m.To, 0), skipped+max(m.To-m.From, 0)
		}
	}
	if err := confirm(cmd, "Move group %s in %s of %s, %s back and %s forward?",
		group, plural(len(moves), "partition"), seek.Topic, plural(again, "record"), formatCount(skipped)); err != nil {
		return err
	}
	if moves, err = send(false); err != nil {
		return err
	}
	if !slices.ContainsFunc(moves, func(m weir.Move) bool { return m.From >= 0 }) {
		notef(cmd, "group %s had no commit here; if its name is a slip, remove it with 'weir group delete'", group)
	}
	return printMoves(cmd, seek.Topic, moves)
}

// publicMoves converts the result of a call to the internal client.
func publicMoves(moves []wire.Move, err error) ([]weir.Move, error) {
	var converted []weir.Move
	for _, m := range moves {
		converted = append(converted, weir.Move{Partition: int(m.Partition), From: m.From, To: m.To})
	}
	return converted, err
}

func printMoves(cmd *cobra.Command, topic string, moves []weir.Move) error {
	type entry struct {
		Topic     string `json:"topic"`
		Partition int    `json:"partition"`
		From      *int64 `json:"from"`
		To        int64  `json:"to"`
	}
	entries := make([]entry, len(moves))
	rows := newTable("TOPIC", "PARTITION", "FROM", "TO")
	for i, m := range moves {
		entries[i] = entry{topic, m.Partition, commitJSON(m.From), m.To}
		rows.row(topic, m.Partition, commitCell(m.From), m.To)
	}
	if wantJSON(cmd) {
		return printJSON(cmd, entries)
	}
	return rows.print(cmd)
}
