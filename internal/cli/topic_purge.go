package cli

import (
	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/settings"
)

func newTopicPurgeCommand(conn *connection) *cobra.Command {
	before := originValue{text: "end", origin: weir.FromEnd()}
	var partition int64
	cmd := &cobra.Command{
		Use:   "purge NAME",
		Short: "Drop a topic's records now, and keep the topic",
		Long: `Drop a topic's records now: all of them, or those before --before. That cannot be
undone. The topic keeps its settings, its offsets and its scheduled records.

A group that is behind the topic's new start moves up to it, and does not count
the dropped records as missed.
Records that arrive after the command has begun are kept.`,
		Example: `  weir topic purge readings --yes
  weir topic purge readings --before @-7d
  weir topic purge readings --before 1500 -p 3`,
		Args: needName("NAME", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			purge := weir.Purge{Before: before.origin}
			if cmd.Flags().Changed("partition") {
				purge.Partitions = []int{int(partition)}
			}
			return conn.with(cmd, func(client *weir.Client) error { return purgeTopic(cmd, client, args[0], purge) })
		},
	}
	f := cmd.Flags()
	f.Var(&before, "before", "keep the records from here on: N, -N (the last N of each partition)\nor @TIME, as in @-7d")
	f.VarP(partitionValue(&partition), "partition", "p", "purge only this partition")
	addYesFlag(cmd)
	return cmd
}

// purgeTopic drops the records that its question counts, and none that arrive while it waits for the answer.
func purgeTopic(cmd *cobra.Command, client *weir.Client, topic string, purge weir.Purge) error {
	purge.DryRun = true
	moves, err := client.PurgeTopic(cmd.Context(), topic, purge)
	if err != nil {
		return sayIfUnchanged(err)
	}
	records := recordsPassed(moves)
	if records > 0 {
		if err := confirm(cmd, "Drop %s of topic %s for good?", plural(records, "record"), topic); err != nil {
			return err
		}
	}

	var fixed core.Purge
	for _, m := range moves {
		fixed.Partitions = append(fixed.Partitions, int32(m.Partition))
		fixed.Offsets = append(fixed.Offsets, m.To)
	}
	moves, err = publicMoves(core.Of(client).PurgeTopic(cmd.Context(), topic, fixed))
	if err != nil {
		return sayIfUnchanged(err)
	}
	notef(cmd, "purged %s from topic %s", plural(recordsPassed(moves), "record"), topic)
	return nil
}

func recordsPassed(moves []weir.Move) (records int64) {
	for _, m := range moves {
		records += m.To - m.From
	}
	return records
}
