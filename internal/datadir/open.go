package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// HoldsLogs recognises a data directory that has lost its format file.
func HoldsLogs(fsys vfs.FS, dir string) bool {
	names, _ := fsys.List(dir) // after an error the list is empty
	topics, _ := fsys.List(filepath.Join(dir, TopicsName))
	return slices.Contains(names, OffsetsName) || slices.ContainsFunc(topics, func(entry string) bool {
		_, _, _, ok := ParseTopicDir(entry)
		return ok
	})
}

// CheckOurs refuses a directory that is not Weir's. Otherwise a mistyped path could destroy
// someone's file that has a name that Weir uses.
func CheckOurs(fsys vfs.FS, dir string) error {
	switch err := CheckFormat(fsys, dir); {
	case errors.Is(err, envelope.ErrNewer):
		return fmt.Errorf("data directory %s was %w", dir, err)
	case err == nil, errors.Is(err, fs.ErrPermission), HoldsLogs(fsys, dir):
		return nil
	}
	names, _ := fsys.List(dir) // the directory may not exist yet, and taking the lock reports any other error
	for _, name := range []string{FormatName, TopicsName, ReserveName, JournalName, DatesName, NodeName, runningName} {
		if slices.Contains(names, name) && !slices.Contains(names, RestoringName) {
			return fmt.Errorf("%s is not Weir's, and Weir needs that name: give it a data directory of its own", filepath.Join(dir, name))
		}
	}
	return nil
}

// Lock takes a data directory for this process, and makes it if need be.
func Lock(fsys vfs.FS, dir string) (vfs.Lock, error) {
	if dir == "" {
		return nil, errors.New("no data directory was given")
	}
	if err := CheckOurs(fsys, dir); err != nil {
		return nil, err
	}
	err := vfs.MkdirAll(fsys, filepath.Clean(dir))
	var lock vfs.Lock
	if err == nil {
		lock, err = fsys.Lock(filepath.Join(dir, LockName))
	}
	switch {
	case errors.Is(err, vfs.ErrLocked):
		return nil, fmt.Errorf("data directory %s is %w: stop that broker, or choose another directory", dir, err)
	case err != nil:
		return nil, fmt.Errorf("cannot use %s as the data directory: %w", dir, err)
	}
	return lock, nil
}

// Prepare upgrades an old directory, makes what a new directory lacks, and returns any damage
// that does not stop the broker. The topics directory comes last, so once that exists, anything
// else that is missing is damage.
func Prepare(fsys vfs.FS, dir string) (damage []commitlog.Damage, err error) {
	names, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	if slices.Contains(names, RestoringName) {
		return nil, ErrRestoring
	}
	if err := fsys.SyncDir(dir); err != nil {
		return nil, err
	}
	fresh := !slices.Contains(names, TopicsName)
	format := filepath.Join(dir, FormatName)
	switch err = Upgrade(fsys, dir); {
	case fresh && errors.Is(err, fs.ErrNotExist):
		err = vfs.Replace(fsys, format, FormatFile())
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, envelope.ErrDamaged):
		// Every other file carries its own version, so it is safe to go on.
		err = nil
		damage = append(damage, commitlog.Damage{File: format, What: "it is bad or missing"})
	}
	if err == nil && fresh {
		err = createMissingLogs(fsys, dir, InternalLogs)
	}
	if err == nil && fresh {
		err = createMissingJournal(fsys, dir)
	}
	if err == nil && fresh {
		err = createTopicsDir(fsys, dir)
	}
	return damage, err
}

// createMissingLogs makes each of these internal logs that the directory lacks.
func createMissingLogs(fsys vfs.FS, dir string, logs []string) error {
	present, err := fsys.List(dir)
	if err != nil {
		return err
	}
	for _, name := range logs {
		if slices.Contains(present, name) {
			continue
		}
		path := filepath.Join(dir, name)
		if err := createPartition(fsys, path+vfs.TempSuffix); err != nil {
			return err
		}
		if err := vfs.Publish(fsys, path+vfs.TempSuffix, path); err != nil {
			return err
		}
	}
	return nil
}

func createTopicsDir(fsys vfs.FS, dir string) error {
	topics := filepath.Join(dir, TopicsName)
	// Entries in an internal log or the journal prove that there were topics. Starting without
	// the topics would discard those entries, and the topics may just not be mounted yet.
	for _, name := range slices.Concat(InternalLogs, []string{JournalName}) {
		if c, err := commitlog.ReadCheckpoint(fsys, filepath.Join(dir, name)); err == nil && c.Synced.Offset > 0 {
			return fmt.Errorf("damaged: %s is gone: put it back, or make it again, empty, to start with no topics", topics)
		}
	}
	return vfs.MkdirAll(fsys, topics)
}
