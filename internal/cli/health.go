package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
)

func init() { register(newHealthCommand) }

func newHealthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Ask a broker whether it is healthy",
		Long: `Print "ok" and exit 0 if the broker is healthy. Otherwise print what is wrong,
such as a full disk or a damaged partition, and exit 1.`,
		Example: "  weir health -b 127.0.0.1:7420",
		Args:    needArgs(),
	}
	conn := addConnectionFlags(cmd)
	addFormatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return conn.with(cmd, func(client *weir.Client) error {
			problems, err := client.Health(cmd.Context())
			if err == nil {
				err = printHealth(cmd, problems)
			}
			if err == nil && len(problems) > 0 {
				err = fmt.Errorf("the broker is not healthy: %s", plural(len(problems), "problem"))
			}
			return err
		})
	}
	return cmd
}

func printHealth(cmd *cobra.Command, problems []string) error {
	if wantJSON(cmd) {
		return printJSON(cmd, struct {
			Healthy  bool     `json:"healthy"`
			Problems []string `json:"problems"`
		}{len(problems) == 0, orEmpty(problems)})
	}
	rows := newTable()
	if len(problems) == 0 {
		rows.row("ok")
	}
	for _, problem := range problems {
		rows.row(strings.TrimSpace(problem))
	}
	return rows.print(cmd)
}
