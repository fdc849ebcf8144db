// Package datadir is the layout of a data directory: its names, its small files,
// and the order in which each part is made and removed so that a crash is harmless.
//
//	format                     its version
//	lock
//	running                    there from a start until a clean stop
//	reserve                    space kept for commits on a full disk
//	dates                      records' true dates, once the clock has been wrong
//	node                       there only in a cluster: the node's identity and the cluster's key
//	restoring                  there only while a restore is unfinished
//	__offsets/                 a partition: ordered groups' commits
//	__queues/                  a partition: shared groups' attempts and outcomes
//	__scheduled/               a partition: records that are not yet due
//	journal/                   recent batches of any partition, until their segments are synced
//	topics/ID-NAME.topic/      ID is 16 hex digits, so no two topics can share
//	    settings               files, even where case is folded
//	    0/ 1/ ...              its partitions
//
// A topic is made as .new and deleted as .gone. Making or deleting takes effect in one rename,
// and opening removes what a crash left under those names.
package datadir

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weirmq/weir/internal/settings"
)

// The names in a data directory.
const (
	FormatName    = "format"
	LockName      = "lock"
	ReserveName   = "reserve"
	RestoringName = "restoring"
	OffsetsName   = "__offsets"
	QueuesName    = "__queues"
	ScheduledName = "__scheduled"
	JournalName   = "journal"
	NodeName      = "node"
	TopicsName    = "topics"
	SettingsName  = "settings"

	TopicSuffix = ".topic"
	goneSuffix  = ".gone"
)

// InternalLogs names the broker's own partitions. Format 1 has only the first. The journal
// identifies each log by its place in this list, so a new log goes at the end.
var InternalLogs = []string{OffsetsName, QueuesName, ScheduledName}

// TopicDirName names a topic's directory, without its suffix.
func TopicDirName(id uint64, name string) string { return fmt.Sprintf("%016x-%s", id, name) }

// ParseTopicDir undoes TopicDirName for an entry of the topics directory.
func ParseTopicDir(entry string) (id uint64, name, suffix string, ok bool) {
	suffix = filepath.Ext(entry)
	hex, name, _ := strings.Cut(strings.TrimSuffix(entry, suffix), "-")
	id, err := strconv.ParseUint(hex, 16, 64)
	return id, name, suffix, err == nil && len(hex) == 16 && settings.CheckTopicName(name) == nil
}

// TopicPath is a topic's directory, in the data directory dir.
func TopicPath(dir string, id uint64, name string) string {
	return filepath.Join(dir, TopicsName, TopicDirName(id, name)+TopicSuffix)
}

// PartitionPath is a partition's directory, in its topic's.
func PartitionPath(topicDir string, index int) string {
	return filepath.Join(topicDir, strconv.Itoa(index))
}

// inTurn runs steps until one fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
