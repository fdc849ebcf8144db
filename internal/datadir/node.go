package datadir

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/vfs"
)

// What a node of a cluster adds to its data directory, or takes away before it joins.

const nodeMagic = "WNOD"

// IsANode reports whether a data directory belongs to a node of a cluster.
func IsANode(fsys vfs.FS, dir string) bool {
	names, _ := fsys.List(dir) // after an error the list is empty, and opening the directory reports the error
	return slices.Contains(names, NodeName) && HoldsLogs(fsys, dir)
}

// ReadNode returns the contents of the node's file. Its error may be fs.ErrNotExist or envelope.ErrDamaged.
func ReadNode(fsys vfs.FS, dir string) ([]byte, error) {
	data, err := readSmallFile(fsys, filepath.Join(dir, NodeName))
	if err != nil {
		return nil, err
	}
	return envelope.Open(nodeMagic, data)
}

// WriteNode durably replaces the node's file.
func WriteNode(fsys vfs.FS, dir string, contents []byte) error {
	return vfs.Replace(fsys, filepath.Join(dir, NodeName), envelope.Seal(nodeMagic, contents))
}

// SetJournalAside gives a locked directory an empty journal. It keeps the old one, in place of any
// that it kept before.
func SetJournalAside(fsys vfs.FS, dir string) error {
	journal := JournalPath(dir)
	names, err := fsys.List(dir)
	if err == nil && slices.Contains(names, JournalName) {
		if err = fsys.RemoveAll(journal + ".damaged"); err == nil {
			err = vfs.Publish(fsys, journal, journal+".damaged")
		}
	}
	if err != nil {
		return err
	}
	return createMissingJournal(fsys, dir)
}

// Reset empties the internal logs and the journal of a locked directory that has no topics.
func Reset(fsys vfs.FS, dir string) error {
	if _, err := Prepare(fsys, dir); err != nil {
		return err
	}
	if topics, err := ListTopics(fsys, dir); err != nil || len(topics) > 0 {
		return errors.Join(errors.New("it holds topics"), err)
	}
	for _, name := range InternalLogs {
		if err := createPartition(fsys, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return inTurn(
		func() error { return fsys.RemoveAll(JournalPath(dir)) },
		func() error { return commitlog.CreateJournal(fsys, JournalPath(dir)) },
		func() error { return fsys.SyncDir(dir) },
	)
}
