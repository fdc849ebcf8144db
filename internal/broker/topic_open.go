package broker

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/envelope"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// openTopics opens every topic, and finishes any making or deleting that a crash interrupted.
func (b *Broker) openTopics() error {
	if err := datadir.TidyTopics(b.cfg.FS, b.cfg.Dir); err != nil {
		return err
	}
	found, err := datadir.ListTopics(b.cfg.FS, b.cfg.Dir)
	if err != nil {
		return err
	}
	for _, t := range found {
		if err := b.loadTopic(&Topic{ID: t.ID, Name: t.Name, dir: t.Path}); err != nil {
			return err
		}
	}
	return nil
}

// loadTopic opens a topic that was found on the disk, or announces it as damaged.
func (b *Broker) loadTopic(t *Topic) error {
	s, err := datadir.ReadSettings(b.cfg.FS, t.dir)
	switch {
	case errors.Is(err, envelope.ErrNewer):
		return fmt.Errorf("topic %q was %w", t.Name, err)
	case err != nil:
		t.Damage = &commitlog.Damage{File: filepath.Join(t.dir, datadir.SettingsName), What: fmt.Sprintf("topic %q cannot be used without its settings: %v", t.Name, err)}
		b.cfg.Logger.Error(t.Damage.Error())
		return b.openTopic(t, settings.Topic{})
	}
	if err := vfs.Unsure(b.cfg.FS.SyncDir(t.dir)); err != nil {
		return err
	}
	return b.openTopic(t, s)
}

// openTopic opens and announces a topic whose settings, s, are durable.
func (b *Broker) openTopic(t *Topic, s settings.Topic) error {
	partitions, err := b.openPartitions(t, s, 0)
	if err == nil {
		t.state.Store(&topicState{s, partitions})
		b.announce(t)
	}
	return err
}

// reopenTopic puts back a topic that was closed to be deleted.
func (b *Broker) reopenTopic(closed *Topic) error {
	t := &Topic{ID: closed.ID, Name: closed.Name, Damage: closed.Damage, dir: closed.dir}
	if err := b.openTopic(t, closed.Settings()); err != nil {
		return err
	}
	b.refreshFloors(t)
	return nil
}

// openPartitions opens a topic's partitions from first on: all, or none.
func (b *Broker) openPartitions(t *Topic, s settings.Topic, first int) (opened []*Partition, err error) {
	for i := first; i < int(s.Partitions); i++ {
		log, err := b.openLog(datadir.PartitionPath(t.dir, i), s)
		if err != nil {
			return nil, errors.Join(err, closeAll(opened))
		}
		opened = append(opened, &Partition{Log: log, Topic: t, Index: int32(i)})
	}
	return opened, nil
}

// openLog may need room: to replace a lost segment, or where overwriting takes new blocks.
func (b *Broker) openLog(dir string, s settings.Topic) (log *commitlog.Log, err error) {
	err = b.withReserve(func() (err error) {
		log, err = commitlog.Open(b.env, dir, s)
		return err
	})
	return log, err
}

func closeAll(partitions []*Partition) (err error) {
	for _, p := range partitions {
		err = errors.Join(err, p.Close())
	}
	return err
}
