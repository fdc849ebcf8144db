package datadir

import (
	"errors"
	"fmt"
	"path/filepath"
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

// TidyTopics makes the topics' names durable, and finishes any making or deleting that a crash interrupted.
func TidyTopics(fsys vfs.FS, dir string) error {
	topics := filepath.Join(dir, TopicsName)
	entries, err := fsys.List(topics)
	if err != nil {
		return err
	}
	if err := fsys.SyncDir(topics); err != nil {
		return err
	}
	for _, entry := range entries {
		_, _, suffix, ok := ParseTopicDir(entry)
		if !ok || suffix != vfs.TempSuffix && suffix != goneSuffix {
			continue
		}
		if err := fsys.RemoveAll(filepath.Join(topics, entry)); err != nil {
			return err
		}
	}
	return nil
}

// CreateTopic makes a topic's directory at path, with its settings and its empty
// partitions. After an error other than vfs.ErrUnsure, there is no such topic.
func CreateTopic(fsys vfs.FS, path string, s settings.Topic) error {
	temp := withSuffix(path, vfs.TempSuffix)
	err := inTurn(
		func() error { return fsys.Mkdir(temp) },
		func() error { return CreatePartitions(fsys, temp, 0, int(s.Partitions)) },
		func() error { return WriteSettings(fsys, temp, s) },
		func() error { return vfs.Publish(fsys, temp, path) },
	)
	if err != nil && !errors.Is(err, vfs.ErrUnsure) {
		return errors.Join(err, fsys.RemoveAll(temp))
	}
	return err
}

// CreatePartitions makes a topic's partitions from first up to end. They count
// only once its settings refer to them.
func CreatePartitions(fsys vfs.FS, topicDir string, first, end int) error {
	for i := first; i < end; i++ {
		if err := createPartition(fsys, PartitionPath(topicDir, i)); err != nil {
			return err
		}
	}
	return vfs.Unsure(fsys.SyncDir(topicDir))
}

// createPartition makes a partition where only a crash can have left anything.
func createPartition(fsys vfs.FS, dir string) error {
	if err := fsys.RemoveAll(dir); err != nil {
		return err
	}
	return commitlog.Create(fsys, dir)
}

// DeleteTopic durably deletes the topic at path. Its files are then at gone, for
// the caller to remove; if the caller does not, TidyTopics will.
func DeleteTopic(fsys vfs.FS, path string) (gone string, err error) {
	gone = withSuffix(path, goneSuffix)
	return gone, vfs.Publish(fsys, path, gone)
}

func withSuffix(topicPath, suffix string) string {
	return strings.TrimSuffix(topicPath, TopicSuffix) + suffix
}
