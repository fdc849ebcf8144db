package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Topic is a topic's directory.
type Topic struct {
	ID   uint64
	Name string
	Path string
}

// ListTopics finds the topics of a data directory, and changes nothing. If two
// share a name or an identity, it returns an error as well as all the topics.
func ListTopics(fsys vfs.FS, dir string) (topics []Topic, err error) {
	entries, err := fsys.List(filepath.Join(dir, TopicsName))
	ids, names := map[uint64]bool{}, map[string]bool{}
	for _, entry := range entries {
		id, name, suffix, ok := ParseTopicDir(entry)
		if !ok || suffix != TopicSuffix {
			continue
		}
		path := filepath.Join(dir, TopicsName, entry)
		if ids[id] || names[name] {
			err = errors.Join(err, fmt.Errorf("%s has the name or identity of another topic: move one of them away", path))
		}
		ids[id], names[name] = true, true
		topics = append(topics, Topic{id, name, path})
	}
	return topics, err
}

// SettleTopics makes the topics' names durable. It returns the directories left over from topics
// that a crash caught half made or half deleted, for the caller to remove.
func SettleTopics(fsys vfs.FS, dir string) (leftovers []string, err error) {
	topics := filepath.Join(dir, TopicsName)
	entries, err := fsys.List(topics)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if _, _, suffix, ok := ParseTopicDir(entry); ok && (suffix == vfs.TempSuffix || suffix == goneSuffix) {
			leftovers = append(leftovers, filepath.Join(topics, entry))
		}
	}
	return leftovers, fsys.SyncDir(topics)
}

// SurplusPartitions lists what an interrupted growth has left in a topic's directory:
// the partitions beyond its count that were never written to.
func SurplusPartitions(fsys vfs.FS, topicDir string, count int) (paths []string, err error) {
	entries, err := fsys.List(topicDir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		index, err := strconv.Atoi(entry)
		if path := filepath.Join(topicDir, entry); err == nil && index >= count && isUnwritten(fsys, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// isUnwritten reports whether a directory is known to hold no more than a new partition does.
func isUnwritten(fsys vfs.FS, dir string) bool {
	names, err := fsys.List(dir)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		path := filepath.Join(dir, name)
		if path != commitlog.SegmentPath(dir, 0) {
			return name != commitlog.CheckpointName
		}
		size, err := fsys.Size(path)
		return err != nil || size > commitlog.SegmentHeaderSize
	})
}

// CreateTopic makes a topic's directory at path, with its settings and its empty partitions, and
// calls open. If open fails, the topic is undone. Otherwise the next start would fail on it too.
// After an error other than vfs.ErrUnsure there is no such topic, and any files are at
// UnfinishedTopic(path), for the caller to remove.
func CreateTopic(fsys vfs.FS, path string, s settings.Topic, open func() error) (err error) {
	// Keep this directory open throughout, since a lack of descriptors is the likeliest reason to undo a topic.
	topics, err := fsys.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, vfs.Unsure(topics.Close())) }()
	temp := UnfinishedTopic(path)
	err = inTurn(
		func() error { return fsys.Mkdir(temp) },
		func() error { return CreatePartitions(fsys, temp, 0, int(s.Partitions)) },
		func() error { return WriteSettings(fsys, temp, s) },
		func() error { return vfs.PublishIn(fsys, topics, temp, path) },
	)
	if err != nil {
		return err
	}
	if err = open(); err == nil || errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	return errors.Join(err, vfs.Unsure(vfs.PublishIn(fsys, topics, path, temp)))
}

// UnfinishedTopic is where the topic at path is while it is being made.
func UnfinishedTopic(path string) string { return withSuffix(path, vfs.TempSuffix) }

// CreatePartitions makes a topic's partitions from first up to end. They count only once the
// topic's settings include them.
func CreatePartitions(fsys vfs.FS, topicDir string, first, end int) error {
	for i := first; i < end; i++ {
		if err := createPartition(fsys, PartitionPath(topicDir, i)); err != nil {
			return err
		}
	}
	return fsys.SyncDir(topicDir)
}

// createPartition makes a partition at dir. Anything already there can only be left over from a crash.
func createPartition(fsys vfs.FS, dir string) error {
	if err := fsys.RemoveAll(dir); err != nil {
		return err
	}
	return commitlog.Create(fsys, dir)
}

// DeleteTopic durably deletes the topic at path. Its files are then at gone, for
// the caller to remove; if the caller does not, SettleTopics finds them.
func DeleteTopic(fsys vfs.FS, path string) (gone string, err error) {
	gone = withSuffix(path, goneSuffix)
	err = vfs.Publish(fsys, path, gone)
	if errors.Is(err, fs.ErrNotExist) { // someone has removed it already
		err = fsys.SyncDir(filepath.Dir(path))
	}
	return gone, err
}

func withSuffix(topicPath, suffix string) string {
	return strings.TrimSuffix(topicPath, TopicSuffix) + suffix
}
