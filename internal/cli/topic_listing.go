package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/units"
)

// topicJSON is a topic's settings. Zero retention or capacity means no bound.
type topicJSON struct {
	Name           string `json:"name"`
	Durability     string `json:"durability"`
	SyncIntervalMs int64  `json:"sync_interval_ms"`
	SegmentBytes   int64  `json:"segment_bytes"`
	RetentionMs    int64  `json:"retention_ms"`
	RetentionBytes int64  `json:"retention_bytes"`
	Capacity       int64  `json:"capacity"`
	WhenFull       string `json:"when_full"`
	DropFinished   bool   `json:"drop_finished"`
	Compression    string `json:"compression"`
}

func newTopicJSON(t weir.TopicInfo) topicJSON {
	return topicJSON{
		Name: t.Name, Durability: t.Durability, SyncIntervalMs: t.SyncInterval.Milliseconds(), SegmentBytes: t.SegmentBytes,
		RetentionMs: t.Retention.Milliseconds(), RetentionBytes: t.RetentionBytes, Capacity: t.Capacity, WhenFull: t.WhenFull,
		DropFinished: t.DropFinished, Compression: t.Compression,
	}
}

type partitionJSON struct {
	Partition int   `json:"partition"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
	Bytes     int64 `json:"bytes"`
}

// bound formats a setting whose zero means that there is no bound.
func bound[T ~int64](value T, format func(T) string) string {
	if value == 0 {
		return "none"
	}
	return format(value)
}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func compressed(t weir.TopicInfo) bool {
	return t.Err == nil && t.Compression != settings.CompressionNames[settings.NoCompression]
}

func totals(partitions []weir.PartitionInfo) (records, bytes int64) {
	for _, p := range partitions {
		records, bytes = records+p.End-p.Start, bytes+p.Bytes
	}
	return records, bytes
}

func newTopicListCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the topics",
		Example: "  weir topic list --format json",
		Args:    needArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				topics, err := client.ListTopics(cmd.Context())
				if err != nil {
					return err
				}
				return printTopics(cmd, topics)
			})
		},
	}
	addFormatFlag(cmd)
	return cmd
}

func printTopics(cmd *cobra.Command, topics []weir.TopicInfo) error {
	type entry struct {
		topicJSON
		Partitions int    `json:"partitions"`
		Error      string `json:"error,omitempty"`
	}
	entries := make([]entry, len(topics))
	headings := []any{"NAME", "PARTITIONS", "DURABILITY", "RETENTION", "RETENTION-BYTES", "CAPACITY"}
	// These two settings get a column only once a topic uses them.
	anyDrops := slices.ContainsFunc(topics, func(t weir.TopicInfo) bool { return t.DropFinished })
	if anyDrops {
		headings = append(headings, "DROP-FINISHED")
	}
	anyCompressed := slices.ContainsFunc(topics, compressed)
	if anyCompressed {
		headings = append(headings, "COMPRESSION")
	}
	rows := newTable(headings...)
	for i, t := range topics {
		entries[i] = entry{topicJSON: newTopicJSON(t), Partitions: t.Partitions}
		if t.Err != nil {
			entries[i].Error = t.Err.Error()
			notef(cmd, "weir: warning: %v", t.Err)
			rows.row([]any{t.Name, "", "", "", "", "", "", ""}[:len(headings)]...)
			continue
		}
		cells := []any{
			t.Name, t.Partitions, t.Durability, bound(t.Retention, units.FormatDuration),
			bound(t.RetentionBytes, units.FormatSize), bound(t.Capacity, formatCount),
		}
		if anyDrops {
			cells = append(cells, onOrOff(t.DropFinished))
		}
		if anyCompressed {
			cells = append(cells, t.Compression)
		}
		rows.row(cells...)
	}
	if wantJSON(cmd) {
		return printJSON(cmd, entries)
	}
	return rows.print(cmd)
}

func newTopicDescribeCommand(conn *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "describe NAME",
		Short:   "Show a topic's settings and partitions",
		Example: "  weir topic describe orders",
		Args:    needName("NAME", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				topic, partitions, err := client.DescribeTopic(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				return printTopic(cmd, topic, partitions)
			})
		},
	}
	addFormatFlag(cmd)
	return cmd
}

func printTopic(cmd *cobra.Command, t weir.TopicInfo, partitions []weir.PartitionInfo) error {
	if wantJSON(cmd) {
		list := make([]partitionJSON, len(partitions))
		for i, p := range partitions {
			list[i] = partitionJSON{Partition: p.Partition, Start: p.Start, End: p.End, Bytes: p.Bytes}
		}
		return printJSON(cmd, struct {
			topicJSON
			Partitions []partitionJSON `json:"partitions"`
		}{newTopicJSON(t), list})
	}
	records, bytes := totals(partitions)
	rows := newTable()
	rows.row("name", t.Name)
	rows.row("partitions", t.Partitions)
	rows.row("durability", t.Durability)
	rows.row("sync-interval", units.FormatDuration(t.SyncInterval))
	rows.row("segment-bytes", units.FormatSize(t.SegmentBytes))
	rows.row("retention", bound(t.Retention, units.FormatDuration))
	rows.row("retention-bytes", bound(t.RetentionBytes, units.FormatSize))
	rows.row("capacity", bound(t.Capacity, formatCount))
	rows.row("when-full", t.WhenFull)
	rows.row("drop-finished", onOrOff(t.DropFinished))
	rows.row("compression", t.Compression)
	rows.row("holds", plural(records, "record")+" in "+formatSize(bytes))
	rows.row()
	rows.row("PARTITION", "START", "END", "SIZE")
	for _, p := range partitions {
		rows.row(p.Partition, p.Start, p.End, formatSize(p.Bytes))
	}
	return rows.print(cmd)
}
