package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

func init() { register(newTopicCommand) }

func newTopicCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topic",
		Aliases: []string{"topics"},
		Short:   "Create, alter, list, describe and delete topics",
		Example: "  weir topic create orders -p 4\n  weir topic describe orders",
	}
	conn := addConnectionFlags(cmd)
	cmd.AddCommand(newTopicCreateCommand(conn), newTopicAlterCommand(conn), newTopicListCommand(conn),
		newTopicDescribeCommand(conn), newTopicDeleteCommand(conn), newTopicRedriveCommand(conn), newTopicScheduledCommand(conn))
	return cmd
}

// needName is needArgs for one name, which must pass check.
func needName(what string, check func(string) error) cobra.PositionalArgs {
	return cobra.MatchAll(needArgs(what), func(_ *cobra.Command, args []string) error { return check(args[0]) })
}

func newTopicCreateCommand(conn *connection) *cobra.Command {
	var flags topicFlags
	var ifNotExists bool
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic",
		Long: `Create a topic. A setting that is left out gets the broker's default. Unless weir
serve was told otherwise, that is one partition, sync durability, and no expiry.`,
		Example: `  weir topic create orders -p 4
  weir topic create clicks --durability fast --retention 7d --retention-bytes 10GB
  weir topic create jobs --capacity 10000 --when-full reject`,
		Args: needName("NAME", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			return conn.with(cmd, func(client *weir.Client) error {
				topic, err := client.CreateTopic(cmd.Context(), args[0], flags.clientSettings(cmd)...)
				switch {
				case errors.Is(err, weir.ErrTopicExists) && ifNotExists:
					notef(cmd, "topic %s exists already, and was left as it is", args[0])
					return nil
				case errors.Is(err, weir.ErrTopicExists):
					return fmt.Errorf("topic %s exists already: change it with 'weir topic alter', or pass --if-not-exists", args[0])
				case err != nil:
					return err
				}
				notef(cmd, "created topic %s with %s", topic.Name, plural(topic.Partitions, "partition"))
				warnIfNeverFull(cmd, topic)
				return nil
			})
		},
	}
	flags.add(cmd, false)
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "succeed, and change nothing, if the topic exists")
	return cmd
}

func warnIfNeverFull(cmd *cobra.Command, topic weir.TopicInfo) {
	if cmd.Flags().Changed("when-full") && topic.Capacity == 0 {
		notef(cmd, "weir: warning: --when-full does nothing until the topic has a --capacity")
	}
}

func newTopicAlterCommand(conn *connection) *cobra.Command {
	var flags topicFlags
	cmd := &cobra.Command{
		Use:   "alter NAME",
		Short: "Change a topic's settings while it is in use",
		Long: `Change a topic's settings while it is in use. Those left out stay as they are.

Adding partitions moves keys: a key's new records may then be read before its old ones.`,
		Example: "  weir topic alter orders -p 8 --retention 30d",
		Args:    needName("NAME", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.check(cmd); err != nil {
				return err
			}
			changes := flags.clientSettings(cmd)
			if len(changes) == 0 {
				return usagef("nothing to change: give a setting, such as --retention 7d")
			}
			return conn.with(cmd, func(client *weir.Client) error {
				topic, err := client.AlterTopic(cmd.Context(), args[0], changes...)
				if err != nil {
					return err
				}
				notef(cmd, "altered topic %s", args[0])
				warnIfNeverFull(cmd, topic)
				return nil
			})
		},
	}
	flags.add(cmd, false)
	return cmd
}

func newTopicDeleteCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a topic, its records (scheduled ones too) and every group's commits in it",
		Example: "  weir topic delete orders --yes",
		Args:    needName("NAME", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				// A topic that cannot be described, being damaged, can still be deleted.
				contents := "all its records"
				_, partitions, err := client.DescribeTopic(cmd.Context(), args[0])
				if errors.Is(err, weir.ErrUnknownTopic) {
					return err
				} else if err == nil {
					records, _ := totals(partitions)
					contents = "its " + plural(records, "record")
				}
				if err := confirm(cmd, "Delete topic %s and %s?", args[0], contents); err != nil {
					return err
				}
				if err := client.DeleteTopic(cmd.Context(), args[0]); err != nil {
					return err
				}
				notef(cmd, "deleted topic %s", args[0])
				return nil
			})
		},
	}
	addYesFlag(cmd)
	return cmd
}

func newTopicRedriveCommand(conn *connection) *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "redrive DEAD-LETTER-TOPIC",
		Short: "Send dead letters back to where they came from",
		Long: `Send dead letters back to the topics they came from, up to the end seen at the
start. Progress is kept in the group weir-redrive, so a second run sends only
what is new. Every group of a topic gets what is sent back to it, not only the
one that failed: --to a topic of that group's own avoids this.`,
		Example: "  weir topic redrive orders.dead\n  weir topic redrive orders.dead --to orders.retry",
		Args:    needName("DEAD-LETTER-TOPIC", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := settings.CheckTopicName(to); err != nil && cmd.Flags().Changed("to") {
				return usageError{err}
			}
			return conn.with(cmd, func(client *weir.Client) error {
				stop := showRedrive(cmd, client, args[0])
				sent, err := client.Redrive(cmd.Context(), args[0], to)
				stop()
				if err != nil && sent == 0 {
					return err
				} else if err != nil {
					return fmt.Errorf("%w\n%s sent back; another run goes on from there", err, plural(sent, "record"))
				}
				notef(cmd, "sent back %s", plural(sent, "record"))
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "send them all to this `topic` instead")
	return cmd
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
