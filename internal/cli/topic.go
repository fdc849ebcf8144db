package cli

import (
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
		Short:   "Create, alter, list, describe, purge and delete topics",
		Example: "  weir topic create orders -p 4\n  weir topic describe orders",
	}
	conn := addConnectionFlags(cmd)
	cmd.AddCommand(newTopicCreateCommand(conn), newTopicAlterCommand(conn), newTopicListCommand(conn),
		newTopicDescribeCommand(conn), newTopicPurgeCommand(conn), newTopicDeleteCommand(conn), newTopicRedriveCommand(conn), newTopicScheduledCommand(conn))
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
  weir topic create readings --retention 7d --compression zstd
  weir topic create jobs --capacity 10000 --when-full reject --drop-finished`,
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
		Long: `Change a topic's settings while it is in use. A setting that you leave out keeps
its value.

After you add partitions, a key may map to a different partition. The key's new
records may then be read before its old ones.`,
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
