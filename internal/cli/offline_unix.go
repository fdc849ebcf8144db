//go:build unix

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/datadir"
)

// refuseRootInOthersDir stops a command under sudo from leaving files that the
// broker's own user cannot open. The directory may be root's mount point, so it
// goes by a directory that the broker has made.
func refuseRootInOthersDir(cmd *cobra.Command, dir string) error {
	info, err := os.Stat(filepath.Join(dir, datadir.TopicsName))
	if os.Geteuid() != 0 || err != nil {
		return nil //nolint:nilerr // it is gone, which repair mends
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Uid != 0 {
		return fmt.Errorf("the files in %s belong to user %d, who could not open what root writes: run `sudo -u '#%[2]d' %s`", dir, stat.Uid, cmd.CommandPath())
	}
	return nil
}
