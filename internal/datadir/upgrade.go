package datadir

import (
	"path/filepath"

	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// Upgrade raises an older directory's format to this release's. It must come before any other
// write: an older release looks only at the format file before it changes a directory, and would
// harm a directory that holds files it does not know.
//
// The new logs and the journal are made first, empty, which an older release does not
// notice. So once the format has risen, a missing one is always damage.
func Upgrade(fsys vfs.FS, dir string) error {
	version, err := ReadFormat(fsys, dir)
	if err != nil || version == envelope.Version {
		return err
	}
	if err := createMissingLogs(fsys, dir, InternalLogs[1:]); err != nil {
		return err
	}
	if err := createMissingJournal(fsys, dir); err != nil {
		return err
	}
	return vfs.Replace(fsys, filepath.Join(dir, FormatName), FormatFile())
}
