package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/buildinfo"
)

// version is set for a release with
// -ldflags "-X github.com/weirmq/weir/internal/cli.version=v1.2.3".
var version string

func init() {
	buildinfo.Release = version
	register(newVersionCommand)
}

func versionLine() string {
	return fmt.Sprintf("weir %s %s %s/%s", buildinfo.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  weir version",
		Args:    needArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), versionLine())
			return err
		},
	}
}
