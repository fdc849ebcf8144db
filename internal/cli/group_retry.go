package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

func newGroupRetryCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry GROUP (--offset N | --all)",
		Short: "Make a shared group's waiting or failed records ready now",
		Long: `Make a shared group's waiting or failed records ready now. They keep their count
of attempts, so a failed record gets one more, unless the limit has been raised.`,
		Example: "  weir group retry workers --topic jobs -p 0 --offset 17\n  weir group retry workers --topic jobs --all",
	}
	return withSelection(cmd, conn, func(client *weir.Client, group string, which weir.Selection) error {
		count, err := client.RetryPending(cmd.Context(), group, which)
		if err == nil {
			notef(cmd, "made %s ready to be retried", plural(count, "record"))
		}
		return err
	})
}

func newGroupSkipCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skip GROUP (--offset N | --all)",
		Short: "Finish a shared group's records without running them",
		Long: `Finish a shared group's records without running them. The records do not go to
the dead-letter topic, and other groups still read them. --all does not skip running
records. If you skip a running record with --offset, its worker loses the lease.`,
		Example: "  weir group skip workers --topic jobs -p 0 --offset 17\n  weir group skip workers --topic jobs --all --yes",
	}
	addYesFlag(cmd)
	return withSelection(cmd, conn, func(client *weir.Client, group string, which weir.Selection) error {
		if err := confirm(cmd, "Skip %s, so that group %s never runs it?", describeSelection(which), group); err != nil {
			return err
		}
		count, err := client.SkipPending(cmd.Context(), group, which)
		if err == nil {
			notef(cmd, "skipped %s", plural(count, "record"))
		}
		return err
	})
}

func describeSelection(s weir.Selection) string {
	switch {
	case !s.All:
		return fmt.Sprintf("the record of %s in partition %d at offset %d", s.Topic, *s.Partition, s.Offset)
	case s.Partition != nil:
		return fmt.Sprintf("every waiting or failed record of %s in partition %d", s.Topic, *s.Partition)
	}
	return "every waiting or failed record of " + s.Topic
}

// withSelection completes a command that acts on some of a group's pending records.
func withSelection(cmd *cobra.Command, conn *connection, act func(client *weir.Client, group string, which weir.Selection) error) *cobra.Command {
	var flags selectionFlags
	flags.add(cmd)
	cmd.Args = needName("GROUP", settings.CheckGroupName)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := flags.check(cmd); err != nil {
			return err
		}
		return conn.with(cmd, func(client *weir.Client) error {
			which, err := flags.selection(cmd, client, args[0])
			if err == nil {
				err = act(client, args[0], which)
			}
			return sayIfUnchanged(err)
		})
	}
	return cmd
}

type selectionFlags struct {
	topic             string
	partition, offset int64
	all               bool
}

func (s *selectionFlags) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVarP(&s.topic, "topic", "t", "", "the records' `topic`, if the group reads several")
	f.VarP(partitionValue(&s.partition), "partition", "p", "the record's partition, if the topic has several; with --all, only this partition")
	f.Var(offsetValue(&s.offset), "offset", "the record's offset, as weir group pending shows it")
	f.BoolVar(&s.all, "all", false, "every waiting or failed record of the topic")
}

func (s *selectionFlags) check(cmd *cobra.Command) error {
	if s.all == cmd.Flags().Changed("offset") {
		return usagef("say which records with either --offset or --all")
	}
	return checkTopicFlag(cmd, "topic", s.topic)
}

func (s *selectionFlags) selection(cmd *cobra.Command, client *weir.Client, group string) (weir.Selection, error) {
	topic, err := givenOrOnlyTopic(cmd, client, group, s.topic)
	which := weir.Selection{Topic: topic, Offset: s.offset, All: s.all}
	if err != nil || s.all && !cmd.Flags().Changed("partition") {
		return which, err
	}
	partition, err := givenOrOnlyPartition(cmd, client, topic, s.partition)
	which.Partition = &partition
	return which, err
}

// offsetValue is a flag that takes one record's offset.
func offsetValue(target *int64) parsedValue[int64] {
	return parsedValue[int64]{target, "number", parseCount, formatCount[int64]}
}
