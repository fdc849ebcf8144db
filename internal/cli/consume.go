package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/limits"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/units"
)

const (
	commitBatch  = "batch"
	commitRecord = "record"
)

func init() { register(newConsumeCommand) }

type consumeFlags struct {
	conn                                         *connection
	group, separator, format, commit, onGap, key string
	origin, until                                originValue
	partition, count                             int64
	untilEnd, shared                             bool
	worker                                       workerFlags
}

func newConsumeCommand() *cobra.Command {
	c := &consumeFlags{format: formatLines, onGap: "warn", origin: originValue{text: "start"}}
	cmd := &cobra.Command{
		Use:     "consume TOPIC...",
		Aliases: []string{"consumer"},
		Short:   "Print records, or run a command for each",
		Long: `Print each record's value on a line, starting with the oldest, and wait for more.

To find records, use --key and --until. A search reads every record between -o
and --until, in every partition, so use those two flags to narrow it.

With -g, the members of a group share the partitions, and each member commits the
records that it has printed. A record written to a pipe counts as delivered, so
the group loses it if the pipe's reader dies. Write a worker with --exec instead,
which commits a record only once its command has succeeded.

For a queue of jobs, add --shared. The broker then hands out single records, so
any number of workers can share a partition. A slow or failing job holds up only
the later jobs with the same key. The broker counts the attempts, and stores
--attempts, --backoff and --dead-letter as settings of the whole group.

` + execHelp,
		Example: `  weir consume orders -e
  weir consume orders -o @-2h --format json
  weir consume readings --key pump-7 -o @-2h --until @-1h
  weir consume orders -g billing --exec ./charge.sh --attempts 5 --dead-letter orders.dead
  weir consume jobs -g workers --shared --concurrency 8 --exec ./job.sh --dead-letter jobs.dead`,
		Args: needArgs("TOPIC..."),
		RunE: c.run,
	}
	f := cmd.Flags()
	f.StringVarP(&c.group, "group", "g", "", "consume as a member of this `group`, and commit")
	f.BoolVar(&c.shared, "shared", false, "take single records from a shared group, rather than whole partitions")
	f.VarP(&c.origin, "offset", "o", "begin at start, end, N, -N (the last N of each partition) or @TIME;\nin a group, applies only to a topic with no commit")
	f.VarP(partitionValue(&c.partition), "partition", "p", "read only this partition; not with -g")
	f.StringVarP(&c.key, "key", "k", "", "take only the records with this `key`; not with -g")
	f.Var(&c.until, "until", "stop before this place, written as for -o, or at the end if that comes first;\nnot with -g")
	f.VarP(countValue(&c.count), "count", "n", "exit after this many records")
	f.BoolVarP(&c.untilEnd, "exit", "e", false, "exit after the records that existed at the start;\nwith -g, once the whole group has finished them")
	f.StringVarP(&c.separator, "key-separator", "K", "", "print the key and `sep` before each value; \\t is a tab")
	addChoiceFlag(cmd, &c.format, "format", "form of the output", formatLines, formatJSON, formatRaw)
	f.StringVar(&c.commit, "commit", "", "`when` to commit: batch, record, or a duration (default batch; record with --exec)")
	addChoiceFlag(cmd, &c.onGap, "on-gap", "what to do when records expired unread", "warn", "fail")
	c.worker.add(f)
	c.conn = addConnectionFlags(cmd)
	f.StringVar(&c.conn.name, "name", "", "this worker's `name` in the group (default: the host and the process id)")
	return cmd
}

func (c *consumeFlags) run(cmd *cobra.Command, topics []string) error {
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	if err := c.check(cmd, topics); err != nil {
		return err
	}
	if cmd.Flags().Changed("until") {
		c.untilEnd = true
	}
	if c.until.time.After(time.Now()) {
		notef(cmd, "weir: warning: --until is in the future, and does not wait: the reading stops at the present end")
	}
	options, err := c.options(cmd)
	if err != nil {
		return err
	}
	separator, err := keySeparator(cmd, c.separator, c.format)
	if err != nil {
		return err
	}
	dial := c.conn.dialPatiently
	if c.untilEnd {
		dial = c.conn.dial
	}
	client, err := dial(cmd)
	if err == nil {
		if c.worker.command != "" {
			err = c.work(cmd, client, topics, options)
		} else {
			err = c.print(cmd, client, topics, options, separator)
		}
		err = closeAfter(client, err)
	}
	// A signal is how a consumer is meant to end.
	if cmd.Context().Err() != nil && (client == nil || errors.Is(err, context.Canceled)) {
		return nil
	}
	if errors.Is(err, weir.ErrFailedRecords) {
		return fmt.Errorf("%w\nSee 'weir group pending %s', and retry or skip them", err, c.group)
	}
	return err
}

