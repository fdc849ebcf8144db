//go:build unix

package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// inheritOwner gives f the owner and group of the file that it will replace,
// and keeps that group's right to read. Otherwise `sudo weir token revoke`
// would leave a file that the broker cannot read, and revoke nothing.
func inheritOwner(f *os.File, path string) error {
	old, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		if err := f.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
			return fmt.Errorf("cannot keep the owner of %s (run this as root): %w", path, err)
		}
	}
	return f.Chmod(0o600 | old.Mode()&0o040)
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
