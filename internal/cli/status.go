package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/units"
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
			status, err := client.Status(cmd.Context())
			if err != nil {
				return err
			}
			if status.Unlisted > 0 {
				notef(cmd, "weir: warning: the list leaves out %s", plural(status.Unlisted, "connection"))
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

func newStatusJSON(s weir.Status) statusJSON {
	doc := statusJSON{
		Version: s.Version, Format: s.Format, UptimeSeconds: s.Uptime.Seconds(),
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

func printStatus(cmd *cobra.Command, s weir.Status) error {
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
	rows.row("uptime", units.FormatDuration(s.Uptime.Truncate(time.Second)))
	rows.row("free-disk", free)
	rows.row("health", health)
	for _, problem := range s.Problems {
		rows.row("problem", strings.TrimSpace(problem))
	}
	rows.row("connections", formatCount(len(s.Connections)+s.Unlisted))
	rows.row()
	// The name comes last, since it may have spaces.
	rows.row("PROTOCOL", "ADDRESS", "TOKEN", "NAME")
	for _, c := range s.Connections {
		rows.row(c.Protocol, c.Addr, c.Token, c.Name)
	}
	return rows.print(cmd)
}
