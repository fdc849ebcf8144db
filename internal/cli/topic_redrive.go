package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/settings"
)

func newTopicRedriveCommand(conn *connection) *cobra.Command {
	var to string
	var partition, offset int64
	cmd := &cobra.Command{
		Use:   "redrive DEAD-LETTER-TOPIC",
		Short: "Send dead letters back to where they came from",
		Long: `Send dead letters back to the topics they came from. The command sends the dead
letters that existed when it started. It keeps its progress in the group
weir-redrive, so a second run sends only new ones.

Every group that reads the original topic gets the records again. To reach only
the group that failed, use --to with a topic that no other group reads.

--offset sends one dead letter, and records no progress. A later redrive of the
whole topic sends that dead letter again if it reaches that offset.`,
		Example: `  weir topic redrive orders.dead
  weir topic redrive orders.dead --to orders.retry
  weir topic redrive orders.dead -p 0 --offset 4`,
		Args: needName("DEAD-LETTER-TOPIC", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			one := cmd.Flags().Changed("offset")
			if cmd.Flags().Changed("partition") && !one {
				return usagef("-p says where one dead letter is, so it needs --offset")
			}
			if err := checkTopicFlag(cmd, "to", to); err != nil {
				return err
			}
			return conn.with(cmd, func(client *weir.Client) error {
				if one {
					return sayIfUnchanged(redriveOne(cmd, client, args[0], partition, offset, to))
				}
				return redriveAll(cmd, client, args[0], to)
			})
		},
	}
	f := cmd.Flags()
	f.StringVar(&to, "to", "", "send the dead letters to this `topic` instead")
	f.Var(offsetValue(&offset), "offset", "send only the record at this offset of the dead-letter topic")
	f.VarP(partitionValue(&partition), "partition", "p", "the partition of --offset, if the dead-letter topic has several")
	return cmd
}

func redriveOne(cmd *cobra.Command, client *weir.Client, topic string, partition, offset int64, to string) error {
	index, err := givenOrOnlyPartition(cmd, client, topic, partition)
	if err != nil {
		return err
	}
	if err := core.Of(client).RedriveOne(cmd.Context(), topic, index, offset, to); err != nil {
		return err
	}
	notef(cmd, "sent back 1 record; a redrive of all of %s that reaches it will send it again", topic)
	return nil
}

func redriveAll(cmd *cobra.Command, client *weir.Client, topic, to string) error {
	stop := showRedrive(cmd, client, topic)
	sent, err := client.Redrive(cmd.Context(), topic, to)
	stop()
	if err != nil && sent == 0 {
		return err
	} else if err != nil {
		return fmt.Errorf("%w\n%s sent back; another run goes on from there", err, plural(sent, "record"))
	}
	notef(cmd, "sent back %s", plural(sent, "record"))
	return nil
}

// showRedrive shows on a terminal how far the redrive's group has got, until stop is called.
func showRedrive(cmd *cobra.Command, client *weir.Client, topic string) (stop func()) {
	if !isTerminal(cmd.ErrOrStderr()) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	committed := func() (sum int64) {
		group, _ := client.DescribeGroup(ctx, "weir-redrive") // it may not exist yet
		for _, p := range group.Partitions {
			if p.Topic == topic {
				sum += max(p.Committed, 0)
			}
		}
		return sum
	}
	before, bar := committed(), startProgress(cmd, "redriving", inRecords, 0)
	go func() {
		for ; ctx.Err() == nil; pause(ctx, progressDelay) {
			bar.done.Store(max(committed()-before, 0))
		}
	}()
	return func() {
		cancel()
		bar.stop()
	}
}
