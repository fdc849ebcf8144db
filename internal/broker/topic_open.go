package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
)

// A closedTopic is a topic that is about to be opened, with its durable settings.
type closedTopic struct {
	*Topic
	settings settings.Topic
}

// openTopics opens every topic, and finishes any making or deleting that a crash interrupted.
func (st *Storage) openTopics() error {
	leftovers, err := datadir.SettleTopics(st.cfg.FS, st.cfg.Dir)
	if err != nil {
		return err
	}
	_ = st.discard(leftovers...) // health names the files that could not be removed
	found, err := datadir.ListTopics(st.cfg.FS, st.cfg.Dir)
	if err != nil {
		return err
	}
	topics := make([]closedTopic, len(found))
	err = st.logs.InParallel(len(found), func(i int) (err error) {
		topics[i], err = st.loadSettings(&Topic{ID: found[i].ID, Name: found[i].Name, dir: found[i].Path})
		return err
	})
	if err != nil {
		return err
	}
	if err := st.openAndAnnounce(topics...); err != nil {
		return err
	}
	st.settleJournal()
	return nil
}

// loadSettings reads the settings of a topic that was found on the disk, or marks it as damaged.
func (st *Storage) loadSettings(t *Topic) (closedTopic, error) {
	s, err := datadir.ReadSettings(st.cfg.FS, t.dir)
	switch {
	case errors.Is(err, envelope.ErrNewer):
		return closedTopic{}, fmt.Errorf("topic %q was %w", t.Name, err)
	case errors.Is(err, fs.ErrPermission): // the file may be perfectly good, and a repair would replace it
		return closedTopic{}, fmt.Errorf("topic %q: %w: give the user who runs the broker the right to read and write all of its directory", t.Name, err)
	case isFailureToLook(err):
		return closedTopic{}, fmt.Errorf("topic %q: %w", t.Name, err)
	case err != nil:
		t.Damage = &commitlog.Damage{File: filepath.Join(t.dir, datadir.SettingsName), What: fmt.Sprintf("topic %q cannot be used without its settings: %v", t.Name, err)}
		t.Damage.OnNode = st.replicated
		st.cfg.Logger.Error(t.Damage.Error())
		return closedTopic{Topic: t}, nil
	}
	if err := st.cfg.FS.SyncDir(t.dir); err != nil {
		return closedTopic{}, err
	}
	surplus, err := datadir.SurplusPartitions(st.cfg.FS, t.dir, int(s.Partitions))
	_ = st.discard(surplus...) // health names the files that could not be removed
	return closedTopic{t, s}, err
}

// isFailureToLook reports whether err is a failed file operation that says nothing about the file.
func isFailureToLook(err error) bool {
	var failed *fs.PathError
	return errors.As(err, &failed) && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, envelope.ErrDamaged)
}

// openTopic opens and announces a topic whose settings, s, are durable.
func (st *Storage) openTopic(t *Topic, s settings.Topic) error {
	return st.openAndAnnounce(closedTopic{t, s})
}

// openAndAnnounce opens all the topics, or none. They share one replay of the journal.
func (st *Storage) openAndAnnounce(topics ...closedTopic) error {
	var places []logPlace
	for _, t := range topics {
		places = append(places, t.places(0)...)
	}
	logs, err := st.openLogs(places)
	if err != nil {
		return err
	}
	for _, t := range topics {
		n := t.settings.Partitions
		t.state.Store(&topicState{t.settings, t.asPartitions(logs[:n], 0)})
		st.announce(t.Topic)
		logs = logs[n:]
	}
	return nil
}

// reopenTopic puts back a topic that was closed to be deleted. If the topic cannot be opened yet,
// it stays closed. Its clients are then told to try again, and the broker tries to open it again
// later.
func (st *Storage) reopenTopic(closed *Topic) error {
	t := &Topic{ID: closed.ID, Name: closed.Name, Damage: closed.Damage, dir: closed.dir}
	var partitions []*Partition
	err := st.findNewestSegments(closed)
	if err == nil {
		partitions, err = st.openPartitions(t, closed.Settings(), 0)
	}
	st.leftovers.noteClosed(closed, err)
	if err != nil {
		return err
	}
	t.state.Store(&topicState{closed.Settings(), partitions})
	st.withdraw(closed)
	st.announce(t)
	st.floorsMayHaveMoved(t)
	return nil
}

// findNewestSegments fails while another program has moved or removed a partition's newest
// segment. Recovery would make that partition again, and give out offsets that groups have
// already committed.
func (st *Storage) findNewestSegments(t *Topic) error {
	for _, p := range t.Partitions() {
		if _, err := st.cfg.FS.Size(p.NewestSegmentPath()); err != nil {
			return err
		}
	}
	return nil
}

// openPartitions opens a topic's partitions from first on. It opens all of them or none.
func (st *Storage) openPartitions(t *Topic, s settings.Topic, first int) ([]*Partition, error) {
	logs, err := st.openLogs(closedTopic{t, s}.places(first))
	return t.asPartitions(logs, first), err
}

// places returns the places of the topic's partitions, from first on.
func (t closedTopic) places(first int) (places []logPlace) {
	for i := first; i < int(t.settings.Partitions); i++ {
		id := commitlog.LogID{Topic: t.ID, Partition: int32(i)}
		places = append(places, logPlace{id, datadir.PartitionPath(t.dir, i), t.settings})
	}
	return places
}

func (t *Topic) asPartitions(logs []*commitlog.Log, first int) (partitions []*Partition) {
	for i, log := range logs {
		partitions = append(partitions, &Partition{Log: log, Topic: t, Index: int32(first + i)})
	}
	return partitions
}

func (st *Storage) closeAll(partitions []*Partition) error {
	return st.logs.InParallel(len(partitions), func(i int) error { return partitions[i].Close() })
}
