package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/vfs"
)

// The file RestoringName is in the data directory from before a restore writes anything until all
// is durable. While the file is there, the directory is not a broker's, and another restore may
// clear it.

// ErrRestoring refuses a data directory that has the file RestoringName.
var ErrRestoring = errors.New("it holds a restore that did not finish: run `weir restore` again")

// Populate makes a data directory, atomically with respect to a crash. dir must be missing or
// empty. fill makes the topics and any internal logs that are not empty, with their contents
// durable. If fill fails, all that it made is removed.
func Populate(fsys vfs.FS, dir string, fill func() error) (err error) {
	// Check once before taking the lock, so that no lock file is left in someone else's directory.
	if err := checkVacant(fsys, dir); err != nil {
		return err
	}
	lock, err := Lock(fsys, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := checkVacant(fsys, dir); err != nil {
		return err
	}

	marker, topics := filepath.Join(dir, RestoringName), filepath.Join(dir, TopicsName)
	empty := func() error {
		err := fsys.RemoveAll(topics)
		for _, name := range restoredNames() {
			err = errors.Join(err, fsys.RemoveAll(filepath.Join(dir, name)))
		}
		return errors.Join(err, fsys.RemoveAll(filepath.Join(dir, FormatName)))
	}
	syncDir := func() error { return fsys.SyncDir(dir) }
	unmark := func() error { return fsys.RemoveAll(marker) }
	if err := inTurn(func() error { return vfs.WriteFile(fsys, marker, nil) }, syncDir); err != nil {
		return err
	}
	err = inTurn(
		empty, syncDir,
		func() error { return vfs.WriteFile(fsys, filepath.Join(dir, FormatName), FormatFile()) },
		func() error { return fsys.Mkdir(topics) },
		fill,
		func() error { return createMissingLogs(fsys, dir, InternalLogs) },
		func() error { return createMissingJournal(fsys, dir) },
		func() error { return fsys.SyncDir(topics) },
		syncDir,
	)
	if err != nil {
		// The marker stays. Without it the next start would begin as a new, empty broker, and the
		// failure could go unnoticed.
		return errors.Join(err, empty())
	}
	return inTurn(unmark, syncDir)
}

// restoredNames are the names that the internal logs, the journal and the dates may have while a restore makes them.
func restoredNames() (names []string) {
	for _, name := range slices.Concat(InternalLogs, []string{JournalName, DatesName}) {
		names = append(names, name, name+vfs.TempSuffix)
	}
	return names
}

func checkVacant(fsys vfs.FS, dir string) error {
	names, err := fsys.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	allowed := []string{LockName, "lost+found"} // the root of a new file system is empty enough
	if slices.Contains(names, RestoringName) {
		allowed = slices.Concat(allowed, restoredNames(), []string{RestoringName, FormatName, TopicsName})
	}
	for _, name := range names {
		if !slices.Contains(allowed, name) {
			return fmt.Errorf("%s is not empty (it holds %q): restore into a new or empty directory", dir, name)
		}
	}
	return nil
}