func (c *consumeFlags) check(cmd *cobra.Command, topics []string) error {
	given := cmd.Flags().Changed
	for _, topic := range topics {
		if err := settings.CheckTopicName(topic); err != nil {
			return usageError{err}
		}
	}
	if err := settings.CheckGroupName(c.group); err != nil && given("group") {
		return usageError{err}
	}
	needed := [][2]string{
		{"commit", "group"}, {"shared", "group"}, {"concurrency", "group"}, {"release-timeout", "group"}, {"exec-timeout", "exec"},
	}
	if !c.shared { // a shared group's settings are the broker's to apply, whatever the worker does
		needed = append(needed, [][2]string{
			{"attempts", "exec"}, {"backoff", "exec"}, {"dead-letter", "exec"}, {"dead-letter", "attempts"}, {"dead-letter", "group"},
		}...)
	}
	for _, needs := range needed {
		if given(needs[0]) && !given(needs[1]) {
			return usagef("--%s needs --%s", needs[0], needs[1])
		}
	}
	switch {
	case given("partition") && given("group"):
		return usagef("-p cannot go with -g: the broker shares out a group's partitions")
	case given("key") && given("group"):
		return usagef("--key cannot go with -g: the group would commit past the other keys' records")
	case given("until") && given("group"):
		return usagef("--until cannot go with -g: use -e or -n to stop a group's member")
	case given("count") && c.count == 0:
		return usagef("-n must be at least 1")
	case given("name") && (c.conn.name == "" || len(c.conn.name) > limits.NameBytes):
		return usagef("--name must have from 1 to %d bytes", limits.NameBytes)
	case c.shared && c.onGap == "fail":
		return usagef("--on-gap fail cannot go with --shared: the broker counts the records that expire, as missed in 'weir group describe'")
	case c.shared && given("commit") && c.commit != commitBatch && c.commit != commitRecord:
		return usagef("with --shared, --commit is batch or record: each record is acknowledged as it finishes")
	case given("exec") && (given("format") || given("key-separator")):
		return usagef("--exec gives its command the bare value, so it cannot go with --format or -K")
	}
	return c.worker.check(cmd, topics)
}

func (c *consumeFlags) options(cmd *cobra.Command) ([]weir.Option, error) {
	options := []weir.Option{c.origin.origin}
	if cmd.Flags().Changed("partition") {
		options = append(options, weir.Partition(int(c.partition)))
	}
	if c.count > 0 && !cmd.Flags().Changed("key") { // a search counts only what it finds
		options = append(options, weir.Limit(c.count))
	}
	if c.untilEnd {
		options = append(options, weir.UntilEnd())
	}
	if cmd.Flags().Changed("until") {
		options = append(options, weir.Until(c.until.origin))
	}
	if c.onGap == "fail" {
		options = append(options, weir.OnGap(func(gap weir.Gap) error {
			return fmt.Errorf("%s; to go on without them, use --on-gap warn", gap)
		}))
	}
	if c.group == "" {
		return options, nil
	}
	options = append(options, c.worker.groupOptions(c.shared)...)
	switch {
	case c.commit == commitRecord, c.commit == "" && c.worker.command != "":
		options = append(options, weir.CommitEachRecord())
	case c.commit != commitBatch && c.commit != "":
		every, err := units.ParseDuration(c.commit)
		if err != nil || every == 0 {
			return nil, usagef("bad --commit %q: write batch, record, or a duration with a unit, like 5s", c.commit)
		}
		options = append(options, weir.CommitEvery(every))
	}
	return options, nil
}

// search is what --key and -n ask for, or nil without --key.
func (c *consumeFlags) search(cmd *cobra.Command) *keySearch {
	if !cmd.Flags().Changed("key") {
		return nil
	}
	return &keySearch{key: c.key, remaining: cmp.Or(c.count, math.MaxInt64)}
}

func (c *consumeFlags) print(cmd *cobra.Command, client *weir.Client, topics []string, options []weir.Option, separator []byte) error {
	p := newPrinter(cmd, c.format, separator, c.group != "")
	p.writer.attempts = c.shared
	p.grace = c.worker.timeToDrain(cmd, outputGrace)
	if c.untilEnd && p.file != nil {
		p.progress = startProgress(cmd, "consuming", inRecords, c.count)
	}
	defer p.progress.stop()

	ctx := cmd.Context()
	var err error
	if c.group == "" {
		err = readBatches(ctx, client, topics, options, c.search(cmd), func(batch []weir.Message) error { return p.print(ctx, batch) })
	} else {
		if c.commit == commitRecord {
			options = append(options, weir.BatchSize(1))
		}
		err = client.ConsumeBatches(ctx, c.group, topics, func(_ context.Context, batch []weir.Message) error {
			if err := p.print(ctx, batch); err != nil {
				return weir.Stop(err)
			}
			return nil
		}, options...)
	}
	if isClosedPipe(err) {
		return nil // the reader has had enough, as head does
	}
	return err
}
