package broker

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/settings"
	"github.com/weirmq/weir/internal/vfs"
)

// Every change to what is stored has two halves.
//
// Deciding makes the checks, reads the clock and the limits, and chooses offsets
// and identities. It changes no topic or record, and its result is plain data.
//
// Applying carries that result out. It consults no clock or limit, and fails only
// if the disk does or the topic is gone. So the same changes, in the same order,
// leave any broker with the same contents, which replaying or replicating them needs.
//
//	            decided in             applied in
//	topics      admin.go               here
//	starts      retention.go           here
//	records     produce.go, and then commitlog's append.go, which also applies them
//	commits     grants.go, seek.go     package ledger
//	queues      package dispatch       package queuelog
//	scheduled   package schedule       package schedule
//
// The start of a topic with a capacity needs no decision. It follows from what has
// been applied: the topic's settings, the log's end and the groups' commits.

// A change is a decision about a topic or a start. One about a topic is decided
// and applied under adminMu.
type change interface {
	applyTo(b *Broker) error
}

// topicCreated makes a topic.
type topicCreated struct {
	id       uint64
	name     string
	settings settings.Topic
}

func (c topicCreated) applyTo(b *Broker) error {
	fsys := b.cfg.FS
	t := &Topic{ID: c.id, Name: c.name, dir: datadir.TopicPath(b.cfg.Dir, c.id, c.name)}
	if err := datadir.CreateTopic(fsys, t.dir, c.settings); err != nil {
		return err
	}
	err := b.openTopic(t, c.settings)
	if err == nil || errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	// A topic that cannot be opened, for want of descriptors say, is taken back,
	// or the next start would fail on it too.
	gone, deleteErr := datadir.DeleteTopic(fsys, t.dir)
	if deleteErr != nil {
		return errors.Join(err, vfs.Unsure(deleteErr))
	}
	return errors.Join(err, fsys.RemoveAll(gone))
}

// topicAltered gives a topic new settings, and any partitions that those add.
type topicAltered struct {
	id       uint64
	settings settings.Topic
}

func (c topicAltered) applyTo(b *Broker) error {
	t, err := b.TopicByID(c.id)
	if err != nil {
		return err
	}
	if err := b.keepStarts(t, c.settings); err != nil {
		return err
	}
	fsys, old := b.cfg.FS, t.Partitions()
	err = b.withReserve(func() error { return datadir.CreatePartitions(fsys, t.dir, len(old), int(c.settings.Partitions)) })
	if err != nil {
		return err
	}
	added, err := b.openPartitions(t, c.settings, len(old))
	if err != nil {
		return err
	}
	// The settings come last, so that any failure leaves the topic as it was.
	if err := b.withReserve(func() error { return datadir.WriteSettings(fsys, t.dir, c.settings) }); err != nil {
		return errors.Join(err, closeAll(added))
	}
	t.state.Store(&topicState{c.settings, slices.Concat(old, added)})
	b.refreshFloors(t)
	for _, p := range t.Partitions() {
		p.Configure(c.settings)
	}
	b.announce(t)
	return nil
}

// topicDeleted removes a topic, its records and every group's commits in it.
type topicDeleted struct{ id uint64 }

func (c topicDeleted) applyTo(b *Broker) error {
	t, err := b.TopicByID(c.id)
	if err != nil {
		return err
	}
	// Until the rename is durable the topic may yet survive, so it keeps its
	// name, and its closed partitions tell clients to try again.
	var gone string
	if err = closeAll(t.Partitions()); err == nil {
		err = b.withReserve(func() (err error) {
			gone, err = datadir.DeleteTopic(b.cfg.FS, t.dir)
			return err
		})
	}
	b.withdraw(t)
	if errors.Is(err, vfs.ErrUnsure) {
		return err
	}
	if err != nil {
		return errors.Join(err, vfs.Unsure(b.reopenTopic(t)))
	}
	b.forgetInJournal(c.id)
	b.dropCommits(t)
	b.dropTopicFromQueues(t)
	b.scheduled.DropTopic(c.id)
	if err := b.cfg.FS.RemoveAll(gone); err != nil {
		b.cfg.Logger.Warn("could not remove a deleted topic's files; the next start will", "dir", gone, "error", err)
	}
	return nil
}

// startMoved drops a partition's records before start.
type startMoved struct {
	topic     uint64
	partition int32
	start     int64
}

func (c startMoved) applyTo(b *Broker) error {
	t, err := b.TopicByID(c.topic)
	if err != nil {
		return err
	}
	p, err := t.Partition(c.partition)
	if err != nil {
		return err
	}
	return p.TrimTo(c.start)
}

// apply makes a change take effect. Every change passes through here.
func (b *Broker) apply(c change) error { return c.applyTo(b) }
