package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	core "github.com/weirmq/weir/internal/client"
	"github.com/weirmq/weir/internal/units"
	"github.com/weirmq/weir/internal/wire"
)

func init() { register(newStatusCommand) }

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running broker's version, disk, health and connections",
		Long: `Show a running broker's version, storage format, uptime, free disk and health, and
who is connected to it. A token must have the admin right for all topics.

The command exits 0 even if the broker is unhealthy. For a check that exits 1 in
that case, use weir health.`,
		Example: "  weir status\n  weir status --format json",
		Args:    needArgs(),
	}
	conn := addConnectionFlags(cmd)
	addFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.with(cmd, func(client *weir.Client) error {
			status, err := core.Of(client).Status(cmd.Context())
			if err != nil {
				return err
			}
			if unlisted := int(status.Open) - len(status.Connections); unlisted > 0 {
				notef(cmd, "weir: warning: the list leaves out %s", plural(unlisted, "connection"))
			}
			if wantJSON(cmd) {
				return printJSON(cmd, newStatusJSON(status))
			}
			return printStatus(cmd, status)
		})
	}
	return cmd
}

type statusJSON struct {
	Version       string           `json:"version"`
	Format        int              `json:"format"`
	UptimeSeconds float64          `json:"uptime_seconds"`
	FreeBytes     *int64           `json:"free_bytes"`
	Healthy       bool             `json:"healthy"`
	Problems      []string         `json:"problems"`
	Connections   []connectionJSON `json:"connections"`
}

type connectionJSON struct {
	Name     string `json:"name"`
	Addr     string `json:"address"`
	Token    string `json:"token"`
	Protocol string `json:"protocol"`
}

func newStatusJSON(s wire.Status) statusJSON {
	doc := statusJSON{
		Version: s.Version, Format: int(s.Format), UptimeSeconds: uptime(s).Seconds(),
		Healthy: len(s.Problems) == 0, Problems: orEmpty(s.Problems),
		Connections: make([]connectionJSON, len(s.Connections)),
	}
	if s.FreeBytes >= 0 {
		doc.FreeBytes = &s.FreeBytes
	}
	for i, c := range s.Connections {
		doc.Connections[i] = connectionJSON(c)
	}
	return doc
}

func uptime(s wire.Status) time.Duration { return time.Duration(s.UptimeMs) * time.Millisecond }

func printStatus(cmd *cobra.Command, s wire.Status) error {
	free, health := "unknown", "ok"
	if s.FreeBytes >= 0 {
		free = formatSize(s.FreeBytes)
	}
	if len(s.Problems) > 0 {
		health = plural(len(s.Problems), "problem")
	}
	rows := newTable()
	rows.row("version", s.Version)
	rows.row("format", s.Format)
	rows.row("uptime", units.FormatDuration(uptime(s).Truncate(time.Second)))
	rows.row("free-disk", free)
	rows.row("health", health)
	for _, problem := range s.Problems {
		rows.row("problem", strings.TrimSpace(problem))
	}
	rows.row("connections", formatCount(int(s.Open)))
	rows.row()
	// The name comes last, since it may have spaces.
	rows.row("PROTOCOL", "ADDRESS", "TOKEN", "NAME")
	for _, c := range s.Connections {
		rows.row(c.Protocol, c.Addr, c.Token, c.Name)
	}
	return rows.print(cmd)
}
