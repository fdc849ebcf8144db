package broker

import (
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/weirmq/weir/internal/errcode"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// EnsureTopic finds a topic for a producer, and makes it if the broker allows that.
func (b *Broker) EnsureTopic(name string) (*Topic, error) {
	t, err := b.Topic(name)
	if !errcode.Is(err, errcode.UnknownTopic) {
		return t, err
	}
	if !b.cfg.AutoCreate {
		return nil, errcode.New(errcode.UnknownTopic, "topic %q does not exist, and this broker makes none by itself: run `weir topic create %s`", name, name)
	}
	if t, err = b.CreateTopic(name); errcode.Is(err, errcode.TopicExists) {
		return b.Topic(name)
	}
	return t, err
}

// CreateTopic makes a topic with the broker's defaults and these changes to them.
func (b *Broker) CreateTopic(name string, changes ...settings.Value) (*Topic, error) {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	if _, err := b.anyTopic(name); err == nil {
		return nil, errcode.New(errcode.TopicExists, "topic %q already exists", name)
	} else if !errcode.Is(err, errcode.UnknownTopic) {
		return nil, err
	}
	s, err := b.defaults.With(changes...)
	if err == nil {
		err = b.roomFor(s.Partitions)
	}
	if err != nil {
		return nil, err
	}

	fsys, t := b.cfg.FS, b.newTopic(rand.Uint64(), name)
	temp := b.path(TopicsName, TopicDirName(t.ID, name)+vfs.TempSuffix)
	err = inTurn(
		func() error { return fsys.Mkdir(temp) },
		func() error { return b.createPartitions(temp, s, 0) },
		func() error { return b.storeSettings(temp, s) },
		func() error { return vfs.Publish(fsys, temp, t.dir) },
	)
	if err == nil {
		// A topic that cannot be opened, for want of descriptors say, is taken
		// back, or the next start would fail on it too.
		if err = b.openTopic(t, s); err != nil && !errors.Is(err, vfs.ErrUnsure) {
			err = errors.Join(err, vfs.Unsure(vfs.Publish(fsys, t.dir, temp)))
		}
	}
	if err != nil {
		if !errors.Is(err, vfs.ErrUnsure) {
			err = errors.Join(err, fsys.RemoveAll(temp))
		}
		return nil, b.diskError(err)
	}
	b.cfg.Logger.Info("made a topic", "topic", name, "partitions", s.Partitions, "durability", settings.DurabilityNames[s.Durability])
	return t, nil
}

// roomFor reports whether that many more partitions may be made.
func (b *Broker) roomFor(more int64) error {
	if err := b.running(); err != nil || more == 0 {
		return err
	}
	total := more
	for _, t := range b.Topics() {
		total += t.Settings().Partitions
	}
	if total > int64(b.cfg.Limits.Partitions) {
		return errcode.New(errcode.Limit, "that would make %d partitions, and the broker's max-partitions is %d", total, b.cfg.Limits.Partitions)
	}
	return b.measureSpace()
}

// createPartitions makes a topic's partitions from first on. They count only once its settings refer to them.
func (b *Broker) createPartitions(dir string, s settings.Topic, first int) error {
	for i := first; i < int(s.Partitions); i++ {
		if err := b.createPartition(filepath.Join(dir, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	return vfs.Unsure(b.cfg.FS.SyncDir(dir))
}

func (b *Broker) storeSettings(dir string, s settings.Topic) error {
	return vfs.Replace(b.cfg.FS, filepath.Join(dir, SettingsName), SettingsFile(s))
}

// AlterTopic changes a running topic's settings.
func (b *Broker) AlterTopic(name string, changes ...settings.Value) (*Topic, error) {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	t, err := b.Topic(name)
	if err != nil {
		return nil, err
	}
	old := t.Partitions()
	s, err := t.Settings().With(changes...)
	if err != nil {
		return nil, err
	}
	if s.Partitions < int64(len(old)) {
		return nil, errcode.New(errcode.Invalid, "topic %q has %d partitions, and that number can only grow", name, len(old))
	}
	if err := b.roomFor(s.Partitions - int64(len(old))); err != nil {
		return nil, err
	}
	var added []*Partition
	if err = b.withReserve(func() error { return b.createPartitions(t.dir, s, len(old)) }); err == nil {
		added, err = b.openPartitions(t, s, len(old))
	}
	if err == nil { // last, so that any failure leaves the topic as it was
		err = b.withReserve(func() error { return b.storeSettings(t.dir, s) })
	}
	if err != nil {
		return nil, b.diskError(errors.Join(err, closeAll(added)))
	}
	t.state.Store(&topicState{s, slices.Concat(old, added)})
	for _, p := range t.Partitions() {
		b.offsets.refreshFloor(p)
		p.Configure(s)
	}
	b.announce(t, true)
	b.retain(t)
	b.cfg.Logger.Info("altered a topic", "topic", name, "changes", changes)
	return t, nil
}

// DeleteTopic removes a topic, its records and every group's offsets in it.
func (b *Broker) DeleteTopic(name string) error {
	b.adminMu.Lock()
	defer b.adminMu.Unlock()
	t, err := b.anyTopic(name)
	if err == nil {
		err = b.running()
	}
	if err != nil {
		return err
	}
	// Until the rename is durable the topic may yet survive, so it keeps its
	// name, and its closed partitions tell clients to try again.
	gone := b.path(TopicsName, TopicDirName(t.ID, name)+goneSuffix)
	if err = closeAll(t.Partitions()); err == nil {
		err = b.withReserve(func() error { return vfs.Publish(b.cfg.FS, t.dir, gone) })
	}
	if err != nil {
		b.announce(t, false)
		if !errors.Is(err, vfs.ErrUnsure) {
			err = errors.Join(err, vfs.Unsure(b.reopenTopic(t)))
		}
		return b.diskError(err)
	}
	b.announce(t, false)
	b.offsets.forgetTopic(t.ID)
	b.forgetEmptyGroups()
	b.cfg.Logger.Info("deleted a topic", "topic", name)
	if err := b.cfg.FS.RemoveAll(gone); err != nil {
		b.cfg.Logger.Warn("could not remove a deleted topic's files; the next start will", "dir", gone, "error", err)
	}
	return nil
}

// reopenTopic puts back a topic that was closed to be deleted.
func (b *Broker) reopenTopic(closed *Topic) error {
	t := b.newTopic(closed.ID, closed.Name)
	t.Damage = closed.Damage
	if err := b.openTopic(t, closed.Settings()); err != nil {
		return err
	}
	for _, p := range t.Partitions() {
		b.offsets.refreshFloor(p)
	}
	return nil
}
