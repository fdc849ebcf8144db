package cli

// What the operator's commands share: finding the topic or the partition that
// was left unsaid, and saying what became of a change that failed.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
)

// checkTopicFlag refuses a flag that was given, and is not a topic's name.
func checkTopicFlag(cmd *cobra.Command, flag, name string) error {
	if err := settings.CheckTopicName(name); err != nil && cmd.Flags().Changed(flag) {
		return usagef("--%s: %w", flag, err)
	}
	return nil
}

// givenOrOnlyTopic is the topic given, or else the only one that the group reads.
func givenOrOnlyTopic(cmd *cobra.Command, client *weir.Client, group, given string) (string, error) {
	if given != "" {
		return given, nil
	}
	info, err := client.DescribeGroup(cmd.Context(), group)
	if errors.Is(err, weir.ErrUnknownGroup) {
		return "", fmt.Errorf("%w, and no --topic was given", err)
	} else if err != nil {
		return "", err
	}
	var topics []string
	for _, p := range info.Partitions {
		topics = append(topics, p.Topic)
	}
	topics = slices.Compact(topics)
	if len(topics) != 1 {
		return "", usagef("say which topic with --topic: group %s reads %s (%s)", group, plural(len(topics), "topic"), strings.Join(topics, ", "))
	}
	return topics[0], nil
}

// givenOrOnlyPartition is the value of -p if that was given, or else 0 if the topic has no other partition.
func givenOrOnlyPartition(cmd *cobra.Command, client *weir.Client, topic string, given int64) (int, error) {
	if cmd.Flags().Changed("partition") {
		return int(given), nil
	}
	info, _, err := client.DescribeTopic(cmd.Context(), topic)
	if err == nil && info.Partitions > 1 {
		err = usagef("say which partition with -p: topic %s has %s", topic, plural(info.Partitions, "partition"))
	}
	return 0, err
}

// sayIfUnchanged adds to a refusal that it had no effect. The client's other
// errors say themselves that the outcome is unknown.
func sayIfUnchanged(err error) error {
	if errors.Is(err, weir.ErrRejected) {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return err
}
