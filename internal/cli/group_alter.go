package cli

import (
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

type groupAlterFlags struct {
	topic, kind, deadLetter string
	attempts                int64
	backoff                 backoffRange
}

func newGroupAlterCommand(conn *connection) *cobra.Command {
	var flags groupAlterFlags
	cmd := &cobra.Command{
		Use:   "alter GROUP",
		Short: "Change a shared group's settings in a topic, or a group's kind",
		Long: `Change a shared group's settings for one topic, even while the group is running.
A setting that you leave out keeps its value. If the group does not exist, it is
created at the start of --topic. By default a new group has no limit on attempts,
a backoff of 1s,10m and no dead-letter topic.

--kind changes the kind of a group that has no members. The group resumes from its
committed offsets. A shared group that becomes ordered therefore rereads the
records that it had finished beyond those offsets.`,
		Example: `  weir group alter workers --topic jobs --attempts 3 --backoff 1s,10m --dead-letter jobs.dead
  weir group alter workers --topic jobs --attempts 0 --dead-letter ''
  weir group alter workers --kind ordered`,
		Args: needName("GROUP", settings.CheckGroupName),
		RunE: func(cmd *cobra.Command, args []string) error {
			changes, err := flags.changes(cmd)
			if err != nil {
				return err
			}
			return conn.with(cmd, func(client *weir.Client) error { return sayIfUnchanged(alterGroup(cmd, client, args[0], changes)) })
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVarP(&flags.topic, "topic", "t", "", "the `topic` that the settings are for, if the group reads several or is new")
	f.Var(countValue(&flags.attempts), "attempts", "most attempts at a record; 0 for no limit")
	f.Var(backoffValue(&flags.backoff), "backoff", "pause after a record's first failure, and the longest pause after doubling, as in 1s,10m")
	f.StringVar(&flags.deadLetter, "dead-letter", "", "`topic` for the records that have failed for good; '' for none")
	addChoiceFlag(cmd, &flags.kind, "kind", "hand out single records, or whole partitions", "shared", "ordered")
	return cmd
}

func (g *groupAlterFlags) changes(cmd *cobra.Command) (weir.GroupChanges, error) {
	changes := weir.GroupChanges{Kind: g.kind, Topic: g.topic, FirstBackoff: g.backoff.first, MaxBackoff: g.backoff.most}
	if cmd.Flags().Changed("attempts") {
		changes.Attempts = new(int(g.attempts))
	}
	if cmd.Flags().Changed("dead-letter") {
		changes.DeadLetter = &g.deadLetter
	}
	switch {
	case g.attempts > math.MaxInt32:
		return changes, usagef("--attempts cannot be over %s: 0 means no limit", formatCount(math.MaxInt32))
	case g.kind == "" && !hasQueueSettings(changes):
		return changes, usagef("nothing to change: give --attempts, --backoff, --dead-letter or --kind")
	case g.kind == "ordered" && hasQueueSettings(changes):
		return changes, usagef("an ordered group keeps no settings: give --attempts, --backoff and --dead-letter to weir consume")
	case g.deadLetter != "":
		if err := checkTopicFlag(cmd, "dead-letter", g.deadLetter); err != nil {
			return changes, err
		}
	}
	return changes, checkTopicFlag(cmd, "topic", g.topic)
}

func hasQueueSettings(c weir.GroupChanges) bool {
	return c.Attempts != nil || c.FirstBackoff != 0 || c.DeadLetter != nil
}

func alterGroup(cmd *cobra.Command, client *weir.Client, group string, changes weir.GroupChanges) error {
	var err error
	if hasQueueSettings(changes) {
		changes.Topic, err = givenOrOnlyTopic(cmd, client, group, changes.Topic)
		if err != nil {
			return err
		}
	}
	_, err = client.DescribeGroup(cmd.Context(), group) // any other failure will be AlterGroup's too
	isNew := errors.Is(err, weir.ErrUnknownGroup)
	if err := client.AlterGroup(cmd.Context(), group, changes); err != nil {
		return err
	}
	if isNew {
		notef(cmd, "created %s group %s at the start of %s", kindName(changes.Kind != "ordered"), group, changes.Topic)
	} else {
		notef(cmd, "altered group %s", group)
	}
	return nil
}
