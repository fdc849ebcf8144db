package datadir

import (
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/vfs"
)

// JournalPath is the journal's directory, in the data directory dir.
func JournalPath(dir string) string { return filepath.Join(dir, JournalName) }

// internalPartition marks a commitlog.LogID whose Topic is a place in InternalLogs.
const internalPartition = -1

// InternalLogID is what the journal calls one of InternalLogs.
func InternalLogID(name string) commitlog.LogID {
	i := slices.Index(InternalLogs, name)
	if i < 0 {
		panic("datadir: " + name + " is not in InternalLogs")
	}
	return commitlog.LogID{Topic: uint64(i), Partition: internalPartition}
}

// InternalLogName undoes InternalLogID. It reports false for a partition of a topic.
func InternalLogName(id commitlog.LogID) (string, bool) {
	if id.Partition != internalPartition || id.Topic >= uint64(len(InternalLogs)) {
		return "", false
	}
	return InternalLogs[id.Topic], true
}

// InternalLogNames maps each internal log to its name. The caller adds the topics' partitions.
func InternalLogNames() map[commitlog.LogID]string {
	names := map[commitlog.LogID]string{}
	for _, name := range InternalLogs {
		names[InternalLogID(name)] = name
	}
	return names
}

// createMissingJournal makes an empty journal, unless the directory has one.
func createMissingJournal(fsys vfs.FS, dir string) error {
	present, err := fsys.List(dir)
	if err != nil || slices.Contains(present, JournalName) {
		return err
	}
	path := JournalPath(dir)
	temp := path + vfs.TempSuffix
	return inTurn(
		func() error { return fsys.RemoveAll(temp) },
		func() error { return commitlog.CreateJournal(fsys, temp) },
		func() error { return vfs.Publish(fsys, temp, path) },
	)
}
