package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/recordtext"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/units"
)

// shownKeyRunes is how much of a key the table shows, since its longest cell sets a column's width.
const shownKeyRunes = 40

func newGroupPendingCommand(conn *connection) *cobra.Command {
	var topic string
	cmd := &cobra.Command{
		Use:   "pending GROUP",
		Short: "Show what a shared group has running, waiting or failed, and why",
		Long: `Show a shared group's records that are running, waiting for another attempt, or
failed. A record stays failed until it is dead-lettered, retried or skipped.
Records that have never been leased to a worker are not listed.

FOR is how long the record has been in its state, and NEXT is the time until its
next attempt. ERROR is the error from its last attempt. --format json gives whole
keys, and gives times in place of FOR and NEXT.`,
		Example: "  weir group pending workers\n  weir group pending workers --topic jobs --format json",
		Args:    needName("GROUP", settings.CheckGroupName),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkTopicFlag(cmd, "topic", topic); err != nil {
				return err
			}
			return conn.with(cmd, func(client *weir.Client) error {
				records, err := client.ListPending(cmd.Context(), args[0], topic)
				switch {
				case err != nil:
					return err
				case wantJSON(cmd):
					return printJSON(cmd, pendingJSON(records))
				}
				return pendingTable(records, time.Now()).print(cmd)
			})
		},
	}
	cmd.Flags().StringVarP(&topic, "topic", "t", "", "show this `topic` alone")
	addFormatFlag(cmd)
	return cmd
}

// pendingJSON writes keys and times as appendJSONRecord does.
func pendingJSON(records []weir.PendingRecord) []json.RawMessage {
	list := make([]json.RawMessage, len(records))
	for i, r := range records {
		b := recordtext.AppendJSONBytes([]byte{'{'}, "topic", []byte(r.Topic))
		b = fmt.Appendf(b, `,"partition":%d,"offset":%d,`, r.Partition, r.Offset)
		b = recordtext.AppendJSONBytes(b, "key", r.Key)
		b = recordtext.AppendJSONBytes(append(b, ','), "state", []byte(r.State))
		b = strconv.AppendInt(append(b, `,"attempts":`...), int64(r.Attempts), 10)
		b = recordtext.AppendJSONBytes(append(b, ','), "owner", []byte(r.Owner))
		b = appendTimeOrNull(append(b, `,"since":`...), r.Since)
		b = appendTimeOrNull(append(b, `,"next_attempt":`...), r.NextAttempt)
		b = recordtext.AppendJSONBytes(append(b, ','), "error", []byte(r.Error))
		list[i] = append(b, '}')
	}
	return list
}

func appendTimeOrNull(b []byte, t time.Time) []byte {
	if t.IsZero() {
		return append(b, "null"...)
	}
	return append(recordtext.AppendTime(append(b, '"'), t), '"')
}

func pendingTable(records []weir.PendingRecord, now time.Time) *table {
	between := func(from, to time.Time) string { return units.FormatDuration(max(0, to.Sub(from)).Round(time.Second)) }
	rows := newTable("TOPIC", "PARTITION", "OFFSET", "KEY", "STATE", "ATTEMPTS", "OWNER", "FOR", "NEXT", "ERROR")
	for _, r := range records {
		key := fmt.Sprintf("%.*s", shownKeyRunes, r.Key)
		if len(key) < len(r.Key) {
			key += "..."
		}
		next := ""
		if !r.NextAttempt.IsZero() {
			next = between(now, r.NextAttempt)
		}
		rows.row(r.Topic, r.Partition, r.Offset, key, r.State, r.Attempts, r.Owner, between(r.Since, now), next, r.Error)
	}
	return rows
}
