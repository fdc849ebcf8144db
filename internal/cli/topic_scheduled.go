package cli

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/recordtext"
	"github.com/weirmq/weir/internal/settings"
)

const (
	shownRunes = 60   // of a key or a value in the table
	tableRows  = 1000 // are aligned together, so that a million need not be held
)

func newTopicScheduledCommand(conn *connection) *cobra.Command {
	var id int64
	cmd := &cobra.Command{
		Use:   "scheduled TOPIC",
		Short: "List the records that are scheduled for a topic, or cancel one",
		Long: `List the records that are scheduled for a topic, in the order in which they will be
appended. The table shows the start of each key and value. --format json shows them
in full.`,
		Example: "  weir topic scheduled jobs\n  weir topic scheduled jobs --cancel 17",
		Args:    needName("TOPIC", settings.CheckTopicName),
		RunE: func(cmd *cobra.Command, args []string) error {
			return conn.with(cmd, func(client *weir.Client) error {
				switch {
				case cmd.Flags().Changed("cancel"):
					return cancelScheduled(cmd, client, args[0], id)
				case wantJSON(cmd):
					return printScheduledJSON(cmd, client.ListScheduled(cmd.Context(), args[0]))
				}
				return printScheduledTable(cmd, client.ListScheduled(cmd.Context(), args[0]))
			})
		},
	}
	cmd.Flags().Var(parsedValue[int64]{&id, "id", parseScheduledID, formatCount[int64]}, "cancel", "cancel the scheduled record with this id")
	addFormatFlag(cmd)
	return cmd
}

func parseScheduledID(s string) (int64, error) {
	id, err := parseCount(s)
	if err != nil {
		return 0, errors.New("write an id as 'weir topic scheduled TOPIC' lists it")
	}
	return id, nil
}

func cancelScheduled(cmd *cobra.Command, client *weir.Client, topic string, id int64) error {
	cancelled, err := client.CancelScheduled(cmd.Context(), topic, id)
	if err != nil {
		return err
	}
	if !cancelled {
		return fmt.Errorf("no record with id %d is scheduled for topic %s: it has been appended or cancelled, or the id is wrong", id, topic)
	}
	notef(cmd, "cancelled record %d", id)
	return nil
}

func printScheduledTable(cmd *cobra.Command, records iter.Seq2[weir.ScheduledRecord, error]) error {
	t, rows := newTable("ID", "DUE", "PARTITION", "KEY", "VALUE"), 0
	for r, err := range records {
		if err != nil {
			return err
		}
		partition := ""
		if r.Partition != nil {
			partition = strconv.Itoa(*r.Partition)
		}
		t.row(r.ID, string(recordtext.AppendTime(nil, r.Due)), partition, shorten(r.Key), shorten(r.Value))
		rows++
		if rows%tableRows == 0 {
			if err := t.print(cmd); err != nil {
				return err
			}
		}
	}
	return t.print(cmd)
}

// shorten is the start of a key or a value.
func shorten(data []byte) string {
	text := string(data[:min(len(data), 4*shownRunes+4)])
	runes := strings.SplitN(text, "", shownRunes+1)
	if len(runes) <= shownRunes {
		return text
	}
	return strings.Join(runes[:shownRunes], "") + "..."
}

// printScheduledJSON writes one array, a record to a line. After an error the array is not closed.
func printScheduledJSON(cmd *cobra.Command, records iter.Seq2[weir.ScheduledRecord, error]) error {
	out := bufio.NewWriterSize(cmd.OutOrStdout(), outputBufferBytes)
	before, end := "[\n  ", "[]\n"
	for r, err := range records {
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		if _, err := out.Write(appendScheduledJSON([]byte(before), &r)); err != nil {
			return err
		}
		before, end = ",\n  ", "\n]\n"
	}
	if _, err := out.WriteString(end); err != nil {
		return err
	}
	return out.Flush()
}

// appendScheduledJSON gives a record's fields the names that consume gives them.
func appendScheduledJSON(b []byte, r *weir.ScheduledRecord) []byte {
	b = fmt.Appendf(b, `{"id":%d,"due":"%s","partition":`, r.ID, recordtext.AppendTime(nil, r.Due))
	if r.Partition == nil {
		b = append(b, "null"...)
	} else {
		b = strconv.AppendInt(b, int64(*r.Partition), 10)
	}
	b = recordtext.AppendJSONBytes(append(b, ','), "key", r.Key)
	b = recordtext.AppendJSONBytes(append(b, ','), "value", r.Value)
	return append(recordtext.AppendJSONHeaders(append(b, `,"headers":`...), r.Headers), '}')
}
